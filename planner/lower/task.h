#pragma once

#include "cost/machine.h"
#include "planner/graph/expressible.h"
#include "planner/graph/log.h"
#include "planner/lower/overhead.h"
#include "planner/training/batch.h"
#include "planner/training/workload.h"

namespace shardwright {

// By a parameter's name, the stages that may read it.
using StagePins = std::map<std::string, std::vector<std::int32_t>, std::less<>>;

// So many copies of the mesh take the graph's stages in turn.
struct Pipelining {
  std::int32_t ranks = 1;
  Link link;  // From a device to its like in another copy.
  StagePins pins;
  Trace rows;  // Of the whole batch, for training.

  double seconds(double bytes) const { return link.latency + bytes / (link.bandwidth * link.all_to_all); }
};

// All that is settled before the search: what is to run, where, and what the user has fixed.
struct Task {
  Machine machine;
  BoundGraph graph;
  ById<TensorId, Uses> uses;
  PinnedLayouts pins;
  std::optional<Workload> load;  // For training.
  OverheadOf overhead;           // May be null.
  Log log;
  Pipelining pipelining;
  // Set if the graph is one stage's, whose inputs need not show where the batch is.
  std::optional<Trace> stage_rows;
  Expressible expressible;

  // Those that the layout in which the tensor bears its name may use.
  const Abilities& abilities_for(TensorId tensor) const {
    const bool is_inside = graph.graph->tensors[tensor].role == Role::computed && !uses[tensor].is_output;
    return is_inside ? expressible.inside : expressible.boundary;
  }
};

// One point of the search space.
struct Assignment {
  std::vector<Strategy> strategies;  // By node.
  // By tensor: the layouts in which it is held, in turn, if it has any of its own. The first bears its name.
  ById<TensorId, absl::InlinedVector<Layout, 1>> held;

  // The rest is for training.
  // By node: those of the axes that it leaves idle along which its gradients are equal, and not pending sums.
  std::vector<Axes> equal_gradients;
  // By tensor that has a gradient: the gradient's layout beside each held one. A weight's is accumulated in it.
  ById<TensorId, absl::InlinedVector<Layout, 1>> gradients;
  std::map<TensorId, Layout> states;  // Of the optimiser, for each trained weight.
  StepOptions step;
};

// The layout in which a node writes one of its outputs.
inline Layout produced_layout(const Task& task, const Assignment& assignment, Socket at) {
  return output_layout(task.graph.binding_of(task.graph.nodes[at.node]).map, assignment.strategies[at.node], at.index);
}

// The layout in which a node reads one of its inputs.
inline Layout needed_layout(const Task& task, const Assignment& assignment, Socket at) {
  const Binding& binding = task.graph.binding_of(task.graph.nodes[at.node]);
  return input_layout(binding.call, binding.map, assignment.strategies[at.node], at.index);
}

}  // namespace shardwright
