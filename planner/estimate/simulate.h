// The time of a training step, by following its program on four clocks: the host that issues work, the device, and
// two levels of link. Each does one thing at a time, in the program's order. docs/estimates.md has the model.
#pragma once

#include <span>
#include <vector>

#include "planner/estimate/timeline.h"
#include "planner/step/step_program.h"

namespace shardwright {

// What the device does during a step. All but `awaited` add up to its time.
struct Timing {
  double compute = 0;
  double exposed = 0;  // It waits for a collective, or is slowed by one.
  double launch = 0;   // It waits for its host.
  double awaited = 0;  // The part of `exposed` for buckets that were meant to hide.
  double bubble = 0;   // It waits for other stages.

  double seconds() const { return compute + exposed + launch + bubble; }
  Timing operator*(double n) const { return {n * compute, n * exposed, n * launch, n * awaited, n * bubble}; }
  Timing operator+(const Timing& more) const {
    return {compute + more.compute, exposed + more.exposed, launch + more.launch, awaited + more.awaited,
            bubble + more.bubble};
  }
};

Timing simulate(const Task& task, const StepProgram& program, Timeline* timeline = nullptr);

struct StageTiming {
  Timing each;  // One microbatch.
  Timing last;  // The last one, and the update.
  // Parts of `each`: the forward pass, and the making of weights' gradients.
  double forward = 0;
  double weights = 0;
};

StageTiming simulate_stage(const Task& task, const StepProgram& program);

// Takes from the front of `steps` a bucket's starts, or else one step.
std::span<const Step> take_together(std::span<const Step>& steps);

// One transfer's part in a collective, for one run of its step.
struct Message {
  const Step* step;
  const MoveStep* move;
  Cost cost;   // With an equal share of the collective's latency.
  bool leads;  // It is the first of those that go as one.
};

// The transfers of a bucket share each collective that they make at the same point of their moves, of one kind, group
// and dtype.
std::vector<Message> messages_of(const Machine& machine, const StepProgram& program, std::span<const Step> together);

}  // namespace shardwright
