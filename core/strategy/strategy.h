// A strategy puts mesh axes on a call's factors. The layouts of its operands and results follow.
//
// For MatMul, [m, k] [k, n] -> [m, n], `tp` on k gives the operands the layouts [_, tp] and [tp, _], and leaves the
// result a pending sum over `tp` (a Partial, in DTensor's words).
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/layout/layout.h"
#include "core/strategy/factor_map.h"

namespace shardwright {

// No two of its axes overlap, unless it is paired.
struct Strategy {
  Splits splits;  // Their `dim` is a factor.
  Axes passing;   // Along these, inputs arrive as pending sums and the results stay pending.
  // For each set of FactorMap::linear, those of `passing` along which it pends; empty if nothing passes. A product is
  // linear in each operand, so sums that pend on different axes multiply locally.
  std::vector<Axes> linear;
  // If it takes the map's pairing, the follower. Each axis on that factor is then on the leader too.
  std::optional<FactorId> paired;

  bool operator==(const Strategy&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const Strategy& strategy) {
    return H::combine(std::move(state), strategy.splits, strategy.passing, strategy.linear, strategy.paired);
  }
};

// Why the call cannot run that way, if it cannot.
std::optional<std::string> objection(const FactorMap& map, const Strategy& strategy);

// The decomposition that a valid strategy needs, or null if the operator's own kernel will do.
const Decomposition* decomposition_for(const FactorMap& map, const Strategy& strategy);

// The strategy with `axes`, which split the pairing's leader, on its follower too. None if they cannot be.
std::optional<Strategy> paired_along(const FactorMap& map, const Strategy& strategy, const Axes& axes);
// In the order of the follower's pieces. Empty if it is not paired.
Axes paired_axes(const Strategy& strategy);
// With the follower whole, which needs no help from the host.
Strategy unpaired(Strategy strategy);

Axes axes_on(const Strategy& strategy, const FactorIds& factors);

// What `rank` holds of each factor.
std::vector<Shard> shards_of(const FactorMap& map, const Strategy& strategy, Rank rank);

Layout input_layout(const Call& call, const FactorMap& map, const Strategy& strategy, int input);
Layout output_layout(const FactorMap& map, const Strategy& strategy, int output);

// Without windows or anything pending.
Splits splits_of(const FactorMap& map, const Strategy& strategy, const TensorMap& tensor);

}  // namespace shardwright
