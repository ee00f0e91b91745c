#include "planner/bind/constant_folder.h"

#include <algorithm>
#include <utility>

#include "core/rules/scope.h"
#include "core/steps/emit_call.h"
#include "core/support/limits.h"

namespace shardwright {
namespace {

// Shape arithmetic is short. A longer chain is left to run.
constexpr int kLongestFold = 256;

}  // namespace

bool reads_only_types(const FactorMap& map) {
  if (!map.value) return false;
  bool has_tensor = false;
  for (const Scope::Argument& argument : map.scope->arguments) {
    if (!argument.is_tensor || argument.count == 0) continue;
    if (reads_contents(*map.value, argument.name)) return false;
    has_tensor = true;
  }
  return has_tensor;
}

std::shared_ptr<const Literal> ConstantFolder::value_of(TensorId id, int depth) {
  if (const Tensor& tensor = bound_.graph->tensors[id]; tensor.is_stored()) return tensor.value;
  if (!bound_.folded[id] && producers_[id] != kAbsent && depth < kLongestFold)
    fold(std::exchange(producers_[id], kAbsent), /*reads_inputs=*/true, depth);
  return bound_.folded[id];
}

void ConstantFolder::fold(std::size_t position, bool reads_inputs, int depth) {
  BoundNode& node = bound_.nodes[position];
  if (bound_.graph->nodes[node.node].control) {
    fold_branch(node);
    return;
  }
  const Binding& binding = bound_.binding_of(node);
  if (!binding.map.value || elements(binding.map.outputs[0].type.shape) > kMaxLiteralElements) return;
  std::vector<const Literal*> inputs(node.inputs.size());
  for (std::size_t i = 0; reads_inputs && i < inputs.size(); ++i) {
    if (node.inputs[i] == kAbsent) continue;
    inputs[i] = value_of(node.inputs[i], depth + 1).get();
    if (!inputs[i]) return;
  }
  std::optional<std::vector<Literal>> values = dynamic_ && dynamic_->is_symbolic(node, reads_inputs)
                                                   ? dynamic_->fold(node, reads_inputs, inputs)
                                                   : call_value(binding.call, binding.map, inputs);
  for (std::size_t i = 0; values && i < node.outputs.size(); ++i) {
    if (node.outputs[i] != kAbsent)
      bound_.folded[node.outputs[i]] = std::make_shared<const Literal>(std::move((*values)[i]));
  }
}

// A branch whose condition is constant may have some constant outputs. Those are folded, and the node stays to compute
// the others.
void ConstantFolder::fold_branch(BoundNode& node) {
  const Binding& binding = bound_.binding_of(node);
  if (std::ranges::count(binding.map.inputs, Use::argument, &TensorMap::use) == 0) return;
  const auto values = control_rules_.at(node.node).values(binding.call);
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != kAbsent && values[i]) bound_.folded[std::exchange(node.outputs[i], kAbsent)] = values[i];
  }
}

}  // namespace shardwright
