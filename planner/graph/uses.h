// Use-def information: the node that produces each tensor, and those that read it.
#pragma once

#include <vector>

#include "planner/graph/bound_graph.h"

namespace shardwright {

// The `index`th input or output of a node. `node` indexes BoundGraph::nodes, which are in order of execution, so it
// also serves as a time.
struct Socket {
  std::int32_t node = kAbsent;
  std::int32_t index = 0;
};

struct Uses {
  Socket producer;
  absl::InlinedVector<Socket, 2> readers;  // In order.
  bool is_output = false;
  TensorId carried_with = kAbsent;  // The input that it feeds at the next call, or the output that feeds it.
};

inline ById<TensorId, Uses> uses_of(const BoundGraph& bound) {
  ById<TensorId, Uses> uses(bound.types.size());
  for (std::int32_t at = 0; at < bound.nodes.size(); ++at) {
    const BoundNode& node = bound.nodes[at];
    for (std::int32_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != kAbsent) uses[node.inputs[i]].readers.push_back({at, i});
    }
    for (std::int32_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != kAbsent) uses[node.outputs[i]].producer = {at, i};
    }
  }
  for (const TensorId output : bound.outputs) uses[output].is_output = true;
  for (const auto& [output, input] : bound.carried) {
    if (output != input) std::tie(uses[output].carried_with, uses[input].carried_with) = std::tie(input, output);
  }
  return uses;
}

}  // namespace shardwright
