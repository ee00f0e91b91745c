// One call on its own: the strategy that suits the layouts in which its operands arrive.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cost/call_cost.h"

namespace shardwright {

struct Candidate {
  Strategy strategy;
  CallCost cost;
};

// `given` has an entry for each input; one without a layout may take any. Without `steps`, only strategies under which
// the kernel is called as it is.
std::vector<Candidate> candidates_for(const Call& call, const FactorMap& map,
                                      std::span<const std::optional<Layout>> given, const Machine& machine, bool steps);

// The one that communicates least, and of those the one that changes the fewest layouts. It is the best of
// candidates_for(), but only those are built whose moves could be cheap enough.
Candidate best_candidate(const Call& call, const FactorMap& map, std::span<const std::optional<Layout>> given,
                         const Machine& machine, bool steps);

}  // namespace shardwright
