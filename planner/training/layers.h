// Finding a graph's layers, with no annotation: they are the runs of calls that repeat.
#pragma once

#include "planner/training/workload.h"

namespace shardwright {

// Stacks of equal layers, such as an encoder's and a decoder's, as runs of nodes in order. Only `nodes` are compared,
// since exporters compute masks and tables wherever they are first needed. `live` has the bytes that pass the border
// before each node, and that after the last.
std::vector<Interval> repeated_layers(const BoundGraph& bound, const std::vector<std::int32_t>& nodes,
                                      const std::vector<double>& live);

// Sets each node's `layer`, `unit` and `bucket`, and the count of layers. If recomputing the repeated runs would free
// little, or there are none, the layers are instead the segments for which what crosses their borders, plus what the
// largest saves, is least. The loss, from `loss_start` on, is in none.
void find_layers(Workload& load, const BoundGraph& bound, const ById<TensorId, Uses>& uses);

}  // namespace shardwright
