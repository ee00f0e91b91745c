// A search under the true peak, for small problems: dynamic programming along the program.
//
// The variables are decided in the order in which the program needs them. Of two partial plans that leave the same
// choices for the rest to meet, one goes if the other is no slower and no larger. Where that leaves too many, a beam
// keeps the most promising and the leanest, and is widened until it cuts nothing or a fixed amount of work is spent.
#pragma once

#include <optional>
#include <vector>

#include "planner/search/choices.h"
#include "planner/search/search.h"

namespace shardwright {

struct SweepGoal {
  std::int64_t memory;
  double to_beat;  // In seconds, as is the next. Infinite if no plan is known to fit.
  double enough;   // A plan this fast ends the search.
};

// The fastest plan found that fits and beats the goal's. `allowed` has, by variable, the choices to try. The graph has
// no bodies.
std::optional<SearchResult> sweep(const Task& task, const Candidates& candidates, const Formulation& formulation,
                                  const std::vector<Choices>& allowed, const SweepGoal& goal);

}  // namespace shardwright
