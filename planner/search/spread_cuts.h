#pragma once

#include <vector>

#include "core/strategy/cuts.h"
#include "planner/bind/pins.h"
#include "planner/graph/uses.h"

namespace shardwright {

struct GraphCuts {
  std::vector<std::vector<Cuts>> tensors;  // By tensor, then by dimension.
  std::vector<std::vector<Cuts>> nodes;    // By node, then by factor.
};

// The cut points of reshapes, splits and pins, spread through the graph until nothing changes. `stripes` is
// the search space's.
GraphCuts spread_cuts(const BoundGraph& bound, const ById<TensorId, Uses>& uses, const PinnedLayouts& pins,
                      std::int64_t stripes = 1);

}  // namespace shardwright
