// Where a graph may be cut into stages.
//
// A node is anchored if one stage alone runs it. The others make masks and tables from the inputs, or casts from the
// weights, and every stage that needs their results runs them, which is cheaper than sending those.
#pragma once

#include <vector>

#include "planner/lower/task.h"

namespace shardwright {

// A run of nodes that stays on one stage: a layer, the embedding or the head. Figures are of the whole batch, unsplit.
struct Block {
  std::int32_t first_node = 0;
  double entering_bytes = 0;  // What passes the border before it.
  double seconds = 0;         // On one device.
  double weight_bytes = 0;
  std::vector<TensorId> parameters;
};

struct Blocks {
  std::vector<bool> is_anchored;  // By node.
  std::vector<bool> is_closed;    // By the border before each node, and that after the last: no stage may start there.
  std::vector<Block> blocks;      // Each reads a parameter, unless the graph has none.
};

// The repeated layers, and elsewhere the runs between the narrowest borders that part two readers of weights. If the
// task pins weights to stages, it is such runs throughout.
Blocks find_blocks(const Task& task);

}  // namespace shardwright
