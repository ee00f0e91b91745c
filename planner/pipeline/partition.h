// A graph cut into stages: what each runs, takes and gives.
#pragma once

#include <vector>

#include "planner/lower/task.h"

namespace shardwright {

// A tensor goes straight from the stage that makes it to each that reads it, and its gradient straight back.
struct Crossing {
  TensorId tensor;
  std::int32_t from;
  std::int32_t to;
  bool has_gradient;
};

struct StagePart {
  std::int32_t first_node = 0;      // Those before it are borrowed.
  std::vector<std::int32_t> nodes;  // In BoundGraph::nodes, in order. Other stages may have the unanchored ones too.
  std::vector<TensorId> inputs;     // The model's.
  std::vector<TensorId> outputs;    // The model's.
  std::vector<TensorId> stored;
  std::vector<Crossing> received;
  std::vector<Crossing> sent;
};

using Partition = std::vector<StagePart>;

// `starts` has each stage's first node.
Partition partition_at(const Task& task, const std::vector<bool>& is_anchored, const std::vector<std::int32_t>& starts);

// A stage as a graph of its own, with the whole graph's tensor ids and layouts. What it receives are its last inputs,
// and what it sends its last outputs.
Task task_of(const Task& whole, const StagePart& part);
Assignment assignment_of(const Task& whole, const Assignment& layouts, const StagePart& part, const Task& stage);

// The options of the whole step, as they apply to a stage. `recomputed_layers` counts within each stage.
StepOptions options_of(const Task& stage, StepOptions options);

// In which a tensor goes from stage to stage.
Layout crossing_layout(const Task& whole, const Assignment& layouts, TensorId tensor);

}  // namespace shardwright
