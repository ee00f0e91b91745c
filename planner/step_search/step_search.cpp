#include "planner/step_search/step_search.h"

#include "planner/step_search/pipeline_tuning.h"

namespace shardwright {
namespace {

// A part of the step that is smaller than this is not worth another solve.
constexpr double kLeastShare = 0.01;

// A recipe's layouts are chosen for these, the fastest options, so that it has the same ones whether it is found or
// given.
constexpr StepOptions kRecipeOptions{.microbatches = 1, .recompute = Recompute::none, .buckets = true};

// Buckets save time and take memory, which the solver does not count. So where memory is short, options are tried
// without them too.
StepOptions without_buckets(StepOptions options) {
  options.buckets = false;
  return options;
}

Freedom freedom_of(const Training& training, const RecipeChoices& choices = {}) {
  const bool is_planned = training.backward == Backward::planned;
  return {training.microbatches, training.recompute, is_planned, is_planned && !training.recompute, choices};
}

bool is_near_bound(const Trial& trial, const StepFound& found) {
  return found.lower_bound_seconds > (1 - kLeastShare / 4) * trial.seconds();
}

// The values of a key to try: the one that was given, or else those of these that are allowed.
template <typename Value>
std::vector<Value> values_of(std::optional<Value> Recipe::* key, const Recipe& given, const RecipeChoices& choices,
                             const std::vector<Value>& all) {
  if (given.*key) return {*(given.*key)};
  std::vector<Value> allowed;
  for (const Value value : all) {
    Recipe only;
    only.*key = value;
    if (all.size() == 1 || choices.admit(only)) allowed.push_back(value);
  }
  return allowed;
}

// What a rank holds of the weights and their state at the least.
double least_resident_bytes(const Task& task, const RecipeAxes& axes, std::int64_t zero) {
  const Workload& load = *task.load;
  const auto sharded_from = [&](std::int64_t level) {
    return zero >= level ? 1.0 / group_size(axes.data()) : 1.0 / group_size(axes.ep);
  };
  double bytes = 0;
  for (TensorId id{}; id < load.tensors.size(); ++id) {
    if (!load.tensors[id].trained || task.pins.contains(id)) continue;
    const auto& [dtype, shape, varying] = task.graph.types[id];
    bytes += static_cast<double>(elements(shape)) *
             (bits_of(dtype) / 8.0 * sharded_from(3) + bits_of(load.accumulator_dtype(dtype)) / 8.0 * sharded_from(2) +
              load.state_bytes(dtype) * sharded_from(1));
  }
  return bytes / group_size(axes.tp) / task.pipelining.ranks;
}

Recipe whole_recipe(const Task& task, const RecipeAxes& axes, std::int64_t zero, bool sequence_parallel,
                    const StepOptions& options) {
  const Execution& execution = task.load->training.execution;
  Recipe recipe = counts_of(task, axes);
  recipe.zero = zero;
  recipe.microbatch = std::max<std::int64_t>(batch_of(task.graph) / *recipe.dp / options.microbatches, 1);
  recipe.recompute = options.recompute;
  recipe.schedule = options.schedule;
  recipe.virtual_stages = options.virtual_stages;
  recipe.sequence_parallel = sequence_parallel;
  recipe.overlap_dp = execution.overlap_dp;
  recipe.overlap_tp = execution.overlap_tp;
  recipe.fused = execution.fused;
  return recipe;
}

}  // namespace

StepSearch::StepSearch(const Task& task, const Candidates& candidates, std::int64_t limit,
                       const solver::Options& options, const RecipeChoices& choices, const Blocks* blocks)
    : task_(task),
      candidates_(candidates),
      freedom_(freedom_of(task.load->training, choices)),
      trials_(task, held_counts(candidates.held), limit, blocks),
      solver_(trials_, candidates.layouts(), options) {}

StepFound StepSearch::best_recipe(const std::vector<RecipeAxes>& ways, const Recipe& recipe) {
  const RecipeConstraints constraints(task_);
  StepFound best{.lower_bound_seconds = std::numeric_limits<double>::infinity()};
  for (const RecipeAxes& axes : ways) {
    // `tp` over every axis crosses the slowest links in each layer, and is a last resort.
    if (axes.dp.empty() && axes.tp.size() > 1 && !task_.machine.is_uniform() && trials_.fits(best.trial)) break;
    try_recipes(constraints, axes, recipe, best);
  }
  if (!best.recipe) return {};

  // The winner's options may favour other layouts than kRecipeOptions did.
  const Recipe& found = *best.recipe;
  const auto axes = std::ranges::find(ways, *found.dp, [](const RecipeAxes& each) { return group_size(each.dp); });
  if (best.trial.options != kRecipeOptions) {
    const auto [trial, bound] = solver_.fastest(
        constraints.narrowed(candidates_, *axes, *found.zero, *found.sequence_parallel), best.trial.options);
    trials_.keep_better(best.trial, trial);
    const Training& training = task_.load->training;
    const bool is_only = ways.size() == 1 && (recipe.zero || axes->data().empty()) &&
                         (recipe.sequence_parallel || found.tp == 1) && (recipe.microbatch || training.microbatches) &&
                         training.recompute;
    if (is_only) best.lower_bound_seconds = bound;
  }
  return best;
}

// The leanest come first, so that there is a trial to report even if none fits.
std::vector<std::int64_t> StepSearch::zero_levels(const RecipeAxes& axes, const Recipe& recipe) const {
  using Levels = std::vector<std::int64_t>;
  return values_of(&Recipe::zero, recipe, freedom_.choices, axes.data().empty() ? Levels{0} : Levels{3, 2, 1, 0});
}

StepFound StepSearch::likely_recipe(const RecipeAxes& axes, Recipe recipe) {
  constexpr double kMostResident = 0.6;  // Of the memory. The rest is for activations.
  const RecipeConstraints constraints(task_);
  if (!recipe.sequence_parallel && may_split_sequence(task_, axes) &&
      freedom_.choices.admit({.sequence_parallel = true}))
    recipe.sequence_parallel = true;
  // The least sharding that leaves room, since more repeats its collectives for each microbatch. Sharding the
  // optimiser's state costs no bytes. Without stages there may be only one microbatch, and then more is free too.
  std::vector<std::int64_t> levels = zero_levels(axes, recipe);
  const auto is_lean = [&](std::int64_t zero) {
    return zero > 0 && least_resident_bytes(task_, axes, zero) <= kMostResident * static_cast<double>(trials_.limit());
  };
  while (levels.size() > 1 && !is_lean(levels.back())) levels.pop_back();
  StepFound best{.lower_bound_seconds = std::numeric_limits<double>::infinity()};
  for (const std::int64_t zero : levels) {
    recipe.zero = zero;
    if (zero == levels.back() || (zero == levels.front() && task_.pipelining.ranks == 1))
      try_recipes(constraints, axes, recipe, best);
  }
  return best;
}

Trial StepSearch::tuned(const std::shared_ptr<const Assignment>& layouts, const Freedom& freedom, const Trial& rival) {
  return (task_.pipelining.ranks > 1 ? tune_pipeline : tune)(trials_, layouts, freedom, rival);
}

void StepSearch::try_recipes(const RecipeConstraints& constraints, const RecipeAxes& axes, const Recipe& recipe,
                             StepFound& best) {
  const std::int64_t dp = group_size(axes.dp), batch = std::max<std::int64_t>(batch_of(task_.graph), 1);
  Freedom freedom = freedom_;
  freedom.is_beyond_recipes = false;
  freedom.schedule = recipe.schedule;
  freedom.virtual_stages = recipe.virtual_stages;
  if (batch % (dp * recipe.microbatch.value_or(1)) != 0) return;
  if (recipe.microbatch) freedom.microbatches = batch / dp / *recipe.microbatch;
  if (batch / dp % freedom.microbatches.value_or(1) != 0) return;
  const std::vector<bool> ways =
      values_of(&Recipe::sequence_parallel, recipe, freedom_.choices,
                may_split_sequence(task_, axes) ? std::vector{true, false} : std::vector{false});
  for (const std::int64_t zero : zero_levels(axes, recipe)) {
    for (const bool sequence_parallel : ways) {
      if (best.recipe &&
          (solver_.is_over() || least_resident_bytes(task_, axes, zero) > static_cast<double>(trials_.limit()))) {
        if (solver_.is_over()) best.lower_bound_seconds = 0;
        continue;
      }
      task_.log.debug("the recipe {},zero={},sequence_parallel={:d}", to_text(counts_of(task_, axes)), zero,
                      sequence_parallel);
      const Candidates own = constraints.narrowed(candidates_, axes, zero, sequence_parallel);
      auto [layouts, bound] = solver_.fastest_layouts(own, kRecipeOptions);
      best.lower_bound_seconds = std::min(best.lower_bound_seconds, bound);
      if (trials_.fits(best.trial) && bound >= best.trial.seconds()) continue;
      if (!trials_.couples_rows() && trials_.rows_per_rank(*layouts) % freedom.microbatches.value_or(1) != 0)
        layouts = solver_.fastest_layouts(own, freedom.fastest()).first;
      const Trial trial = tuned(layouts, freedom, best.trial);
      if (!trials_.is_better(trial, best.trial)) continue;
      best.trial = trial;
      best.recipe = whole_recipe(task_, axes, zero, sequence_parallel, trial.options);
    }
  }
}

void StepSearch::offer(const Trial& trial, StepFound& best) const {
  // A recipe is easier to read and to run, so it gives way only to a real gain.
  constexpr double kLeastGain = 1e-6;
  if (best.recipe && trials_.fits(best.trial) && trial.seconds() > (1 - kLeastGain) * best.trial.seconds()) return;
  if (!trials_.is_better(trial, best.trial)) return;
  best.trial = trial;
  best.recipe.reset();
}

StepFound StepSearch::best_plan(const StepFound& guess, double to_beat) {
  StepFound best = guess;
  auto [fastest, bound] = solver_.fastest(candidates_, freedom_.fastest());
  best.lower_bound_seconds = bound;
  offer(fastest, best);
  Objective suited = kDeviceTime;
  for (const Objective& objective : other_objectives(fastest)) {
    if (solver_.is_over() || is_near_bound(fastest, best) || best.lower_bound_seconds >= to_beat) break;
    const auto [trial, other_bound] = solver_.fastest(candidates_, freedom_.fastest(), objective);
    best.lower_bound_seconds = std::max(best.lower_bound_seconds, other_bound);
    offer(trial, best);
    if (trial.seconds() < fastest.seconds()) std::tie(fastest, suited) = std::tie(trial, objective);
  }
  if (!trials_.fits(fastest) && best.lower_bound_seconds < to_beat) fit_to_memory(fastest, suited, best);
  best.lower_bound_seconds = std::min(best.lower_bound_seconds, best.trial.seconds());
  return best;
}

StepFound StepSearch::beyond_recipe(const Assignment& assignment, const Recipe& recipe) {
  StepFound best{trials_.run(std::make_shared<const Assignment>(assignment), assignment.step), 0, recipe};
  retune(best.trial, best);
  if (task_.pipelining.ranks == 1 || task_.machine.mesh().axes().size() > 2) return best;
  const Trial free = solver_.fastest(candidates_, assignment.step).trial;
  offer(free, best);
  retune(free, best);
  return best;
}

// The first objective takes it that all that can hide does, and that the host keeps up. These are for where the
// simulator shows otherwise.
std::vector<Objective> StepSearch::other_objectives(const Trial& trial) const {
  std::vector<Objective> objectives;
  if (trial.timing.awaited > kLeastShare * trial.seconds() && task_.load->training.execution.overlap_dp)
    objectives = {{.device = 0.5, .link = 0.5}, {.device = 1, .hides_nothing = true}};
  if (trial.timing.launch > 5 * kLeastShare * trial.seconds()) objectives.push_back({.device = 0.02, .host = 0.98});
  return objectives;
}

void StepSearch::fit_to_memory(const Trial& fastest, Objective objective, StepFound& best) {
  constexpr int kMostAlternations = 2;
  const auto is_done = [&] {
    return trials_.fits(best.trial) && (solver_.is_over() || is_near_bound(best.trial, best));
  };
  if (best.recipe && freedom_.is_beyond_recipes) retune(best.trial, best);
  retune(fastest, best);
  if (is_done()) return;
  solve_near(trials_.fits(best.trial) ? best.trial : fastest, objective, best);
  const bool is_tight = best.trial.options.microbatches > 1 && !best.trial.options.buckets;
  if (!trials_.fits(best.trial) || (is_tight && !is_done())) try_leanest(fastest, objective, best);
  if (!trials_.fits(best.trial)) offer(solver_.probed(candidates_, best.trial), best);
  for (int round = 0; round < kMostAlternations && trials_.fits(best.trial) && !is_done(); ++round) {
    // More microbatches repeat the gathers, which may then no longer hide.
    const std::vector<Objective> others = other_objectives(best.trial);
    if (objective == kDeviceTime && !others.empty() && best.trial.options.microbatches > 1) objective = others[0];
    solve_near(best.trial, objective, best);
  }
}

// The last resorts: the leanest options, first for the rows that the fastest layouts leave a rank and then for one row
// at a time. Recomputing can itself take memory, where weights outweigh activations, so they are also tried without it.
void StepSearch::try_leanest(const Trial& fastest, const Objective& objective, StepFound& best) {
  for (const std::int64_t rows :
       {trials_.rows_per_rank(*fastest.layouts), std::max<std::int64_t>(batch_of(task_.graph), 1)}) {
    const StepOptions leanest = leanest_options(trials_, freedom_, rows);
    StepOptions plain = without_buckets(leanest);
    plain.recompute = freedom_.fastest().recompute;
    for (const StepOptions& options : {leanest, without_buckets(leanest), plain}) {
      // Layouts that suit recomputing may be slow without it, so the last are tried even if the first fit.
      if (is_solved(options, objective) || (trials_.fits(best.trial) && options != plain)) continue;
      solve_near(solver_.fastest(candidates_, options, objective).trial, objective, best);
    }
    if (trials_.fits(best.trial)) return;
  }
}

bool StepSearch::is_solved(const StepOptions& options, const Objective& objective) const {
  return std::ranges::count(solved_, std::pair(options, objective)) > 0;
}

void StepSearch::solve_near(Trial near, const Objective& objective, StepFound& best) {
  while (!is_solved(near.options, objective)) {
    solved_.emplace_back(near.options, objective);
    const auto [trial, bound] = solver_.within_limit(candidates_, near, objective);
    // The bound is for these options, and so for the step only if it may have no others.
    if (freedom_.is_fixed() && !freedom_.buckets) best.lower_bound_seconds = std::max(best.lower_bound_seconds, bound);
    offer(trial, best);
    retune(trial, best);
    if (trials_.fits(trial) || !near.options.buckets) return;
    near = trials_.run(near.layouts, without_buckets(near.options));
  }
}

void StepSearch::retune(const Trial& trial, StepFound& best) {
  Freedom freedom = freedom_;
  freedom.buckets = trial.options.buckets;
  if (!freedom.is_fixed()) offer(tuned(trial.layouts, freedom, best.trial), best);
}

Trial best_on_one_device(const Task& task, const HeldCounts& held, std::int64_t limit) {
  Assignment whole{std::vector<Strategy>(task.graph.nodes.size())};
  for (TensorId id{}; id < held.size(); ++id) {
    whole.held.emplace_back(held[id]);
    if (task.load->tensors[id].trained) whole.states[id] = {};
  }
  complete_gradients(task, whole);
  Trials trials(task, held, limit);
  const auto layouts = std::make_shared<const Assignment>(std::move(whole));
  const Freedom freedom = freedom_of(task.load->training);
  // Most models that are split do not fit, and one trial shows it.
  const Trial leanest = trials.run(layouts, leanest_options(trials, freedom, trials.rows_per_rank(*layouts)));
  Trial best = trials.fits(leanest) ? tune(trials, layouts, freedom) : leanest;
  trials.keep_better(best, leanest);
  return best;
}

}  // namespace shardwright
