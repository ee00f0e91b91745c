// The searches on one mesh, which share its task and its candidates.
#pragma once

#include "planner/plan.h"
#include "planner/recipe_meshes.h"
#include "planner/search/search.h"
#include "planner/step_search/step_search.h"

namespace shardwright {

// Up to here a plan for inference is quick enough to make for each mesh, if only to list it.
inline constexpr std::int32_t kMostDevicesAlwaysPlanned = 64;

// The plans that it gives need not fit: where none does, they have the least peak found.
class MeshPlanner {
 public:
  // Each refers to `bound` and `request`. The second leaves out what no recipe with those counts would take.
  MeshPlanner(const BoundGraph& bound, const Mesh& mesh, const Request& request);
  MeshPlanner(const BoundGraph& bound, const Degrees& degrees, const Request& request);
  MeshPlanner(const MeshPlanner&) = delete;  // Its members refer to each other.
  MeshPlanner& operator=(const MeshPlanner&) = delete;

  // A planned backward pass starts from the best recipe on any of `ways`, which the plan has as its baseline. None if
  // it is proved that no plan takes less than `to_beat`, before one that fits is found.
  std::optional<Plan> best_plan(const std::vector<RecipeAxes>& ways,
                                double to_beat = std::numeric_limits<double>::infinity());
  // None if the batch does not suit the axes.
  std::optional<Plan> best_recipe(const RecipeAxes& axes, const Recipe& recipe);
  // The same, but quickly: of the keys that change the layouts, only the likeliest values are tried.
  std::optional<Baseline> likely_recipe(const RecipeAxes& axes, const Recipe& recipe);
  // What options and layouts that a recipe has no words for gain on one. None if they gain nothing.
  std::optional<Plan> beyond_recipe(const Plan& recipe);

  // Only for a planned backward pass.
  std::optional<Baseline> one_device() const;

 private:
  StepSearch step_search(const Candidates& candidates) const;
  Plan plan_from(const StepFound& found) const;
  Plan inference_plan(const Candidates& candidates, std::int32_t virtual_stages = 1) const;
  Plan inference_recipe(const RecipeAxes& axes, const Recipe& recipe) const;

  const Request& request_;
  Task task_;
  std::optional<Blocks> blocks_;  // With a pipeline.
  Candidates candidates_;
};

Plan plan_of(Task task, SearchResult found, Request request);

inline bool fits(const Plan& plan) { return plan.estimate().memory.peak_bytes <= plan.request.memory_limit(); }

// Refuses, as "out_of_memory", and says what takes the memory.
void require_fit(const Plan& plan);

// Whether the first fits and is the faster, or if one does not fit, has the lower peak.
bool is_better(const Plan& plan, const Plan& other);

}  // namespace shardwright
