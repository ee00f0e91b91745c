#pragma once

#include <vector>

#include "planner/lower/program.h"

namespace shardwright {

// The ranks on which a program's memory is counted, rank 0 first. That has the largest shard of everything, but another
// may pack more or have a wider halo.
std::vector<Rank> ranks_to_count(const Task& task, const Program& program);

}  // namespace shardwright
