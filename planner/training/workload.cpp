#include "planner/training/workload.h"

#include <ranges>

#include "core/support/refusal.h"
#include "planner/training/layers.h"

namespace shardwright {
namespace {

void mark_trained(Workload& load, const BoundGraph& bound, const ById<TensorId, Uses>& uses) {
  const ById<TensorId, bool> is_weight = find_weights(bound);
  for (TensorId id{}; id < bound.types.size(); ++id) {
    load.tensors[id].is_weight = is_weight[id];
    load.tensors[id].trained = bound.graph->tensors[id].role == Role::parameter && !uses[id].readers.empty();
  }
  const TensorNames names(*bound.graph);
  for (const std::string& pattern : load.training.frozen) {
    for (const TensorId id : names.matching(pattern, "--frozen")) load.tensors[id].trained = false;
  }
  if (std::ranges::none_of(load.tensors, &TensorTraining::trained)) refuse("there is no weight left to train");
}

// A tensor has a gradient if it is a float on a path from a trained weight to an output.
void mark_gradients(Workload& load, const BoundGraph& bound) {
  std::vector<TensorId> trained;
  for (TensorId id{}; id < load.tensors.size(); ++id) {
    if (load.tensors[id].trained) trained.push_back(id);
  }
  const ById<TensorId, bool> depends = computed_from(bound, trained, can_have_gradient);
  for (const TensorId id : bound.outputs) load.tensors[id].has_gradient = depends[id];
  for (const BoundNode& node : std::views::reverse(bound.nodes)) {
    if (std::ranges::none_of(node.outputs, [&](TensorId id) { return load.has_gradient(id); })) continue;
    for (const TensorId id : node.inputs) {
      if (id != kAbsent) load.tensors[id].has_gradient = depends[id];
    }
  }
  for (TensorTraining& tensor : load.tensors) tensor.trained = tensor.trained && tensor.has_gradient;
  if (std::ranges::none_of(load.tensors, &TensorTraining::trained))
    refuse("nothing can be trained: no output is a float that depends on a weight");
}

// The operands that the gradient of `input` is computed from: all of them, but for those in which the call is linear
// together with it.
std::uint64_t needed_for(const FactorMap& map, int input) {
  std::uint64_t needed = ~std::uint64_t{0};
  const auto set =
      std::ranges::find_if(map.linear, [&](const auto& each) { return std::ranges::count(each, input) > 0; });
  if (set == map.linear.end()) return needed;
  for (const int member : *set) needed &= member < 64 ? ~(std::uint64_t{1} << member) : needed;
  return needed;
}

// Besides the calls whose rules say so, those that only reorder dimensions: frameworks that train give them strides.
// A broadcast is counted as a copy, since a reshard or a kernel may well make it one.
bool is_view(const FactorMap& map) {
  if (map.inputs.empty() || map.outputs.size() != 1 || map.inputs[0].use != Use::tensor) return false;
  const TensorType &from = map.inputs[0].type, &to = map.outputs[0].type;
  if (bytes_of(to) > bytes_of(from)) return false;
  return map.aliases || (flops_of(map) == 0 && std::ranges::count(map.inputs, Use::tensor, &TensorMap::use) == 1 &&
                         from.dtype == to.dtype && elements(from.shape) == elements(to.shape) &&
                         std::ranges::none_of(map.factors, &Factor::whole));
}

void describe_nodes(Workload& load, const BoundGraph& bound) {
  for (std::size_t index = 0; index < bound.nodes.size(); ++index) {
    const BoundNode& node = bound.nodes[index];
    const FactorMap& map = bound.binding_of(node).map;
    NodeTraining& own = load.nodes[index];
    own.kernel = kernel_of(map);
    own.is_view = is_view(map);
    if (std::ranges::none_of(node.outputs, [&](TensorId id) { return load.has_gradient(id); })) continue;
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (!load.has_gradient(node.inputs[i])) continue;
      ++own.gradients;
      own.saved.inputs |= needed_for(map, i);
    }
    if (map.saves) own.saved = *map.saves;
    if (own.is_view) own.saved = {};
  }
}

// Exporters spell a linear layer as a product and a sum, but frameworks run it as one kernel.
void mark_epilogues(Workload& load, const BoundGraph& bound, const ById<TensorId, Uses>& uses) {
  const auto is_product = [&](TensorId id) {
    const std::int32_t node = id == kAbsent ? kAbsent : uses[id].producer.node;
    return node != kAbsent && load.nodes[node].kernel == Kernel::product && uses[id].readers.size() == 1;
  };
  const auto is_bias = [&](TensorId id) {
    return id != kAbsent && load.tensors[id].is_weight && bound.types[id].shape.size() == 1;
  };
  for (std::size_t index = 0; index < bound.nodes.size(); ++index) {
    const BoundNode& node = bound.nodes[index];
    const auto& linear = bound.binding_of(node).map.linear;
    load.nodes[index].is_epilogue = node.inputs.size() == 2 && linear.size() == 1 && linear[0].size() == 2 &&
                                    std::ranges::any_of(node.inputs, is_product) &&
                                    std::ranges::any_of(node.inputs, is_bias);
  }
}

// A tensor is fused away if an element-wise kernel makes it and one alone reads it, with only views between them.
void mark_fused(Workload& load, const BoundGraph& bound, const ById<TensorId, Uses>& uses) {
  const auto is_elementwise = [&](std::int32_t node) {
    return node != kAbsent && load.nodes[node].kernel == Kernel::elementwise && !load.nodes[node].is_view;
  };
  const auto only_reader = [&](TensorId id) -> std::int32_t {
    return id != kAbsent && uses[id].readers.size() == 1 && !uses[id].is_output ? uses[id].readers[0].node : kAbsent;
  };
  for (std::int32_t node = 0; node < bound.nodes.size(); ++node) {
    if (!is_elementwise(node) || load.nodes[node].is_epilogue || bound.nodes[node].outputs.size() != 1) continue;
    std::vector<TensorId> chain{bound.nodes[node].outputs[0]};
    std::int32_t reader = only_reader(chain.back());
    for (; reader != kAbsent && load.nodes[reader].is_view; reader = only_reader(chain.back()))
      chain.push_back(bound.nodes[reader].outputs[0]);
    if (!is_elementwise(reader)) continue;
    for (const TensorId id : chain) load.tensors[id].is_fused = true;
  }
}

std::int32_t find_loss_start(const Workload& load, const BoundGraph& bound, const ById<TensorId, Uses>& uses) {
  constexpr std::int64_t kLeastWidening = 2;
  const auto is_scalar = [&](TensorId id) { return elements(bound.types[id].shape) == 1; };
  const auto last = std::ranges::find(std::views::reverse(load.nodes), Kernel::product, &NodeTraining::kernel);
  const auto start = static_cast<std::int32_t>(load.nodes.rend() - last) - 1;
  if (start < 0 || !load.nodes[start].goes_back()) return kAbsent;
  const std::int64_t wide = elements(bound.types[bound.nodes[start].first_output()].shape);
  for (const TensorId id : bound.nodes[start].inputs) {
    if (id != kAbsent && !load.tensors[id].is_weight && kLeastWidening * elements(bound.types[id].shape) > wide)
      return kAbsent;
  }
  const auto is_in_loss = [&](TensorId id) { return is_scalar(id) && uses[id].producer.node > start; };
  const auto is_elementwise = [](const NodeTraining& node) { return node.kernel == Kernel::elementwise; };
  const bool suits = std::ranges::all_of(bound.outputs, is_in_loss) &&
                     std::all_of(load.nodes.begin() + start + 1, load.nodes.end(), is_elementwise);
  return suits ? start : kAbsent;
}

}  // namespace

