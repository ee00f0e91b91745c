// From a recipe's counts of ranks to the meshes that may be searched.
#pragma once

#include "planner/plan.h"
#include "planner/search/recipe_constraints.h"

namespace shardwright {

struct Degrees {
  std::int64_t dp = 1, cp = 1, tp = 1, pp = 1, ep = 1;

  auto operator<=>(const Degrees&) const = default;
};

// All that follow the recipe and the request's choices, and suit the model. Refuses if there are none.
std::vector<Degrees> degrees_for(const BoundGraph& bound, const Request& request, const Recipe& recipe,
                                 std::optional<std::int64_t> devices);

// Of one stage: dp, ep, cp and tp, of which the middle two only if they are above 1. The axis `ep` is the minor part of
// the recipe's dp. If that is not enough for the experts, they are split along `cp` too.
Mesh mesh_of(const Degrees& degrees);
RecipeAxes axes_of(const Degrees& degrees);

// Refuses if the two contradict each other.
Training training_by(const Recipe& recipe, Training training);

}  // namespace shardwright
