// What a lowered program costs. Times are estimates for the cluster. Bytes are exact for inference; for training,
// memory is an estimate too, since the host fills in each node's backward pass.
#pragma once

#include <vector>

#include "planner/estimate/communication_site.h"
#include "planner/estimate/footprint.h"
#include "planner/estimate/timeline.h"
#include "planner/lower/program.h"
#include "planner/step/step_program.h"

namespace shardwright {

// The collectives of one kind over one group.
struct Traffic {
  CollectiveKind kind;
  Axes group;
  std::int64_t count = 0;
  Cost cost;
  TensorId largest = kAbsent;  // The tensor of the one that moves most.
  double largest_bytes = 0;
};

// Adds it to the entry of its kind and group.
void add(std::vector<Traffic>& all, const Traffic& more);

struct Estimate {
  double compute_seconds = 0;
  Cost communication;            // Hidden or not.
  double hidden_seconds = 0;     // The part of it that runs behind compute.
  double launch_seconds = 0;     // For which the device waits for its host to issue work.
  double bubble_seconds = 0;     // For which it waits for other stages.
  std::vector<Traffic> traffic;  // The slowest first.
  // For each trained weight, the collectives that reduce its gradient and bring the updated weight back.
  std::map<TensorId, std::vector<Traffic>> updates;
  std::map<CommunicationSite, std::vector<Traffic>> sites;  // Those that have any traffic.
  std::vector<double> node_seconds;                         // Each node's compute, over the whole step.
  Footprint memory;
  Timeline timeline;  // For training.

  double exposed_seconds() const { return communication.seconds - hidden_seconds; }
  double seconds() const { return compute_seconds + exposed_seconds() + launch_seconds + bubble_seconds; }
};

// For inference.
Estimate measure(const Task& task, const Program& program);

Estimate measure(const Task& task, const StepProgram& program);

}  // namespace shardwright
