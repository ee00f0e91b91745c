#include "planner/lower/links.h"

#include "core/strategy/recover.h"
#include "planner/control/nesting.h"

namespace shardwright {

void tie_links(const Task& task, Assignment& assignment) {
  const BoundGraph& bound = task.graph;
  for (TensorId link{}; bound.nesting && link < task.uses.size(); ++link) {
    const Uses& uses = task.uses[link];
    if (!bound.graph->tensors[link].is_link || uses.readers.empty()) continue;
    const Layout layout = needed_layout(task, assignment, uses.readers.back());
    // These boundaries have one operand, of the link's shape.
    const auto follow = [&](std::int32_t node) {
      const std::optional<Layout> operand = layout;
      assignment.strategies[node] =
          implied_strategy(bound.binding_of(bound.nodes[node]).map, {&operand, 1}).value_or(Strategy());
    };
    if (produced_layout(task, assignment, uses.producer) != layout) follow(uses.producer.node);
    if (needed_layout(task, assignment, uses.readers[0]) != layout) follow(uses.readers[0].node);
  }
}

}  // namespace shardwright
