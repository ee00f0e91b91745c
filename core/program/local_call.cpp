#include "core/program/local_call.h"

#include "core/program/packing.h"
#include "core/support/refusal.h"

namespace shardwright {
namespace {

// A replacement keeps the type that the kernel expects.
Literal like_original(const Literal& replacement, const Call& call, int input) {
  if (input >= call.inputs.size() || !call.inputs[input]) return replacement;
  const TensorType& original = call.inputs[input]->type;
  Literal result = converted(replacement, original.dtype);
  if (result.size() == elements(original.shape)) result.type.shape = original.shape;
  return result;
}

ValueIds idle_results(Builder& builder, const RankCall& rank_call) {
  ValueIds results;
  for (int index = 0; index < rank_call.map.outputs.size(); ++index) {
    const TensorMap& output = rank_call.map.outputs[index];
    const Literal identity =
        identity_of(output_layout(rank_call.map, rank_call.strategy, index).reduction, output.type.dtype);
    results.push_back(output.use == Use::absent ? kAbsent : builder.fill(identity, rank_call.local_shape(output)));
  }
  return results;
}

bool gives_nothing(const RankCall& rank_call) {
  if (!rank_call.knows_outputs) return false;
  bool has_results = false;
  for (const TensorMap& output : rank_call.map.outputs) {
    if (output.use == Use::absent) continue;
    if (!is_known(output.type.shape) || elements(rank_call.local_shape(output)) > 0) return false;
    has_results = true;
  }
  return has_results;
}

ValueId resampled(Builder& builder, ValueId value, const LocalCall::Resample& resample, std::int64_t length) {
  const auto& [output, dim, extent, indices, weights] = resample;
  const std::size_t taps = indices.size() / std::max<std::int64_t>(length, 1);
  const auto is_inside = [&](std::int64_t index) { return index >= 0 && index < resample.extent; };
  if (taps == 0 || taps * length != indices.size() || (weights.empty() && taps > 1) ||
      !std::ranges::all_of(indices, is_inside)) {
    refuse("the indices that resample dimension {} of output {} do not fit it", dim, output);
  }
  Shape along(builder.shape(value).size() - dim, 1);
  along[0] = length;
  ValueId total = kAbsent;
  for (std::size_t tap = 0; tap < taps; ++tap) {
    Runs runs;
    Literal scales{{DType::float64, along}, {}, {}};
    for (std::size_t at = tap; at < indices.size(); at += taps) {
      append(runs, {indices[at], indices[at] + 1});
      if (!weights.empty()) scales.floats.push_back(weights[at]);
    }
    ValueId term = take(builder, value, dim, runs);
    if (!weights.empty()) {
      term = builder.apply(Function::multiply, {term, builder.constant(converted(scales, builder.dtype(value)))});
    }
    total = total == kAbsent ? term : builder.apply(Function::add, {total, term});
  }
  return total;
}

// A local mean counts by its share of the elements.
ValueId weighted(Builder& builder, const RankCall& rank_call, const TensorMap& output, ValueId result) {
  double share = 1;
  for (FactorId id = 0; id < rank_call.map.factors.size(); ++id) {
    const Factor& factor = rank_call.map.factors[id];
    if (factor.mean && factor.reduction && rank_call.shards[id].split && !output.has(id)) {
      share *= static_cast<double>(rank_call.shards[id].length) / factor.size;
    }
  }
  if (share == 1) return result;
  const Literal weight = converted(Literal::real(share, DType::float64), output.type.dtype);
  return builder.apply(Function::multiply, {result, builder.constant(weight)});
}

}  // namespace

bool RankCall::is_idle() const {
  return std::ranges::any_of(shards, [](const Shard& shard) { return shard.split && shard.length == 0; });
}

Shape RankCall::local_shape(const TensorMap& tensor) const {
  Shape shape = tensor.type.shape;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (tensor.dims[dim].fit == Fit::broadcast || shape[dim] == kUnknown) continue;
    for (const FactorId factor : tensor.dims[dim].factors) {
      // For a window this is its proportional part, which is near enough for costs.
      const std::int64_t size = map.factors[factor].size;
      if (shards[factor].split) shape[dim] = (shape[dim] == size ? 1 : shape[dim] / size) * shards[factor].length;
    }
  }
  return shape;
}

LocalCall RankCall::local_call() const {
  return map.localise && !strategy.splits.empty() ? map.localise(call, shards) : LocalCall();
}

ValueIds emit_kernel(Builder& builder, const RankCall& rank_call, ValueIds operands,
                     const std::vector<std::pair<Slot, Attribute>>& overrides) {
  if (rank_call.is_idle() || gives_nothing(rank_call)) return idle_results(builder, rank_call);
  LocalCall local = rank_call.local_call();
  local.replaced.insert(local.replaced.end(), overrides.begin(), overrides.end());

  for (std::size_t input = 0; input < rank_call.call.inputs.size(); ++input) {
    if (rank_call.map.inputs[input].use == Use::argument && operands[input] == kAbsent) {
      operands[input] = builder.constant(*rank_call.call.inputs[input]->value);
    }
  }
  primitive::Invoke invoke{rank_call.node, {}, !rank_call.strategy.splits.empty()};
  if (const Strategy& strategy = rank_call.strategy; strategy.paired) {
    invoke.paired = {name_of(rank_call.map.pairing->kind), paired_axes(strategy),
                     on_dim(strategy.splits, *strategy.paired)[0].outer};
  }
  for (const auto& [slot, value] : local.replaced) {
    if (slot.input < 0) {
      invoke.replaced[slot.attribute] = value;
      continue;
    }
    if (std::holds_alternative<std::string>(value)) refuse("input {} cannot be replaced by a text", slot.input);
    if (slot.input >= operands.size()) operands.resize(slot.input + 1, kAbsent);
    const auto* literal = std::get_if<Literal>(&value);
    operands[slot.input] = literal ? builder.constant(like_original(*literal, rank_call.call, slot.input)) : kAbsent;
  }

  std::vector<std::optional<TensorType>> types;
  for (const TensorMap& output : rank_call.map.outputs) {
    types.emplace_back();
    if (output.use != Use::absent) types.back() = {output.type.dtype, rank_call.local_shape(output)};
  }
  for (const LocalCall::Resample& resample : local.resamples) {
    if (resample.output < 0 || resample.output >= types.size() || !types[resample.output] || resample.dim < 0 ||
        resample.dim >= types[resample.output]->shape.size()) {
      refuse("there is no dimension {} of output {} to resample", resample.dim, resample.output);
    }
    types[resample.output]->shape[resample.dim] = resample.extent;
  }

  ValueIds results = builder.invoke(std::move(invoke), std::move(operands), types);
  for (const LocalCall::Resample& resample : local.resamples) {
    const std::int64_t length = rank_call.local_shape(rank_call.map.outputs[resample.output])[resample.dim];
    results[resample.output] = resampled(builder, results[resample.output], resample, length);
  }
  for (std::size_t output = 0; output < results.size(); ++output) {
    if (results[output] != kAbsent)
      results[output] = weighted(builder, rank_call, rank_call.map.outputs[output], results[output]);
  }
  return results;
}

}  // namespace shardwright
