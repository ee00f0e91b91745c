#include "planner/step/work.h"

#include "planner/training/gradient.h"

namespace shardwright {
namespace {

// How much of a tensor passes through the device's memory when the node reads or writes it once.
double touched(const Task& task, const Shares& shares, std::int32_t node, TensorId tensor) {
  return tensor == kAbsent || task.load->tensors[tensor].is_fused ? 0 : shares.of_operand(node, tensor);
}

Work no_work(const BoundNode& node, double share) {
  return {.inputs = absl::InlinedVector<double, 4>(node.inputs.size()),
          .outputs = absl::InlinedVector<double, 2>(node.outputs.size()),
          .share = share};
}

double mask_share(const Task& task, const Shares& shares, const BoundNode& node) {
  const TensorId result = node.first_output();
  return task.graph.binding_of(node).map.keeps_mask
             ? shares.of_tensor(result) * 8 / bits_of(task.graph.types[result].dtype)
             : 0;
}

// Once over what the backward pass reads besides gradients.
void read_saved(Work& work, const Task& task, const Shares& shares, std::int32_t index, int but_input) {
  const BoundNode& node = task.graph.nodes[index];
  const NodeTraining& own = task.load->nodes[index];
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (own.saves(i) && i != but_input) work.inputs[i] += touched(task, shares, index, node.inputs[i]);
  }
  for (int i = 0; i < node.outputs.size(); ++i) {
    if (own.saves_result(i)) work.outputs[i] += touched(task, shares, index, node.outputs[i]);
  }
  work.outputs[0] += mask_share(task, shares, node);
}

// A planned backward pass gives every rank the whole gradient of a scalar result. So where a loss sums its terms to a
// scalar, the way back needs no collective.
bool has_equal_gradients(const Task& task, std::int32_t node, const InnerCollective& inner) {
  const auto has_dimensions = [&](TensorId id) {
    return task.load->has_gradient(id) && !task.graph.types[id].shape.empty();
  };
  return !task.load->is_mirrored() && inner.reduction == Reduction::sum &&
         8 * inner.operand_bytes <= bits_of(inner.dtype) &&
         std::ranges::none_of(task.graph.nodes[node].outputs, has_dimensions);
}

}  // namespace

Shares::Shares(const Task& task, const StepOptions& options)
    : task_(task),
      traced_(task.stage_rows ? Trace() : trace_batch(task.graph, task.uses, options.microbatches)),
      rows_(task.stage_rows ? *task.stage_rows : traced_),
      microbatches_(options.microbatches),
      chunks_(options.loss_chunks),
      loss_start_(task.load->loss_start) {}

double Shares::of_node(std::int32_t node) const {
  return (rows_.nodes[node] ? 1 / microbatches_ : 1) / (is_chunked(node) ? chunks_ : 1);
}

double Shares::of_tensor(TensorId tensor) const { return of_operand(task_.uses[tensor].producer.node, tensor); }

double Shares::of_operand(std::int32_t node, TensorId tensor) const {
  const bool is_whole = task_.load->tensors[tensor].is_weight || task_.graph.is_constant(tensor) ||
                        elements(task_.graph.types[tensor].shape) == 1;
  return (has_rows(tensor) ? 1 / microbatches_ : 1) / (is_chunked(node) && !is_whole ? chunks_ : 1);
}

Work forward_work(const Task& task, const Shares& shares, std::int32_t index) {
  const BoundNode& node = task.graph.nodes[index];
  const FactorMap& map = task.graph.binding_of(node).map;
  Work work = no_work(node, shares.of_node(index));
  work.collectives = Work::Collectives::forward;
  if (task.load->nodes[index].is_view || task.load->nodes[index].is_epilogue) return work;
  work.flops = work.share;
  work.launches = task.load->tensors[node.first_output()].is_fused ? 0 : 1;
  for (std::size_t i = 0; i < node.outputs.size(); ++i) work.outputs[i] = touched(task, shares, index, node.outputs[i]);
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (map.inputs[i].sampled) {
      work.outputs[0] += shares.of_tensor(node.first_output());  // Only the rows that are looked up.
    } else {
      work.inputs[i] = touched(task, shares, index, node.inputs[i]);
    }
  }
  work.outputs[0] += mask_share(task, shares, node);
  return work;
}

bool hands_gradient_on(const Task& task, std::int32_t index, int input) {
  const FactorMap& map = task.graph.binding_of(task.graph.nodes[index]).map;
  const auto adds_it = [&](const auto& set) { return set.size() > 1 && std::ranges::count(set, input) > 0; };
  const NodeTraining& own = task.load->nodes[index];
  return own.is_view || (own.kernel == Kernel::elementwise && map.outputs.size() == 1 &&
                         map.inputs[input].type == map.outputs[0].type && std::ranges::any_of(map.linear, adds_it));
}

