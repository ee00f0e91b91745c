// The functions of steps that tell where the shards of a factor lie.
#pragma once

#include "core/program/local_call.h"
#include "core/rules/interpreter.h"

namespace shardwright {

// The rank's shard. Refused as unsupported if it is strided.
const Shard& contiguous_shard(const RankCall& rank_call, FactorId factor);

// The least that any rank holds of any of the factors.
std::int64_t shortest_shard(const RankCall& rank_call, const FactorIds& factors);

// The greatest number that divides where each rank's shard starts.
std::int64_t shard_alignment(const RankCall& rank_call, FactorId factor);

// The global index of each position that the rank holds.
LabelledValue shard_indices(Builder& builder, const RankCall& rank_call, FactorId factor);

// starts(), locals() or sizes(): one number for each of `factors`, as a tensor along the factor `along`.
LabelledValue shard_table(Builder& builder, const RankCall& rank_call, Builtin::Id function, const FactorIds& factors,
                          FactorId along);

}  // namespace shardwright
