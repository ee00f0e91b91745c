#pragma once

#include "planner/estimate/estimate.h"
#include "planner/search/candidates.h"
#include "solver/solve.h"

namespace shardwright {

struct SearchResult {
  Assignment assignment;
  Program program;
  std::optional<StepProgram> step;
  Estimate estimate;
  double lower_bound_seconds = 0;  // Proved: no plan in the search space that fits is faster.
};

// Lowers and measures.
SearchResult realise(const Task& task, Assignment assignment);

// For inference: the fastest plan found whose true peak is within `memory`. If there is none, the one with the least
// peak.
SearchResult search(const Task& task, const Candidates& candidates, std::int64_t memory,
                    const solver::Options& options);

// False if it is proved that no plan for inference takes less. That is far quicker to find than a plan.
bool may_beat(const Task& task, const Candidates& candidates, double seconds);

// Goes on from what search() has found, among thorough_candidates(). The bound is then theirs. Those plans are often
// odd, so the known one stays unless another is clearly better.
SearchResult search_thoroughly(const Task& task, const Candidates& thorough, SearchResult known, std::int64_t memory,
                               const solver::Options& options);

}  // namespace shardwright
