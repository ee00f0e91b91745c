#include "core/strategy/strategy.h"

#include <algorithm>
#include <utility>

#include "core/support/refusal.h"

namespace shardwright {
namespace {

// A ring's kernel knows where its shards lie, so it needs no steps for either factor.
bool needs_steps(const FactorMap& map, const Strategy& strategy, FactorId factor) {
  const bool is_ring = strategy.paired && map.pairing->kind == Pairing::Kind::ring;
  return map.has_decomposition(factor) && factor != strategy.paired && (!is_ring || factor != map.pairing->leader);
}

bool covers(const FactorMap& map, const Decomposition& decomposition, const Strategy& strategy) {
  return std::ranges::all_of(strategy.splits, [&](const Split& split) {
    return !needs_steps(map, strategy, split.dim) || std::ranges::count(decomposition.factors, split.dim) > 0;
  });
}

bool needs_form(const FactorMap& map, const Strategy& strategy) {
  return std::ranges::any_of(strategy.splits,
                             [&](const Split& split) { return needs_steps(map, strategy, split.dim); });
}

// The axes on reduced factors that `tensor` lacks.
Axes reduced_axes(const FactorMap& map, const Strategy& strategy, const TensorMap& tensor, Reduction& reduction) {
  Axes axes;
  for (const Split& split : strategy.splits) {
    if (!map.factors[split.dim].reduction || tensor.has(split.dim) || split.dim == strategy.paired) continue;
    axes.push_back(split.axis);
    reduction = *map.factors[split.dim].reduction;
  }
  return axes;
}

// The last rank along them has the shortest shard of each factor.
bool has_idle_ranks(const FactorMap& map, const Strategy& strategy, const Axes& axes) {
  const std::vector<Shard> last = shards_of(map, strategy, group_member(axes, 0, group_size(axes) - 1));
  return std::ranges::any_of(last, [](const Shard& shard) { return shard.split && shard.length == 0; });
}

// A rank with an empty shard makes no call. So it would lack an output that is the same on all ranks, as Attention's
// cache is when the queries are split.
bool idles_beside_shared_output(const FactorMap& map, const Strategy& strategy) {
  const auto is_shared = [&](const Split& split) {
    const auto has_it = [&](const TensorMap& output) { return output.has(split.dim); };
    const auto lacks_it = [&](const TensorMap& output) {
      return output.use != Use::absent && !has_it(output) && elements(output.type.shape) > 0;
    };
    return !map.factors[split.dim].reduction && std::ranges::any_of(map.outputs, has_it) &&
           std::ranges::any_of(map.outputs, lacks_it);
  };
  return map.outputs.size() > 1 && std::ranges::any_of(strategy.splits, is_shared) &&
         has_idle_ranks(map, strategy, axes_of(strategy.splits));
}

// Nor could it tell an extent that only the kernel finds.
bool idles_beside_unknown_extent(const FactorMap& map, const Strategy& strategy) {
  const auto is_open = [](const TensorMap& output) { return !is_known(output.type.shape); };
  return std::ranges::any_of(map.outputs, is_open) && has_idle_ranks(map, strategy, axes_of(strategy.splits));
}

bool is_window_of(Interval interval, std::int64_t extent) {
  return interval.begin >= 0 && interval.begin <= extent && interval.length() >= 0 && interval.length() <= extent;
}

Window window_of(const Call& call, const FactorMap& map, const Strategy& strategy, int input, int dim) {
  const FactorId factor = map.inputs[input].dims[dim].factors[0];
  const std::span<const Split> own = on_dim(strategy.splits, factor);
  const Strategy alone{Splits(own.begin(), own.end())};
  Window window{dim, axes_of(own), {}};
  for (const Rank rank : group_members(window.axes, 0)) {
    const std::vector<Shard> shards = shards_of(map, alone, rank);
    Interval& interval = window.intervals.emplace_back();
    if (shards[factor].length == 0) continue;
    const LocalCall local = map.localise(call, shards);
    const auto read =
        std::ranges::find_if(local.reads, [&](const auto& r) { return r.input == input && r.dim == dim; });
    if (read == local.reads.end() || !is_window_of(read->interval, map.inputs[input].type.shape[dim])) {
      refuse("the window on dimension {} of input {} is missing, or lies outside it", dim, input);
    }
    interval = read->interval;
  }
  return window;
}

}  // namespace

std::optional<std::string> objection(const FactorMap& map, const Strategy& strategy) {
  std::optional<Reduction> pending = strategy.passing.empty() ? std::nullopt : std::optional(Reduction::sum);
  for (const Split& split : strategy.splits) {
    if (split.dim == strategy.paired) continue;
    const Factor& factor = map.factors[split.dim];
    if (!map.is_splittable(split.dim)) return fmt::format("the operator needs {} whole", factor.name);
    if (!is_contiguous(on_dim(strategy.splits, split.dim)) && map.has_window(split.dim)) {
      return fmt::format("a shard of {} must be one interval", factor.name);
    }
    if (!factor.reduction) continue;
    if (pending && pending != factor.reduction) return "two kinds of reduction would be pending";
    pending = factor.reduction;
  }
  if (needs_form(map, strategy) && !decomposition_for(map, strategy)) return "no steps cover all the split factors";
  if (idles_beside_shared_output(map, unpaired(strategy))) return "a rank with an empty shard would lack an output";
  if (idles_beside_unknown_extent(map, unpaired(strategy))) return "a rank with an empty shard would lack an extent";
  return map.veto ? map.veto(map, strategy) : std::nullopt;
}

const Decomposition* decomposition_for(const FactorMap& map, const Strategy& strategy) {
  if (!needs_form(map, strategy)) return nullptr;
  const auto decomposition =
      std::ranges::find_if(map.decompositions, [&](const Decomposition& each) { return covers(map, each, strategy); });
  return decomposition == map.decompositions.end() ? nullptr : &*decomposition;
}

std::optional<Strategy> paired_along(const FactorMap& map, const Strategy& strategy, const Axes& axes) {
  // A rank with an empty shard would make no call, and the others would wait for it.
  if (!map.pairing || axes.empty() || !is_even({strategy.splits}) || !strategy.passing.empty()) return std::nullopt;
  const FactorId follower = map.pairing->follower;
  const std::span<const Split> leading = on_dim(strategy.splits, map.pairing->leader);
  const bool is_ring = map.pairing->kind == Pairing::Kind::ring;
  const auto leads = [&](Axis axis) { return std::ranges::count(leading, axis, &Split::axis) > 0; };
  if (!on_dim(strategy.splits, follower).empty() || !std::ranges::all_of(axes, leads)) return std::nullopt;

  Strategy both = strategy;
  both.paired = follower;
  std::int64_t outer = is_ring ? leading[0].outer : 1;
  for (const Axis axis : axes) insert(both.splits, {follower, axis, std::exchange(outer, outer * axis.size)});
  const auto are_alike = [](const Split& a, const Split& b) { return a.axis == b.axis && a.outer == b.outer; };
  if (map.factors[follower].size % outer != 0 ||
      (is_ring && !std::ranges::equal(leading, on_dim(both.splits, follower), are_alike)) || objection(map, both))
    return std::nullopt;
  return both;
}

Axes paired_axes(const Strategy& strategy) { return strategy.paired ? axes_on(strategy, {*strategy.paired}) : Axes(); }

Strategy unpaired(Strategy strategy) {
  const auto is_paired = [&](const Split& split) { return split.dim == strategy.paired; };
  strategy.splits.erase(std::ranges::remove_if(strategy.splits, is_paired).begin(), strategy.splits.end());
  strategy.paired.reset();
  return strategy;
}

Axes axes_on(const Strategy& strategy, const FactorIds& factors) {
  Axes axes;
  for (const FactorId factor : factors) {
    for (const Split& split : on_dim(strategy.splits, factor)) axes.push_back(split.axis);
  }
  return axes;
}

std::vector<Shard> shards_of(const FactorMap& map, const Strategy& strategy, Rank rank) {
  std::vector<Shard> shards(map.factors.size());
  for (FactorId factor = 0; factor < shards.size(); ++factor) {
    const std::span<const Split> splits = on_dim(strategy.splits, factor);
    const std::int64_t size = map.factors[factor].size;
    shards[factor] = {0, splits.empty() ? size : local_extent(splits, size, rank), !splits.empty()};
    if (splits.empty() || shards[factor].length <= 0 || rank == 0) continue;
    // The first run lies in the first block of every digit that is not cut.
    for (std::size_t i = 0; i < splits.size();) {
      Splits digit;
      for (const Split& first = splits[i]; i < splits.size() && same_digit(first, splits[i]); ++i) {
        digit.push_back({0, splits[i].axis, 1, splits[i].uneven});
      }
      shards[factor].start += local_indices(digit, size / splits[i - 1].outer, rank)[0].begin;
    }
  }
  return shards;
}

Splits splits_of(const FactorMap& map, const Strategy& strategy, const TensorMap& tensor) {
  Splits splits;
  for (int dim = 0; dim < tensor.dims.size(); ++dim) {
    if (tensor.dims[dim].fit != Fit::exact || tensor.type.shape[dim] == 0) continue;
    std::int64_t outer = 1;
    for (const FactorId factor : tensor.dims[dim].factors) {
      for (const Split& split : on_dim(strategy.splits, factor)) {
        splits.push_back({dim, split.axis, outer * split.outer, split.uneven});
      }
      outer *= map.factors[factor].size;
    }
  }
  join_parts(splits);
  return splits;
}

Layout input_layout(const Call& call, const FactorMap& map, const Strategy& strategy, int input) {
  const TensorMap& tensor = map.inputs[input];
  Layout layout{splits_of(map, strategy, tensor)};
  for (int dim = 0; dim < tensor.dims.size(); ++dim) {
    if (tensor.dims[dim].fit == Fit::window && !on_dim(strategy.splits, tensor.dims[dim].factors[0]).empty()) {
      layout.windows.push_back(window_of(call, map, strategy, input, dim));
    }
  }
  Reduction reduction = Reduction::sum;
  Axes pending = tensor.once ? reduced_axes(map, strategy, tensor, reduction) : Axes();
  // A rank with an empty shard calls no kernel, so its part of a pending bias would be lost. Every rank therefore gets
  // the whole bias, and emit_call adds it once.
  if (!pending.empty() && has_idle_ranks(map, strategy, pending)) pending.clear();
  // Only sums travel, so nothing would arrive with another reduction pending.
  if (reduction != Reduction::sum) pending.clear();
  for (std::size_t set = 0; set < strategy.linear.size(); ++set) {
    if (std::ranges::count(map.linear[set], input) > 0)
      std::ranges::copy(strategy.linear[set], std::back_inserter(pending));
  }
  return with_pending(std::move(layout), pending, Reduction::sum);
}

Layout output_layout(const FactorMap& map, const Strategy& strategy, int output) {
  const TensorMap& tensor = map.outputs[output];
  Reduction reduction = Reduction::sum;
  Axes pending = reduced_axes(map, strategy, tensor, reduction);
  pending.insert(pending.end(), strategy.passing.begin(), strategy.passing.end());
  return with_pending({splits_of(map, strategy, tensor)}, pending, reduction_for(reduction, tensor.type.dtype));
}

}  // namespace shardwright
