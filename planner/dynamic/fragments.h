// A rank's program for one dynamic call, valid at every length. It is written at both stand-ins, and the two are
// merged.
//
// The rank's piece of a split length is a formula like any other, with stand-ins of its own. It may turn out to be
// empty, and the rank then sits the kernel out.
#pragma once

#include "core/strategy/strategy.h"
#include "planner/dynamic/dynamic_graph.h"
#include "planner/dynamic/merge.h"

namespace shardwright {

// Its inputs are the call's tensors and dynamic arguments, in order, and its outputs those that the call has. Refused
// as unsupported if no one program serves the strategy. `formulas` has the graph's, and gets those of the shards.
Fragment call_fragment(const DynamicCall& call, const Strategy& strategy, Rank rank, NodeId node, Formulas& formulas);

// With kUnknown for the extents that vary.
TensorType open_type(const TensorType& type, Shape local);

}  // namespace shardwright
