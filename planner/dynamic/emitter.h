// Adds to one rank's program whatever depends on the dynamic dimensions.
//
// For a Reshape to [batch * 4, seq, 16], it reads batch and seq from the graph's input, multiplies, and concatenates
// the shape operand. Each formula is emitted once, and only after the extents in it have been read.
#pragma once

#include <map>

#include "planner/dynamic/fragments.h"

namespace shardwright {

class DynamicEmitter {
 public:
  DynamicEmitter(Builder& builder, const BoundGraph& bound, Rank rank);

  // Emits reads of the extents that formulas take from this tensor, or from one that a stage lacks. Call it for each
  // tensor as soon as that has a value.
  void observe(TensorId tensor, ValueId value);

  // Emits the checks of the requirements whose extents have all been read by now.
  void check();

  // Emits a folded tensor, replicated.
  ValueId folded(TensorId tensor);
  ValueId move(TensorId tensor, ValueId value, const Layout& from, const Move& move);

  // Whether the node must be emitted by call() below, rather than by emit_call().
  bool covers(const BoundNode& node) const;
  // As emit_call().
  ValueIds call(const BoundNode& node, const Strategy& strategy, const ValueIds& operands);

 private:
  bool is_known(FormulaId id);
  ValueId scalar(FormulaId id);
  ValueId small_tensor(const FormulaIds& elements, const TensorType& type);
  std::vector<ValueId> splice(const Fragment& fragment, std::vector<ValueId> inputs);

  Builder& builder_;
  const BoundGraph& bound_;
  const DynamicGraph& dynamic_;
  Rank rank_;
  Formulas formulas_;  // The graph's, and the local extents.
  std::multimap<TensorId, FormulaId> sources_;
  std::vector<const Requirement*> unchecked_;
  std::map<FormulaId, ValueId> scalars_;  // Each is a vector of one element.
  std::map<std::pair<FormulaIds, Shape>, ValueId> tensors_;
};

}  // namespace shardwright