Work backward_work(const Task& task, const Shares& shares, std::int32_t index) {
  const BoundNode& node = task.graph.nodes[index];
  const FactorMap& map = task.graph.binding_of(node).map;
  const Workload& load = *task.load;
  const Kernel kernel = load.nodes[index].kernel;
  Work work = no_work(node, shares.of_node(index));
  work.collectives = Work::Collectives::backward;
  int kernels = 0;
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (!load.has_gradient(node.inputs[i]) || hands_gradient_on(task, index, i)) continue;
    work.inputs[i] += touched(task, shares, index, node.inputs[i]);
    // A linear operand's gradient has a kernel of its own, which does not read that operand. Otherwise one kernel
    // makes them all, as a norm's or attention's does.
    const auto has_it = [&](const auto& set) { return std::ranges::count(set, i) > 0; };
    const bool is_linear = std::ranges::any_of(map.linear, has_it);
    if (kernels > 0 && (!is_linear || load.training.execution.fused) && kernel != Kernel::product) continue;
    ++kernels;
    if (!load.tensors[node.inputs[i]].is_fused) ++work.launches;
    read_saved(work, task, shares, index, is_linear ? i : kAbsent);
    for (std::size_t j = 0; j < node.outputs.size(); ++j) {
      if (load.has_gradient(node.outputs[j])) work.outputs[j] += touched(task, shares, index, node.outputs[j]);
    }
  }
  if (kernels == 0) return work;
  work.flops = work.share * map.backward_flops.value_or(std::min(kernels, 2));
  // A node that reduces its operand on the way, as a loss does its logits, goes back through one intermediate as large.
  const bool has_stages = kernel == Kernel::elementwise && !map.decompositions.empty() && load.nodes[index].saves(0);
  if (has_stages && !load.training.execution.fused && load.has_gradient(node.inputs[0])) {
    work.workspace = shares.of_operand(index, node.inputs[0]);
    work.inputs[0] += 2 * work.workspace;
  }
  return work;
}

double share_for_weights(const Task& task, const StepProgram& program, const Step& step) {
  if (step.action != Action::backward && step.action != Action::accumulate) return 0;
  double all = 0, weights = 0;
  for (const ValueId id : step.results) {
    all += id != kAbsent;
    weights += id != kAbsent && task.load->tensors[program.values[id].tensor].is_weight;
  }
  if (weights == 0 || weights == all) return weights > 0;
  // Only a product has a kernel for each gradient.
  return task.load->nodes[step.node].kernel == Kernel::product ? 0.5 : 0;
}

KernelCost kernel_cost(const Task& task, const Work& work, const CallCost& cost) {
  const double workspace = work.workspace > 0 ? work.workspace * static_cast<double>(cost.input_bytes[0]) : 0;
  // A host that runs whole steps has sharded kernels for norms and losses. Otherwise it runs the decomposition.
  if (cost.decomposed_into > 0 && (task.load->is_mirrored() || cost.kernel != Kernel::elementwise)) {
    const double steps = work.flops > 0 ? work.share * static_cast<double>(cost.workspace_bytes) : 0;
    return {work.flops * cost.compute_seconds, work.launches * cost.decomposed_into, std::max(workspace, steps)};
  }
  double bytes = 0;
  for (std::size_t i = 0; i < work.inputs.size(); ++i)
    bytes += work.inputs[i] * static_cast<double>(cost.input_bytes[i]);
  for (std::size_t i = 0; i < work.outputs.size(); ++i)
    bytes += work.outputs[i] * static_cast<double>(cost.output_bytes[i]);
  const Device& device = task.machine.device();
  return {device.kernel_seconds(cost.kernel, cost.dtype, work.flops * cost.flops, bytes, work.launches), work.launches,
          std::max(workspace, cost.decomposed_into == 0 ? work.share * static_cast<double>(cost.workspace_bytes) : 0)};
}

KernelCost kernel_cost(const Task& task, const Work& work, double shard_bytes) {
  const double bytes = work.outputs[0] * shard_bytes;
  return {task.machine.device().kernel_seconds(Kernel::elementwise, DType::float32, 0, bytes, work.launches),
          work.launches};
}

std::vector<InnerCollective> collectives_of(const Task& task, std::int32_t node, const Work& work,
                                            const CallCost& cost) {
  std::vector<InnerCollective> made;
  for (std::size_t index = 0; index < cost.collectives.size(); ++index) {
    const bool is_backward = work.collectives == Work::Collectives::backward;
    InnerCollective inner = cost.collectives[index];
    if (is_backward && (!task.load->goes_back(node, cost, index) || has_equal_gradients(task, node, inner))) continue;
    inner.operand_bytes *= work.share;
    inner.received_bytes *= work.share;
    if (is_backward) {
      if (inner.is_ring) made.push_back(inner);
      inner.kind = transposed(inner.kind);
    }
    made.push_back(std::move(inner));
  }
  return made;
}

double hidden_seconds(const Task& task, const InnerCollective& inner, double seconds, double& kernel_seconds) {
  if (!inner.is_ring) return 0;
  // Nothing is sent beside the last turn.
  const double beside = std::min(seconds, kernel_seconds * (1 - 1.0 / group_size(inner.group)));
  kernel_seconds -= beside;
  return task.machine.runtime().overlap * beside;
}

}  // namespace shardwright
