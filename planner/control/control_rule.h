#pragma once

#include <memory>
#include <vector>

#include "planner/graph/bound_graph.h"
#include "planner/graph/control.h"

namespace shardwright {

// Binds the body of a branch or a loop, once its inputs have their types.
using BindBody = std::function<BoundGraph(const Graph& body)>;

// The rule of a branch or loop that is not inlined, derived by binding its bodies. Its calls have the implicit inputs
// last.
//
// Ranks run the bodies unchanged, with no collective inside. So the factors are the dimensions that every node of the
// bodies can split with no communication. In a loop of h = Relu(MatMul(h, w)), the rows of h are a factor, and its
// columns, which are summed over, are not. A branch whose condition is known depends only on the body that it takes.
class ControlRule : public Rule {
 public:
  ControlRule(const Control& control, BindBody bind_body) : control_(control), bind_body_(std::move(bind_body)) {}

  FactorMap bind(const Call& call) const override;
  std::uint64_t inputs_read(const Call& call) const override;

  // For each output, its contents if they are known. Empty unless it is a branch whose condition is.
  std::vector<std::shared_ptr<const Literal>> values(const Call& call) const;

 private:
  const Control& control_;
  BindBody bind_body_;
};

}  // namespace shardwright
