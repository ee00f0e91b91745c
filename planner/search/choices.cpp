#include "planner/search/choices.h"

#include "planner/search/problem_builder.h"

namespace shardwright {
namespace {

// The first of a variable's `count` choices that suits, or kAbsent.
template <typename Suits>
std::int32_t first_choice(std::size_t count, const Suits& suits) {
  for (std::int32_t choice = 0; choice < count; ++choice) {
    if (suits(choice)) return choice;
  }
  return kAbsent;
}

// By its layouts, which are all that a plan file keeps of a strategy.
std::int32_t choice_of_node(const Task& task, const Assignment& assignment, const Candidates& candidates,
                            std::int32_t node) {
  const auto& [call, map] = task.graph.binding_of(task.graph.nodes[node]);
  const Strategy& strategy = assignment.strategies[node];
  const NodeClass& own = candidates.of(node);
  std::vector<std::pair<ChoicesId, Layout>> wanted;
  for (int i = 0; i < own.inputs.size(); ++i) {
    if (own.inputs[i] != kAbsent) wanted.emplace_back(own.inputs[i], input_layout(call, map, strategy, i));
  }
  for (int i = 0; i < own.outputs.size(); ++i) {
    if (own.outputs[i] != kAbsent) wanted.emplace_back(own.outputs[i], output_layout(map, strategy, i));
  }
  return first_choice(own.strategies.size(), [&](std::int32_t choice) {
    if (!own.equal_gradients.empty() && sorted(own.equal_gradients[choice]) != sorted(assignment.equal_gradients[node]))
      return false;
    return std::ranges::all_of(
        wanted, [&](const auto& each) { return candidates.layouts().chosen(each.first, choice) == each.second; });
  });
}

}  // namespace

std::optional<Choices> choices_of(const Task& task, const Assignment& assignment, const Candidates& candidates,
                                  const Formulation& formulation) {
  Choices choices(formulation.problem.variables.size(), kAbsent);
  const LayoutTable& layouts = candidates.layouts();
  const auto choose = [&](Formulation::LayoutVariable variable, const Layout& layout, const auto& also) {
    choices[variable.variable] = first_choice(layouts[variable.choices].layouts.size(), [&](std::int32_t choice) {
      return layouts.chosen(variable.choices, choice) == layout && also(choice);
    });
  };
  absl::flat_hash_map<std::tuple<std::int32_t, Strategy, Axes>, std::int32_t> known;
  for (std::int32_t node = 0; node < task.graph.nodes.size(); ++node) {
    const Axes equal = task.load ? assignment.equal_gradients[node] : Axes();
    choices[node] = memoised(known, {candidates.class_of[node], assignment.strategies[node], equal},
                             [&] { return choice_of_node(task, assignment, candidates, node); });
  }
  for (TensorId tensor{}; tensor < formulation.held.size(); ++tensor) {
    const auto& variables = formulation.held[tensor];
    auto layouts_held = assignment.held[tensor];
    const Socket producer = task.uses[tensor].producer;
    if (layouts_held.empty() && !variables.empty() && !task.load && producer.node != kAbsent)
      layouts_held.push_back(produced_layout(task, assignment, producer));
    if (variables.empty() != layouts_held.empty()) return std::nullopt;
    if (variables.size() == 1 && layouts_held.front() != layouts_held.back()) return std::nullopt;
    for (std::size_t i = 0; i < variables.size(); ++i) {
      const std::size_t own = i == 0 ? 0 : layouts_held.size() - 1;
      choose(variables[i], layouts_held[own], [&](std::int32_t choice) {
        return !task.load || !task.load->has_gradient(tensor) ||
               layouts.chosen(candidates.gradients[tensor][i], choice) == assignment.gradients[tensor][own];
      });
    }
  }
  for (const auto& [weight, variable] : formulation.states)
    choose(variable, assignment.states.at(weight), [](std::int32_t) { return true; });
  if (std::ranges::count(choices, kAbsent) > 0) return std::nullopt;
  return choices;
}

}  // namespace shardwright
