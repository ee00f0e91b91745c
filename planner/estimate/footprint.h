// A plan's memory, on the rank that needs most.
#pragma once

#include <vector>

#include "planner/lower/program.h"

namespace shardwright {

struct Footprint {
  struct Part {
    TensorId tensor;  // kAbsent for a working copy.
    std::int64_t bytes;
  };

  std::int64_t weight_bytes = 0;
  std::int64_t optimizer_bytes = 0;  // Gradients of weights, and the optimiser's state.
  std::int64_t peak_bytes = 0;
  Rank rank = 0;                              // For inference: the one that has that peak.
  std::vector<Part> live;                     // What else is in memory at the peak.
  std::vector<std::int64_t> live_by_moment;   // For inference: the most besides the weights, on any rank.
  std::vector<std::int64_t> total_by_moment;  // For training: all that is held, going forward and then back.
};

// Counted on the ranks' programs, as the host will write them.
Footprint program_footprint(const Task& task, const Program& program);

}  // namespace shardwright
