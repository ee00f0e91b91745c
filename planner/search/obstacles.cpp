#include "planner/search/obstacles.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/strategy/enumerate.h"
#include "core/support/text.h"
#include "planner/graph/order.h"

namespace shardwright {
namespace {

bool has_no_splits(const Task& task, const Assignment& assignment, TensorId tensor) {
  if (!assignment.held[tensor].empty()) return assignment.held[tensor][0].splits.empty();
  const Socket producer = task.uses[tensor].producer;
  return producer.node != kAbsent && produced_layout(task, assignment, producer).splits.empty();
}

}  // namespace

Obstacles::Obstacles(const Task& task, const std::vector<Pin>& pins) : task_(task) {
  // Matching pins takes a while, and only one that splits nothing can be an obstacle.
  if (std::ranges::any_of(task.pins, [](const auto& pin) { return pin.second.splits.empty(); }))
    pins_ = pins_by_tensor(pins, task.graph);
}

const Obstacles::Splittable& Obstacles::splittable(std::int32_t node) {
  const BoundNode& own = task_.graph.nodes[node];
  const auto [entry, is_new] = by_binding_.try_emplace(own.binding);
  if (!is_new) return entry->second;
  const FactorMap& map = task_.graph.binding_of(own).map;
  SearchSpace one_axis;
  for (const Axis axis : task_.machine.mesh().axes()) one_axis.divisions.push_back({axis});
  const std::vector<Strategy> strategies =
      enumerate_strategies(map, std::vector<Cuts>(map.factors.size()), 0, one_axis);
  const auto is_split = [&](const TensorMap& tensor) {
    return std::ranges::any_of(strategies, [&](const Strategy& each) { return !splits_of(map, each, tensor).empty(); });
  };
  for (const TensorMap& tensor : map.inputs) entry->second.inputs.push_back(is_split(tensor));
  for (const TensorMap& tensor : map.outputs) entry->second.outputs.push_back(is_split(tensor));
  return entry->second;
}

Obstacle Obstacles::at(std::int32_t node, const std::string& operand) const {
  const BoundGraph& graph = task_.graph;
  const Node& own = graph.graph->nodes[graph.nodes[node].node];
  const std::string& caveat = graph.binding_of(graph.nodes[node]).map.caveat;
  const std::string who = own.control ? "the subgraph of " + describe(*graph.graph, graph.nodes[node].node) : own.op;
  std::string text = graph.without_rule.contains(own.op) ? who + " has no rule"
                     : !caveat.empty()                   ? fmt::format("{} runs whole: {}", who, caveat)
                     : own.control                       ? fmt::format("{} cannot split its {}", who, operand)
                                   : fmt::format("the rule of {} splits no dimension of its {}", who, operand);
  return {.node = node, .text = std::move(text)};
}

// What the tensor becomes before it is used: a weight's cast or transpose, or a cache with its new positions.
std::vector<TensorId> Obstacles::successors(TensorId tensor) const {
  const BoundGraph& graph = task_.graph;
  std::vector<TensorId> found{tensor};
  std::set<TensorId> seen{tensor};
  if (const TensorId next = task_.uses[tensor].carried_with; next != kAbsent && seen.insert(next).second)
    found.push_back(next);
  const auto is_stored = [&](TensorId id) { return id == kAbsent || graph.is_constant(id) || seen.contains(id); };
  for (std::size_t i = 0; i < found.size() && graph.is_constant(tensor); ++i) {
    for (const Socket reader : task_.uses[found[i]].readers) {
      const BoundNode& node = graph.nodes[reader.node];
      if (!std::ranges::all_of(node.inputs, is_stored)) continue;
      const TensorId result = node.first_output();
      const bool is_as_large = bytes_of(graph.types[result]) >= bytes_of(graph.types[tensor]) / 2;
      if (is_as_large && seen.insert(result).second) found.push_back(result);
    }
  }
  return found;
}

std::optional<Obstacle> Obstacles::to_splitting(TensorId tensor) {
  for (const TensorId each : successors(tensor)) {
    if (const auto pin = pins_.find(each); pin != pins_.end() && task_.pins.at(each).splits.empty()) {
      const auto& [pattern, layout, place, shape] = *pin->second;
      return Obstacle{.pin = pin->second, .text = fmt::format("the pin {}={} ({}) says so", pattern, layout, place)};
    }
    const Uses& uses = task_.uses[each];
    const Shape& shape = task_.graph.types[each].shape;
    if (std::ranges::none_of(shape, [](std::int64_t extent) { return extent > 1; })) continue;
    for (const Socket reader : uses.readers) {
      if (!splittable(reader.node).inputs[reader.index]) return at(reader.node, fmt::format("input {}", reader.index));
    }
    if (uses.producer.node != kAbsent && !splittable(uses.producer.node).outputs[uses.producer.index])
      return at(uses.producer.node, fmt::format("output {}", uses.producer.index));
  }
  return std::nullopt;
}

std::vector<WholeTensors> Obstacles::whole_among(const std::vector<TensorId>& tensors, const Assignment& assignment) {
  if (task_.machine.mesh().devices() == 1) return {};
  const auto bytes = [&](TensorId tensor) { return bytes_of(task_.graph.types[tensor]); };
  std::vector<TensorId> by_size = tensors;
  std::ranges::stable_sort(by_size, std::greater{}, bytes);
  std::vector<WholeTensors> groups;
  std::map<std::string, std::size_t> places;
  for (const TensorId tensor : by_size) {
    std::optional<Obstacle> obstacle = to_splitting(tensor);
    if (!obstacle && !has_no_splits(task_, assignment, tensor)) continue;
    const auto [place, is_new] =
        places.try_emplace(obstacle ? obstacle->text : to_text(task_.graph.types[tensor]), groups.size());
    if (is_new) groups.push_back({.obstacle = std::move(obstacle)});
    groups[place->second].tensors.push_back(tensor);
    groups[place->second].bytes += bytes(tensor);
  }
  std::ranges::stable_sort(groups, std::greater{}, &WholeTensors::bytes);
  return groups;
}

std::vector<WholeTensors> Obstacles::whole_weights_and_inputs(const Assignment& assignment) {
  std::vector<TensorId> tensors;
  for (TensorId tensor{}; tensor < task_.uses.size(); ++tensor) {
    if (task_.graph.graph->tensors[tensor].role != Role::computed && !task_.uses[tensor].readers.empty())
      tensors.push_back(tensor);
  }
  return whole_among(tensors, assignment);
}

std::string names_text(const BoundGraph& graph, const WholeTensors& whole) {
  const std::size_t count = whole.tensors.size();
  std::string names = in_quotes(graph.name_of(whole.tensors[0]));
  if (count > 1) names += (count == 2 ? " and " : ", ") + in_quotes(graph.name_of(whole.tensors[1]));
  if (count > 2) names += fmt::format(" and {} more", count - 2);
  return fmt::format("{} ({})", names, bytes_text(whole.bytes));
}

std::string whole_text(const BoundGraph& graph, const WholeTensors& whole) {
  const std::string subject = names_text(graph, whole) + (whole.tensors.size() == 1 ? " is" : " are");
  return subject + " whole on every device" + (whole.obstacle ? ", since " + whole.obstacle->text : "");
}

}  // namespace shardwright
