// Constant folding during binding. It is on demand: a tensor is evaluated when a rule asks for its contents, or at once
// if it follows from types alone.
#pragma once

#include <map>
#include <optional>

#include "planner/control/control_rule.h"
#include "planner/dynamic/binder.h"

namespace shardwright {

// Whether the call's value follows from its operands' types, as that of a Shape does.
bool reads_only_types(const FactorMap& map);

// Fills `bound.folded`. Its arguments are the binder's, and grow as nodes are bound.
class ConstantFolder {
 public:
  ConstantFolder(BoundGraph& bound, std::optional<DynamicBinder>& dynamic, std::map<NodeId, ControlRule>& control_rules,
                 std::size_t tensor_count)
      : bound_(bound), dynamic_(dynamic), control_rules_(control_rules), producers_(tensor_count, kAbsent) {}

  // A position is an index into `bound.nodes`.
  void set_producer(TensorId tensor, std::size_t position) { producers_[tensor] = static_cast<std::int32_t>(position); }
  void fold_from_types(std::size_t position) { fold(position, /*reads_inputs=*/false, /*depth=*/0); }

  // Null unless the tensor is constant and small.
  std::shared_ptr<const Literal> value_of(TensorId id, int depth = 0);

 private:
  void fold(std::size_t position, bool reads_inputs, int depth);
  void fold_branch(BoundNode& node);

  BoundGraph& bound_;
  std::optional<DynamicBinder>& dynamic_;
  std::map<NodeId, ControlRule>& control_rules_;
  std::vector<std::int32_t> producers_;  // By tensor. Cleared once tried, so that no node is tried twice.
};

}  // namespace shardwright
