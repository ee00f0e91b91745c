// The best recipe over all counts of ranks.
//
// There can be hundreds of ways to make a count of devices from dp, cp, tp, pp and ep. So the search walks from one to
// a better neighbour, which trades ranks between two of the five, until none is better. It judges each by a quick
// trial with the likeliest other keys, and only the best few are then searched in full.
#pragma once

#include "planner/contest.h"
#include "planner/recipe_meshes.h"

namespace shardwright {

// Enters the best recipes among `all`, which is from degrees_for(). Returns the degrees of the best, if any fits.
std::optional<Degrees> enter_recipes(Contest& contest, const BoundGraph& bound, Request request, const Recipe& recipe,
                                     const std::vector<Degrees>& all);

}  // namespace shardwright
