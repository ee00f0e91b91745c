#include "core/steps/shard_positions.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/program/packing.h"
#include "core/support/refusal.h"

namespace shardwright {

const Shard& contiguous_shard(const RankCall& rank_call, FactorId factor) {
  if (!is_contiguous(on_dim(rank_call.strategy.splits, factor))) unsupported("a shard must be one interval");
  return rank_call.shards[factor];
}

std::int64_t shortest_shard(const RankCall& rank_call, const FactorIds& factors) {
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (const FactorId factor : factors) {
    const Axes axes = axes_on(rank_call.strategy, {factor});
    const Rank last = group_member(axes, 0, group_size(axes) - 1);
    least = std::min(least, shards_of(rank_call.map, rank_call.strategy, last)[factor].length);
  }
  return least;
}

std::int64_t shard_alignment(const RankCall& rank_call, FactorId factor) {
  contiguous_shard(rank_call, factor);
  std::int64_t common = 0;
  for (const Rank rank : group_members(axes_on(rank_call.strategy, {factor}), 0))
    common = std::gcd(common, shards_of(rank_call.map, rank_call.strategy, rank)[factor].start);
  return common;
}

LabelledValue shard_indices(Builder& builder, const RankCall& rank_call, FactorId factor) {
  const std::int64_t size = rank_call.map.factors[factor].size;
  const std::span<const Split> splits = on_dim(rank_call.strategy.splits, factor);
  const Shard& shard = rank_call.shards[factor];
  // For a dynamic length only `shard` is right: the splits are those of a stand-in.
  if (is_contiguous(splits)) return {builder.iota({shard.start, shard.start + shard.length}), {factor}, {shard.length}};
  const Runs runs = local_indices(splits, size, rank_call.rank);
  const ValueId value = runs.size() == 1 ? builder.iota(runs[0]) : take(builder, builder.iota({0, size}), 0, runs);
  return {value, {factor}, {length_of(runs)}};
}

LabelledValue shard_table(Builder& builder, const RankCall& rank_call, Builtin::Id function, const FactorIds& factors,
                          FactorId along) {
  if (rank_call.shards[along].split || rank_call.shards[along].length != factors.size()) refuse("the lengths differ");
  std::vector<std::int64_t> values;
  for (const FactorId factor : factors) {
    const Shard& shard = contiguous_shard(rank_call, factor);
    values.push_back(function == Builtin::Id::starts   ? shard.start
                     : function == Builtin::Id::locals ? shard.length
                                                       : rank_call.map.factors[factor].size);
  }
  return {builder.constant(Literal::integers(std::move(values))), {along}, {rank_call.shards[along].length}};
}

}  // namespace shardwright
