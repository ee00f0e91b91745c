#include "planner/mesh_planner.h"

#include <cmath>

#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "core/support/text.h"
#include "planner/pipeline/cut.h"
#include "planner/search/obstacles.h"
#include "planner/stages.h"

namespace shardwright {
namespace {

constexpr std::size_t kTensorsNamed = 5, kCausesNamed = 3;

Mesh searchable(Mesh mesh) {
  if (mesh.axes().size() > kMaxSearchedAxes)
    refuse("the mesh {} is above the limit of {} axes for a plan", mesh.text(), kMaxSearchedAxes);
  return mesh;
}

std::string parts_of(const BoundGraph& bound, Footprint memory) {
  std::ranges::stable_sort(memory.live, std::greater{}, &Footprint::Part::bytes);
  std::string parts = fmt::format("{} of weights", bytes_text(memory.weight_bytes));
  if (memory.optimizer_bytes > 0)
    parts += fmt::format(", {} of their gradients and optimiser state", bytes_text(memory.optimizer_bytes));
  std::int64_t rest = 0;
  for (std::size_t i = 0; i < memory.live.size(); ++i) {
    const auto [tensor, bytes] = memory.live[i];
    if (i >= kTensorsNamed) rest += bytes;
    if (i < kTensorsNamed)
      parts += fmt::format(", {} for {}", bytes_text(bytes),
                           tensor == kAbsent ? "a working copy" : in_quotes(bound.name_of(tensor)));
  }
  if (rest > 0)
    parts += fmt::format(", and {} for {} smaller tensors", bytes_text(rest), memory.live.size() - kTensorsNamed);
  return parts;
}

// A sentence for each of the few causes that keep the most bytes whole.
std::string obstacles_text(const Plan& plan) {
  const Task& task = plan.whole.task;
  std::vector<WholeTensors> groups = Obstacles(task, plan.request.pins).whole_weights_and_inputs(plan.whole.assignment);
  const std::int64_t least = plan.estimate().memory.peak_bytes / 100;
  std::erase_if(groups, [&](const WholeTensors& each) { return !each.obstacle || each.bytes < least; });
  std::string text;
  for (const WholeTensors& each : std::span(groups).first(std::min(groups.size(), kCausesNamed)))
    text += ". " + whole_text(task.graph, each);
  return text;
}

}  // namespace

MeshPlanner::MeshPlanner(const BoundGraph& bound, const Mesh& mesh, const Request& request)
    : request_(request), task_(make_task(bound, searchable(mesh), request)) {
  task_.log.debug("{} nodes make {} distinct calls", task_.graph.nodes.size(), task_.graph.bindings.size());
  candidates_ = find_candidates(task_, search_space_of(task_, request));
  task_.log.debug("they fall into {} classes", candidates_.classes.size());
}

MeshPlanner::MeshPlanner(const BoundGraph& bound, const Degrees& degrees, const Request& request)
    : request_(request), task_(make_task(bound, mesh_of(degrees), request, {}, static_cast<std::int32_t>(degrees.pp))) {
  if (degrees.pp > 1) blocks_ = find_blocks(task_);
  SearchSpace space = search_space_of(task_, request);
  space.stripes = degrees.cp;
  if (task_.machine.mesh().axes().size() > 2) {
    space.any_order = space.overflows_anywhere = false;
    space.unevenness = std::min(space.unevenness, task_.pins.empty() ? Unevenness::single : Unevenness::any);
  }
  candidates_ = find_candidates(task_, space);
}

StepSearch MeshPlanner::step_search(const Candidates& candidates) const {
  return {task_, candidates, request_.memory_limit(), request_.solver, request_.choices, blocks_ ? &*blocks_ : nullptr};
}

Plan MeshPlanner::plan_from(const StepFound& found) const {
  Assignment assignment = *found.trial.layouts;
  assignment.step = found.trial.options;
  Plan plan = plan_of(task_, realise(task_, std::move(assignment)), request_);
  if (blocks_) {
    const std::int32_t stages = task_.pipelining.ranks * found.trial.options.virtual_stages;
    add_pipeline(plan, blocks_->is_anchored, cut_stages(task_, blocks_->blocks, stages));
  }
  plan.lower_bound_seconds = std::min(found.lower_bound_seconds, plan.estimate().seconds());
  plan.recipe = found.recipe;
  return plan;
}

// The layouts are searched for the whole graph, within the memory of all the stages' devices. A stage may have more
// than its share, so that limit is lowered until each fits.
Plan MeshPlanner::inference_plan(const Candidates& candidates, std::int32_t virtual_stages) const {
  const std::int64_t limit = request_.memory_limit();
  if (!blocks_) return plan_of(task_, search(task_, candidates, limit, request_.solver), request_);
  const std::int32_t ranks = task_.pipelining.ranks;
  std::optional<Plan> best;
  for (const double share : {1.0, 0.8, 0.5}) {
    const double all = std::min(share * ranks * static_cast<double>(limit), 1e18);
    SearchResult found = search(task_, candidates, static_cast<std::int64_t>(all), request_.solver);
    found.assignment.step.virtual_stages = virtual_stages;
    if (best) found.lower_bound_seconds = best->lower_bound_seconds;
    Plan plan = plan_of(task_, std::move(found), request_);
    for (const Balance balance : {Balance::time, Balance::weights}) {
      add_pipeline(plan, blocks_->is_anchored, cut_stages(task_, blocks_->blocks, ranks * virtual_stages, balance));
      if (fits(plan)) return plan;
      if (!best || is_better(plan, *best)) best = plan;
    }
    if (plan.whole.estimate.memory.peak_bytes > static_cast<std::int64_t>(all)) break;
  }
  return std::move(*best);
}

std::optional<Plan> MeshPlanner::best_plan(const std::vector<RecipeAxes>& ways, double to_beat) {
  const std::optional<Candidates> thorough =
      blocks_ ? std::nullopt : thorough_candidates(task_, search_space_of(task_, request_));
  if (!task_.load) {
    const bool is_dear = task_.machine.mesh().devices() * task_.pipelining.ranks > kMostDevicesAlwaysPlanned;
    if (is_dear && std::isfinite(to_beat) && !may_beat(task_, candidates_, to_beat)) return std::nullopt;
    if (!thorough) return inference_plan(candidates_);
    const std::int64_t limit = request_.memory_limit();
    SearchResult known = search(task_, candidates_, limit, request_.solver);
    return plan_of(task_, search_thoroughly(task_, *thorough, std::move(known), limit, request_.solver), request_);
  }
  StepSearch steps = step_search(candidates_);
  // Pins may be what a recipe rules out, and the plan would then bear a recipe's name that it does not follow.
  const bool has_recipes = !task_.load->is_mirrored() && task_.pins.empty();
  const StepFound recipe = has_recipes ? steps.best_recipe(ways, {}) : StepFound();
  StepFound found = steps.best_plan(recipe, to_beat);
  if (thorough) {
    // These are for the bound, which need not rise above the one known. Their plan is a last resort.
    const bool has_plan = steps.trials().fits(found.trial);
    const StepFound other = step_search(*thorough).best_plan({}, has_plan ? found.lower_bound_seconds : to_beat);
    if (!has_plan && steps.trials().is_better(other.trial, found.trial)) found = other;
    found.lower_bound_seconds = std::min(found.lower_bound_seconds, other.lower_bound_seconds);
  }
  if (!steps.trials().fits(found.trial) && found.lower_bound_seconds >= to_beat) return std::nullopt;
  Plan plan = plan_from(found);
  if (steps.trials().fits(recipe.trial))
    plan.best_recipe = {recipe.recipe, recipe.trial.seconds(), recipe.trial.peak.bytes};
  return plan;
}

std::optional<Baseline> MeshPlanner::likely_recipe(const RecipeAxes& axes, const Recipe& recipe) {
  if (!task_.load) return baseline_of(inference_recipe(axes, recipe));
  const auto [trial, bound, found] = step_search(candidates_).likely_recipe(axes, recipe);
  return found ? std::optional(Baseline{found, trial.seconds(), trial.peak.bytes}) : std::nullopt;
}

std::optional<Plan> MeshPlanner::beyond_recipe(const Plan& recipe) {
  const StepFound found = step_search(candidates_).beyond_recipe(recipe.whole.assignment, *recipe.recipe);
  return found.recipe ? std::nullopt : std::optional(plan_from(found));
}

std::optional<Plan> MeshPlanner::best_recipe(const RecipeAxes& axes, const Recipe& recipe) {
  if (!task_.load) return inference_recipe(axes, recipe);
  const StepFound found = step_search(candidates_).best_recipe({axes}, recipe);
  return found.recipe ? std::optional(plan_from(found)) : std::nullopt;
}

Plan MeshPlanner::inference_recipe(const RecipeAxes& axes, const Recipe& recipe) const {
  const RecipeConstraints constraints(task_);
  const auto virtual_stages = static_cast<std::int32_t>(recipe.virtual_stages.value_or(1));
  std::optional<Plan> best;
  double bound = std::numeric_limits<double>::infinity();
  for (const bool sequence_parallel : {false, true}) {
    const bool is_possible = !sequence_parallel || may_split_sequence(task_, axes);
    if (recipe.sequence_parallel ? sequence_parallel != *recipe.sequence_parallel : !is_possible) continue;
    const Candidates own = constraints.narrowed(candidates_, axes, 0, sequence_parallel);
    Plan plan = inference_plan(own, virtual_stages);
    plan.recipe = counts_of(task_, axes);
    plan.recipe->sequence_parallel = sequence_parallel;
    if (virtual_stages > 1) plan.recipe->virtual_stages = virtual_stages;
    bound = std::min(bound, plan.lower_bound_seconds);
    if (!best || is_better(plan, *best)) best = std::move(plan);
  }
  best->lower_bound_seconds = bound;
  return std::move(*best);
}

std::optional<Baseline> MeshPlanner::one_device() const {
  if (!task_.load || task_.load->is_mirrored()) return std::nullopt;
  Task alone = task_;
  alone.machine = Machine(Mesh({{"dp", 1}}), request_.cluster);
  alone.pins.clear();
  alone.pipelining = {};
  const Trial trial = best_on_one_device(alone, held_counts(candidates_.held), request_.memory_limit());
  return Baseline{std::nullopt, trial.seconds(), trial.peak.bytes};
}

Plan plan_of(Task task, SearchResult found, Request request) {
  // The callbacks need not outlive the search.
  request.solver = {};
  request.log = task.log = {};
  return {std::move(request),
          {std::move(task), std::move(found.assignment), std::move(found.program), std::move(found.step),
           std::move(found.estimate)},
          found.lower_bound_seconds};
}

void require_fit(const Plan& plan) {
  if (fits(plan)) return;
  const Footprint& memory = plan.estimate().memory;
  throw Refusal(
      fmt::format("no plan was found that fits in {} of memory a device. The least peak found is {} ({} bytes): {}{}",
                  bytes_text(plan.request.memory_limit()), bytes_text(memory.peak_bytes), memory.peak_bytes,
                  parts_of(plan.whole.task.graph, memory), obstacles_text(plan)),
      "out_of_memory");
}

bool is_better(const Plan& plan, const Plan& other) {
  const Estimate &own = plan.estimate(), &theirs = other.estimate();
  return fits(plan) && fits(other) ? own.seconds() < theirs.seconds()
                                   : own.memory.peak_bytes < theirs.memory.peak_bytes;
}

}  // namespace shardwright
