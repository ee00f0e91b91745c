// Choosing the layouts of a training step whose options are already chosen.
#pragma once

#include <chrono>

#include "planner/step_search/step_formulation.h"
#include "planner/step_search/trial.h"
#include "solver/solve.h"

namespace shardwright {

class StepSolver {
 public:
  // It refers to both.
  StepSolver(Trials& trials, LayoutTable& layouts, solver::Options options);

  struct Solved {
    Trial trial;
    double lower_bound_seconds = 0;  // For any layouts among the candidates, with these options.
  };

  // With no memory limit: the layouts and the bound. `candidates` have no gradients yet.
  std::pair<std::shared_ptr<const Assignment>, double> fastest_layouts(const Candidates& candidates,
                                                                       const StepOptions& options,
                                                                       const Objective& objective = kDeviceTime);
  Solved fastest(const Candidates& candidates, const StepOptions& options, const Objective& objective = kDeviceTime);

  // The best found that fits, or else the one of the least peak. `near` is any trial with these options; it shows
  // where the peak is. The bound, for plans that fit, is proved only without buckets, and is otherwise 0.
  Solved within_limit(const Candidates& candidates, const Trial& near, const Objective& objective = kDeviceTime);

  // The last resort for a small step: solves with each choice of each variable fixed in turn, as a pin would fix it.
  // The best that fits, or else the one of the least peak, which may be `near`.
  Trial probed(const Candidates& candidates, Trial near);

  // Whether the time that the user gave is up, or the user has ended the search.
  bool is_over() const;

 private:
  solver::Solution solve(const solver::Problem& problem);

  Trials& trials_;
  const Task& task_;
  MovePrices prices_;
  solver::Options options_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool is_ended_ = false;
};

}  // namespace shardwright
