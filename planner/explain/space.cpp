#include "planner/explain/space.h"

#include "planner/search/search.h"
#include "planner/search/sketches.h"
#include "planner/step/outline.h"
#include "planner/step_search/gradient_choices.h"
#include "planner/step_search/step_formulation.h"
#include "planner/step_search/step_usages.h"

namespace shardwright {
namespace {

// On a wide mesh, the alternatives to a plan are sought among its own strategies and those of two axes.
Candidates loose_candidates(const Stage& stage, const SearchSpace& space) {
  Candidates candidates = find_candidates(stage.task, space, Pinning::loose);
  if (!is_wide(stage.task, candidates)) return candidates;
  Shortlist list(candidates);
  list.add_two_axis_strategies(candidates, stage.task.machine.mesh());
  list.add(candidates, stage.assignment);
  return list.select(stage.task, std::move(candidates));
}

Formulation formulate_training(const Task& task, const Candidates& candidates, const StepOptions& options) {
  MovePrices prices(task, candidates.layouts());
  const StepProgram outline = outline_step(task, held_counts(candidates.held), options);
  Formulation formulation = formulate_step(task, candidates, outline, prices, kDeviceTime);
  StepUsages(task, candidates, outline, formulation).count_everywhere(formulation.problem);
  return formulation;
}

}  // namespace

PlanSpace::PlanSpace(const Plan& plan) : task_(plan.whole.task), options_(plan.whole.assignment.step) {
  const SearchSpace space = search_space_of(task_, plan.request);
  locate(plan.whole.assignment, loose_candidates(plan.whole, space));
  if (auto thorough = chosen_ ? std::nullopt : thorough_candidates(task_, space, Pinning::loose))
    locate(plan.whole.assignment, *thorough);
  for (const auto& [tensor, pin] : pins_by_tensor(plan.request.pins, task_.graph))
    pins_[formulation_.held[tensor][0].variable] = pin;
  for (const MoveEdge& edge : formulation_.move_edges) move_edges_[edge.site].push_back(edge);
  for (std::int32_t node = 0; node < task_.graph.nodes.size(); ++node) {
    const CommunicationSite steps{CommunicationSite::Kind::steps, node};
    move_edges_[steps].push_back({steps, {node, kAbsent}, {node, kAbsent}});
  }
}

void PlanSpace::locate(const Assignment& assignment, const Candidates& candidates) {
  candidates_ =
      task_.load ? with_gradients(task_, for_microbatches(task_, candidates, options_.microbatches)) : candidates;
  formulation_ = task_.load ? formulate_training(task_, candidates_, options_)
                            : formulate(task_, candidates_, Counted::all_but_copies);
  chosen_ = choices_of(task_, assignment, candidates_, formulation_);
}

const Pin* PlanSpace::pin_of(solver::VariableId variable) const {
  const auto found = pins_.find(variable);
  return found == pins_.end() ? nullptr : found->second;
}

std::vector<solver::VariableId> PlanSpace::variables_of(CommunicationSite site) const {
  std::vector<solver::VariableId> variables;
  for (const MoveEdge& edge : move_edges_.at(site))
    variables.insert(variables.end(), {edge.from.variable, edge.to.variable});
  return variables;
}

double PlanSpace::move_bytes(TensorId tensor, const Layout& from, const Layout& to) {
  const TensorType& type = task_.graph.types[tensor];
  const auto [entry, is_new] = move_bytes_.try_emplace({type, from, to});
  return is_new ? entry->second = move_cost(type, from, to, task_.machine).bytes : entry->second;
}

double PlanSpace::bytes(const MoveEdge& edge, std::int32_t first, std::int32_t second) {
  const auto [kind, id] = edge.site;
  if (kind == CommunicationSite::Kind::steps) return candidates_.of(id).costs[first]->total(task_.machine).bytes;
  const LayoutTable& layouts = candidates_.layouts();
  return move_bytes(edge.site.tensor(), layouts.chosen(edge.from.choices, first),
                    layouts.chosen(edge.to.choices, second));
}

double PlanSpace::bytes(CommunicationSite site, const Choices& choices) {
  double total = 0;
  for (const MoveEdge& edge : move_edges_.at(site))
    total += bytes(edge, choices[edge.from.variable], choices[edge.to.variable]);
  return total;
}

std::vector<solver::Ban> PlanSpace::bans(CommunicationSite site) {
  std::vector<solver::Ban> bans;
  for (const MoveEdge& edge : move_edges_.at(site)) {
    bans.push_back({edge.from.variable, edge.to.variable,
                    [this, edge](std::int32_t a, std::int32_t b) { return bytes(edge, a, b) > 0; }});
  }
  return bans;
}

std::vector<CommunicationSite> PlanSpace::changed(const Choices& before, const Choices& after) const {
  const auto differs = [&](const MoveEdge& edge) {
    return before[edge.from.variable] != after[edge.from.variable] ||
           before[edge.to.variable] != after[edge.to.variable];
  };
  std::vector<CommunicationSite> sites;
  for (const auto& [site, move_edges] : move_edges_) {
    if (std::ranges::any_of(move_edges, differs)) sites.push_back(site);
  }
  return sites;
}

Formulation::LayoutVariable PlanSpace::naming(TensorId tensor) const {
  if (!formulation_.held[tensor].empty()) return formulation_.held[tensor][0];
  const Socket producer = task_.uses[tensor].producer;
  return {producer.node, candidates_.produced(producer)};
}

Estimate PlanSpace::estimate(const Choices& choices) const {
  Assignment assignment = formulation_.assignment(candidates_, choices);
  assignment.step = options_;
  return realise(task_, std::move(assignment)).estimate;
}

}  // namespace shardwright
