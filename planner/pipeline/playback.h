// The time and memory of a pipeline's step, by playing its schedule with each stage's own figures.
#pragma once

#include <span>

#include "planner/estimate/simulate.h"
#include "planner/estimate/step_memory.h"
#include "planner/pipeline/schedule.h"

namespace shardwright {

// All that one stage sends another for a microbatch. The gradients take as long, or are not sent.
struct Hop {
  std::int32_t from;
  std::int32_t to;
  double seconds = 0;
  bool has_gradient = false;
};

struct StageFigures {
  StageTiming timing;
  StageMemory memory;
};

struct PipelineFigures {
  Timing timing;                     // The mean over the ranks, with a bubble that makes up the step's time.
  std::vector<double> busy_seconds;  // By rank.
  std::vector<std::int64_t> peak_bytes;
};

// `tied_seconds` has, for each rank, the time to sum the gradients of weights that other ranks hold too.
PipelineFigures play(std::span<const StageFigures> stages, std::span<const Hop> hops,
                     std::span<const double> tied_seconds, const StepOptions& options);

}  // namespace shardwright
