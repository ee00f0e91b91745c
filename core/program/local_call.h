// One rank's part in a call: the operator's own kernel on local operands, with its arguments made local.
//
// A Reshape of [8, 6] to [8, 2, 3] with the rows split in two is, on each rank, one of [4, 6] to [4, 2, 3].
#pragma once

#include <vector>

#include "core/program/builder.h"
#include "core/strategy/strategy.h"

namespace shardwright {

// A call under a strategy, as one rank sees it.
struct RankCall {
  const Call& call;
  const FactorMap& map;
  const Strategy& strategy;
  Rank rank = 0;
  NodeId node = kAbsent;  // What an Invoke refers to.
  std::vector<Shard> shards = shards_of(map, strategy, rank);
  // False if the map's output extents hold only at the lengths that it was bound at. Then no result counts as empty:
  // x[-3:2] is so only for a long x.
  bool knows_outputs = true;

  bool is_idle() const;  // It holds nothing of some split factor.
  Shape local_shape(const TensorMap& tensor) const;
  // How the rule changes the call's arguments. Not for an idle rank.
  LocalCall local_call() const;
};

// `operands` has a value for each input that is used as a tensor, and kAbsent for the others. `overrides` replace
// arguments after the rule has. An idle rank calls no kernel, since many refuse empty operands: its results are
// empty, or the identity of the pending reduction.
ValueIds emit_kernel(Builder& builder, const RankCall& rank_call, ValueIds operands,
                     const std::vector<std::pair<Slot, Attribute>>& overrides = {});

}  // namespace shardwright