bool can_have_gradient(DType dtype) {
  return is_float(dtype) || name_of(dtype).starts_with("float") || name_of(dtype).starts_with("complex");
}

ById<TensorId, bool> find_weights(const BoundGraph& bound) {
  ById<TensorId, bool> weights;
  for (const Tensor& tensor : bound.graph->tensors) weights.push_back(tensor.role == Role::parameter);
  const auto is_weight = [&](TensorId id) { return id != kAbsent && weights[id]; };
  const auto is_fixed = [&](TensorId id) { return id == kAbsent || weights[id] || bound.is_constant(id); };
  for (const BoundNode& node : bound.nodes) {
    if (std::ranges::none_of(node.inputs, is_weight) || !std::ranges::all_of(node.inputs, is_fixed)) continue;
    for (const TensorId id : node.outputs) {
      if (id != kAbsent) weights[id] = true;
    }
  }
  return weights;
}

ById<TensorId, bool> computed_from(const BoundGraph& bound, std::span<const TensorId> sources, bool (*passes)(DType)) {
  ById<TensorId, bool> reached(bound.types.size());
  for (const TensorId id : sources) reached[id] = true;
  for (const BoundNode& node : bound.nodes) {
    if (std::ranges::none_of(node.inputs, [&](TensorId id) { return id != kAbsent && reached[id]; })) continue;
    for (const TensorId id : node.outputs) {
      if (id != kAbsent) reached[id] = passes(bound.types[id].dtype);
    }
  }
  return reached;
}

DType Workload::accumulator_dtype(DType weight) const {
  return !is_mirrored() && bits_of(weight) < 32 ? DType::float32 : weight;
}

double Workload::state_bytes(DType weight) const {
  const int moment = std::max(bits_of(weight) / 8, 4);
  const int master = bits_of(weight) < 32 ? 4 : 0;  // Small updates would vanish in 16 bits.
  return master + (training.optimizer == Optimizer::adam ? 2 * moment : 0);
}

bool Workload::goes_back(std::int32_t node, const CallCost& cost, std::size_t collective) const {
  const auto is_sum = [](const InnerCollective& each) {
    return each.reduction == Reduction::sum && can_have_gradient(each.dtype);
  };
  // A max all-reduce needs a gradient unless it only stabilises a softmax, which has a sum too.
  const InnerCollective& own = cost.collectives.at(collective);
  return nodes[node].goes_back() &&
         (std::ranges::any_of(cost.collectives, is_sum) ? is_sum(own) : can_have_gradient(own.dtype));
}

Workload describe_workload(const BoundGraph& bound, const ById<TensorId, Uses>& uses, const Training& training) {
  Workload load{training, std::vector<NodeTraining>(bound.nodes.size()),
                ById<TensorId, TensorTraining>(bound.types.size())};
  if (load.is_mirrored()) load.training.execution = {.overlap_dp = false};
  mark_trained(load, bound, uses);
  mark_gradients(load, bound);
  describe_nodes(load, bound);
  mark_epilogues(load, bound, uses);
  if (load.training.execution.fused) mark_fused(load, bound, uses);
  load.loss_start = find_loss_start(load, bound, uses);
  find_layers(load, bound, uses);
  return load;
}

double model_flops(const BoundGraph& bound, const Workload& load) {
  double flops = 0;
  for (std::size_t node = 0; node < bound.nodes.size(); ++node) {
    if (load.nodes[node].kernel == Kernel::elementwise) continue;
    flops += flops_of(bound.binding_of(bound.nodes[node]).map) * (1 + std::min(load.nodes[node].gradients, 2));
  }
  return flops;
}

}  // namespace shardwright
