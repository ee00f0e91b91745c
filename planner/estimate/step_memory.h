// A training step's memory, counted on its program: each value from its step to its last use, a kernel's workspace, and
// what a move of several steps holds between them.
#pragma once

#include "planner/estimate/footprint.h"
#include "planner/step/step_program.h"

namespace shardwright {

struct StepPeak {
  std::int64_t bytes = 0;
  std::int64_t activation_bytes = 0;  // The part that shrinks with the microbatch.
  std::int32_t step = 0;
};

StepPeak step_peak(const Task& task, const StepProgram& program);

struct StageMemory {
  std::int64_t weight_bytes = 0;
  std::int64_t optimizer_bytes = 0;
  std::int64_t peak_bytes = 0;  // With one microbatch in flight.
  // For each microbatch: from its forward pass to its backward one, and from then until its weights' gradients are
  // made.
  std::int64_t kept_bytes = 0;
  std::int64_t deferred_bytes = 0;

  std::int64_t resident_bytes() const { return weight_bytes + optimizer_bytes; }
};

StageMemory stage_memory(const Task& task, const StepProgram& program);

Footprint step_footprint(const Task& task, const StepProgram& program);

}  // namespace shardwright
