// Adds to one rank's program whatever depends on the dynamic dimensions.
//
// For a Reshape to [batch * 4, seq, 16], it reads batch and seq from the graph's input, multiplies, and concatenates
// the shape operand.
#pragma once

#include <map>
#include <set>

#include <absl/functional/function_ref.h>

#include "planner/dynamic/formula_writer.h"
#include "planner/dynamic/fragments.h"
#include "reshard/move.h"

namespace shardwright {

class DynamicEmitter {
 public:
  DynamicEmitter(Builder& builder, const BoundGraph& bound, Rank rank);

  // Emits reads of the extents that formulas take from this tensor, or from one that a stage lacks. Call it for each
  // tensor as soon as that has a value.
  void observe(TensorId tensor, ValueId value, const Layout& layout);

  // Emits the checks of the requirements whose extents have all been read by now, and whose node `applies` here.
  void check(absl::FunctionRef<bool(NodeId)> applies);

  // Emits a folded tensor, replicated.
  ValueId folded(TensorId tensor);
  ValueId move(TensorId tensor, ValueId value, const Layout& from, const Move& move);

  // Whether the node must be emitted by call() below, rather than by emit_call().
  bool covers(const BoundNode& node) const;
  // As emit_call().
  ValueIds call(const BoundNode& node, const Strategy& strategy, const ValueIds& operands);

 private:
  // False if one of its extents has not been read yet.
  bool check(const Requirement& requirement);
  std::vector<ValueId> splice(const Fragment& fragment, std::vector<ValueId> inputs);

  Builder& builder_;
  const BoundGraph& bound_;
  const DynamicGraph& dynamic_;
  Rank rank_;
  FormulaWriter writer_;
  std::multimap<TensorId, FormulaId> sources_;
  std::vector<const Requirement*> unchecked_;
  std::set<Guard> checked_;
};

}  // namespace shardwright
