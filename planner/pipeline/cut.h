// Cutting a graph's blocks into stages, by dynamic programming.
#pragma once

#include "planner/pipeline/blocks.h"

namespace shardwright {

// What the stages have about equally much of. Time includes their transfers.
enum class Balance : std::uint8_t { time, weights };

// The first node of each stage. Refuses if there are too few blocks, or if no cut follows the task's pins.
std::vector<std::int32_t> cut_stages(const Task& task, const std::vector<Block>& blocks, std::int32_t stages,
                                     Balance balance = Balance::time);

}  // namespace shardwright
