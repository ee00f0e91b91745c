// The search for a training step on one mesh. It alternates between the layouts, which the solver chooses for given
// options, and the options, which are tuned for given layouts. The best recipe is its first guess.
#pragma once

#include "planner/search/recipe_constraints.h"
#include "planner/step_search/step_solver.h"
#include "planner/step_search/tuning.h"

namespace shardwright {

struct StepFound {
  Trial trial;  // If nothing fits, that of the least peak.
  double lower_bound_seconds = 0;
  std::optional<Recipe> recipe;  // If it is one.
};

class StepSearch {
 public:
  // It refers to the task, the candidates and the blocks, which are given for a pipeline.
  StepSearch(const Task& task, const Candidates& candidates, std::int64_t limit, const solver::Options& options,
             const RecipeChoices& choices, const Blocks* blocks);

  // The best that follows the keys of `recipe` on any of those axes. Nothing is tried on axes that the batch or the
  // sequence does not suit.
  StepFound best_recipe(const std::vector<RecipeAxes>& ways, const Recipe& recipe);

  // With only the likeliest values of `zero` and `sequence_parallel`.
  StepFound likely_recipe(const RecipeAxes& axes, Recipe recipe);

  // Not for a pipeline. `guess` is from best_recipe(), or empty. It ends once its bound reaches `to_beat`.
  StepFound best_plan(const StepFound& guess, double to_beat);

  // A short search around a recipe's plan, which is all that a pipeline or a mesh of many axes gets.
  StepFound beyond_recipe(const Assignment& assignment, const Recipe& recipe);

  const Trials& trials() const { return trials_; }

 private:
  void try_recipes(const RecipeConstraints& constraints, const RecipeAxes& axes, const Recipe& recipe, StepFound& best);
  std::vector<std::int64_t> zero_levels(const RecipeAxes& axes, const Recipe& recipe) const;
  Trial tuned(const std::shared_ptr<const Assignment>& layouts, const Freedom& freedom, const Trial& rival);
  std::vector<Objective> other_objectives(const Trial& trial) const;
  void fit_to_memory(const Trial& fastest, Objective objective, StepFound& best);
  void try_leanest(const Trial& fastest, const Objective& objective, StepFound& best);
  bool is_solved(const StepOptions& options, const Objective& objective) const;
  // Each offers what it finds: other layouts for the trial's options, or other options for its layouts.
  void solve_near(Trial near, const Objective& objective, StepFound& best);
  void retune(const Trial& trial, StepFound& best);
  void offer(const Trial& trial, StepFound& best) const;

  const Task& task_;
  const Candidates& candidates_;
  Freedom freedom_;
  Trials trials_;
  StepSolver solver_;
  std::vector<std::pair<StepOptions, Objective>> solved_;  // Within the limit.
};

// With nothing split, on a task of one device.
Trial best_on_one_device(const Task& task, const HeldCounts& held, std::int64_t limit);

}  // namespace shardwright
