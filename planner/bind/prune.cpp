#include <algorithm>
#include <ranges>
#include <utility>

#include "planner/bind/bind.h"
#include "planner/control/nesting.h"
#include "planner/dynamic/dynamic_graph.h"

namespace shardwright {

BoundGraph pruned(BoundGraph bound, const std::vector<TensorId>& kept) {
  std::vector<bool> needed(bound.types.size());
  for (const auto* roots : {&std::as_const(bound).outputs, &kept}) {
    for (const TensorId tensor : *roots) needed[tensor] = true;
  }
  for (FormulaId id = 0; bound.dynamic && id < bound.dynamic->formulas.size(); ++id) {
    if (const TensorId measured = bound.dynamic->formulas[id].tensor; measured != kAbsent) needed[measured] = true;
  }
  // A round may need what the round before gave, so a branch or a loop is kept entire.
  for (std::int32_t position = 0; position < bound.nodes.size(); ++position) {
    if (boundary_at(bound, position)) needed[bound.nodes[position].outputs[0]] = true;
  }
  std::vector<BoundNode> live;
  for (BoundNode& node : std::views::reverse(bound.nodes)) {
    if (std::ranges::none_of(node.outputs, [&](TensorId output) { return output != kAbsent && needed[output]; }))
      continue;
    for (const TensorId input : node.inputs) {
      if (input != kAbsent) needed[input] = true;
    }
    live.push_back(std::move(node));
  }
  std::ranges::reverse(live);
  bound.nodes = std::move(live);
  return bound;
}

}  // namespace shardwright
