#include "cost/call_cost.h"

#include <utility>

#include "cost/memory.h"

namespace shardwright {
namespace {

double flops_with(const FactorMap& map, const auto& length_of_factor) {
  double operations = 0;
  for (const FlopTerm& term : *map.flops) {
    double product = term.coefficient;
    for (const FactorId factor : term.factors) product *= std::abs(length_of_factor(factor));
    operations += product;
  }
  return operations;
}

bool is_float_tensor(const TensorMap& tensor) { return tensor.use == Use::tensor && is_float(tensor.type.dtype); }

bool are_multiplied(const TensorMap& a, const TensorMap& b, const FactorMap& map) {
  bool contracted = false, differ = false;
  for (FactorId factor = 0; factor < map.factors.size(); ++factor) {
    const bool in_a = a.has(factor), in_b = b.has(factor);
    contracted |= in_a && in_b && map.factors[factor].reduction == Reduction::sum;
    differ |= in_a != in_b;
  }
  return contracted && differ;
}

// A product computes in its operands' type, whatever it accumulates in.
DType arithmetic_dtype(const FactorMap& map, Kernel kernel) {
  const std::vector<TensorMap>& tensors = kernel == Kernel::elementwise ? map.outputs : map.inputs;
  const auto first = std::ranges::find(tensors, Use::tensor, &TensorMap::use);
  return first == tensors.end() ? DType::float32 : first->type.dtype;
}

// The busiest rank's work over the mean. In a causal ring the last rank has the latest positions of every block.
double imbalance_of(const FactorMap& map, const Strategy& strategy) {
  if (!strategy.paired || !map.pairing->is_causal) return 1;
  const double ranks = group_size(paired_axes(strategy));
  return 1 + (ranks - 1) / ranks / static_cast<double>(on_dim(strategy.splits, *strategy.paired)[0].outer);
}

// What a paired kernel sends and holds. Dispatch is costed as if the routing were even.
void add_pairing(CallCost& cost, const FactorMap& map, const Strategy& strategy) {
  const Axes group = paired_axes(strategy);
  const double ranks = group_size(group);
  InnerCollective sent{.reduction = Reduction::sum, .group = group, .dtype = map.inputs[0].type.dtype};
  if (map.pairing->kind == Pairing::Kind::ring) {
    for (std::size_t i = 0; i < map.inputs.size(); ++i)
      sent.operand_bytes += map.inputs[i].has(*strategy.paired) ? static_cast<double>(cost.input_bytes[i]) : 0;
    sent.kind = CollectiveKind::all_gather;
    sent.received_bytes = sent.operand_bytes * (ranks - 1);
    sent.is_ring = true;
    cost.collectives.push_back(sent);
  } else {
    sent.kind = CollectiveKind::all_to_all;
    sent.operand_bytes = map.pairing->copies * static_cast<double>(cost.input_bytes[0]);
    sent.received_bytes = sent.operand_bytes * (ranks - 1) / ranks;
    cost.collectives.insert(cost.collectives.end(), 2, sent);
  }
  cost.workspace_bytes += static_cast<std::int64_t>(2 * sent.operand_bytes);
}

// The operator's own kernel, priced.
CallCost plain_cost(const RankCall& rank_call, const Device& device) {
  const FactorMap& map = rank_call.map;
  CallCost cost{.kernel = kernel_of(map)};
  cost.dtype = arithmetic_dtype(map, cost.kernel);
  const Strategy& strategy = rank_call.strategy;
  cost.flops = imbalance_of(map, strategy) * flops_with(map, [&](FactorId factor) {
                 return factor == strategy.paired ? map.factors[factor].size : rank_call.shards[factor].length;
               });
  const auto bytes_of_local = [&](const TensorMap& tensor) {
    return tensor.use == Use::tensor ? bytes_of({tensor.type.dtype, rank_call.local_shape(tensor)}) : 0;
  };
  double written = 0, read = 0;
  for (const TensorMap& output : map.outputs) written += cost.output_bytes.emplace_back(bytes_of_local(output));
  for (const TensorMap& input : map.inputs) {
    const double bytes = cost.input_bytes.emplace_back(bytes_of_local(input));
    read += input.sampled ? std::min(written, bytes) : bytes;
  }
  if (!map.aliases) {
    cost.compute_seconds = device.kernel_seconds(cost.kernel, cost.dtype, cost.flops, read + written);
  } else if (!device.sustained) {
    cost.compute_seconds = device.seconds(cost.flops, 0);
  }
  return cost;
}

bool is_kernel_launch(const Instruction& instruction) {
  return !instruction.operands.empty() && !std::holds_alternative<primitive::Reshape>(instruction.operation) &&
         !std::holds_alternative<primitive::Collective>(instruction.operation);
}

double primitive_seconds(const RankProgram& program, const Instruction& instruction, const Device& device) {
  const TensorType& result = program.values[instruction.results[0]].type;
  double bytes = bytes_of(result), operations = elements(result.shape);
  for (const ValueId operand : instruction.operands) {
    bytes += bytes_of(program.values[operand].type);
    operations = std::max<double>(operations, elements(program.values[operand].type.shape));
  }
  return device.kernel_seconds(Kernel::elementwise, result.dtype, operations, bytes);
}

void add_steps(CallCost& cost, const CallTrace& trace, const Device& device) {
  const RankProgram& program = trace.program;
  cost.collectives = trace.collectives;
  const double plain_seconds = std::exchange(cost.compute_seconds, 0);
  for (const Instruction& instruction : program.instructions) {
    const bool invokes = std::holds_alternative<primitive::Invoke>(instruction.operation);
    if (!invokes && !is_kernel_launch(instruction)) continue;
    cost.compute_seconds += invokes ? plain_seconds : primitive_seconds(program, instruction, device);
    ++cost.decomposed_into;
  }
  cost.workspace_bytes = memory_of(program).live_bytes;
  for (const auto* ends : {&program.inputs, &program.outputs}) {
    for (const ValueId value : *ends) cost.workspace_bytes -= bytes_of(program.values[value].type);
  }
  cost.workspace_bytes = std::max<std::int64_t>(cost.workspace_bytes, 0);
}

}  // namespace

Cost CallCost::total(const Machine& machine) const {
  Cost cost{compute_seconds, 0};
  for (const InnerCollective& inner : collectives)
    cost += machine.collective(inner.kind, inner.group, inner.received_bytes);
  return cost;
}

Kernel kernel_of(const FactorMap& map) {
  if (map.kernel) return *map.kernel;
  for (auto a = map.inputs.begin(); a != map.inputs.end(); ++a) {
    if (!is_float_tensor(*a)) continue;
    const auto multiplies = [&](const TensorMap& b) { return is_float_tensor(b) && are_multiplied(*a, b, map); };
    if (std::any_of(a + 1, map.inputs.end(), multiplies)) return Kernel::product;
  }
  return Kernel::elementwise;
}

double flops_of(const FactorMap& map) {
  return flops_with(map, [&](FactorId factor) { return map.factors[factor].size; });
}

CallCost call_cost(const Call& call, const FactorMap& map, const Strategy& strategy, const Device& device) {
  CallCost cost = plain_cost({call, map, strategy}, device);
  if (decomposition_for(map, strategy)) add_steps(cost, trace_call(call, map, strategy), device);
  if (strategy.paired) add_pairing(cost, map, strategy);
  return cost;
}

}  // namespace shardwright
