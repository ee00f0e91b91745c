// The types that a model declares, which binding starts from and holds the rules' types against.
#pragma once

#include <vector>

#include "planner/graph/bound_graph.h"

namespace shardwright {

class DeclaredTypes {
 public:
  DeclaredTypes(const Graph& graph, const Symbols& symbols)
      : graph_(graph), symbols_(symbols), trusted_(graph.tensors.size(), kAbsent) {}

  // Gives the inputs and the stored tensors their types. Refuses an unknown extent unless `may_be_open`.
  void type_sources(BoundGraph& bound, bool may_be_open) const;

  // For a result that no rule typed, and that so has the type that the model declares.
  void take_on_trust(TensorId output) { trusted_[output] = output; }
  // A type that is inferred from one taken on trust is no surer than that.
  void inherit_trust(const std::vector<TensorId>& inputs, TensorId output);

  // Whether `inferred` agrees with the declared type of `output`, which must have one. If it does not, and rests on a
  // type taken on trust, then the model contradicts itself and is refused.
  bool check(const BoundGraph& bound, TensorId output, const TensorType& inferred) const;

 private:
  const Graph& graph_;
  const Symbols& symbols_;
  std::vector<TensorId> trusted_;  // By tensor: the result taken on trust that its type rests on, or kAbsent.
};

}  // namespace shardwright
