#include "planner/step_search/step_solver.h"

#include <utility>

#include "planner/search/choices.h"
#include "planner/search/problem_builder.h"
#include "planner/step_search/gradient_choices.h"
#include "planner/step_search/step_usages.h"

namespace shardwright {
namespace {

// Up to this many steps in an outline, a solve is so quick that many are affordable.
constexpr std::size_t kMostStepsOfASmallOutline = 2000;

constexpr std::size_t kMostStepsProbed = 400;
constexpr int kMostProbes = 1500;

// Adds the steps at which the solver's own count is over the limit: all of them, or only the worst.
bool watch_overflows(std::vector<std::int64_t>& watched, const std::vector<std::int64_t>& totals, std::int64_t limit) {
  const std::size_t before = watched.size();
  const std::int64_t worst = std::ranges::max_element(totals) - totals.begin();
  for (std::int64_t step = 0; step < std::ssize(totals); ++step) {
    if (totals[step] > limit && (step == worst || totals.size() <= kMostStepsOfASmallOutline)) watched.push_back(step);
  }
  std::ranges::sort(watched);
  watched.erase(std::ranges::unique(watched).begin(), watched.end());
  return watched.size() > before;
}

}  // namespace

StepSolver::StepSolver(Trials& trials, LayoutTable& layouts, solver::Options options)
    : trials_(trials), task_(trials.task()), prices_(task_, layouts), options_(std::move(options)) {}

bool StepSolver::is_over() const {
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
  return is_ended_ || (options_.seconds && spent.count() >= *options_.seconds);
}

solver::Solution StepSolver::solve(const solver::Problem& problem) {
  constexpr double kShareOfTimeLeft = 0.25;  // The rest is for the solves that follow.
  solver::Options options = options_;
  if (options.seconds) {
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
    options.seconds = kShareOfTimeLeft * std::max(*options.seconds - spent.count(), 0.0);
  }
  if (options.proceed) {
    options.proceed = [this](const solver::Progress& progress) {
      is_ended_ = is_ended_ || !options_.proceed(progress);
      return !is_ended_;
    };
  }
  task_.log.debug("{} variables and {} edges share {} tables", problem.variables.size(), problem.edges.size(),
                  problem.tables.size());
  solver::Solution solution = solver::solve(problem, options);
  task_.log.debug("solved");
  return solution;
}

std::pair<std::shared_ptr<const Assignment>, double> StepSolver::fastest_layouts(const Candidates& candidates,
                                                                                 const StepOptions& options,
                                                                                 const Objective& objective) {
  const Candidates own = with_gradients(task_, for_microbatches(task_, candidates, options.microbatches));
  const Formulation formulation = formulate_step(task_, own, trials_.outline(options), prices_, objective);
  const solver::Solution solution = solve(formulation.problem);
  // At best, a pipeline's ranks share the work evenly.
  return {std::make_shared<const Assignment>(formulation.assignment(own, solution.choices)),
          objective.hides_nothing ? 0 : formulation.proved_seconds(solution.lower_bound) / task_.pipelining.ranks};
}

StepSolver::Solved StepSolver::fastest(const Candidates& candidates, const StepOptions& options,
                                       const Objective& objective) {
  const auto [layouts, bound] = fastest_layouts(candidates, options, objective);
  return {trials_.run(layouts, options), bound};
}

// The solver counts memory only at the steps where a plan was seen to peak, and misses what StepUsages leaves out. Each
// round adds the steps that overflowed, or else lowers the limit by what was missed.
StepSolver::Solved StepSolver::within_limit(const Candidates& candidates, const Trial& near,
                                            const Objective& objective) {
  const StepOptions& options = near.options;
  const Candidates own = with_gradients(task_, for_microbatches(task_, candidates, options.microbatches));
  const StepProgram& outline = trials_.outline(options);
  const int most_rounds = outline.steps.size() <= kMostStepsOfASmallOutline ? 12 : 5;
  Formulation formulation = formulate_step(task_, own, outline, prices_, objective);
  solver::Problem& problem = formulation.problem;
  const StepUsages usages(task_, own, outline, formulation);

  // The solver's count is close to the true peak unless there are buckets. Then what they hold is measured on each
  // trial, starting with `near`, and comes off the limit; so nothing is proved.
  const bool count_is_close = !options.buckets;
  Solved best;
  std::vector<std::int64_t> watched{near.peak.step};
  std::int64_t missed = 0;
  if (const auto choices = count_is_close ? std::nullopt : choices_of(task_, *near.layouts, own, formulation)) {
    const std::vector<std::int64_t> totals = usages.totals(problem, *choices);
    missed = std::max<std::int64_t>(near.peak.bytes - std::ranges::max(totals), 0);
    watched = {std::ranges::max_element(totals) - totals.begin()};
  }
  for (int round = 0; round < most_rounds; ++round) {
    usages.count_at(problem, watched);
    problem.limit = std::max<std::int64_t>(trials_.limit() - missed, 0);
    const solver::Solution solution = solve(problem);
    if (missed == 0 && count_is_close && !objective.hides_nothing && solution.peak <= *problem.limit)
      best.lower_bound_seconds = std::max(best.lower_bound_seconds, formulation.proved_seconds(solution.lower_bound));
    const Trial trial =
        trials_.run(std::make_shared<const Assignment>(formulation.assignment(own, solution.choices)), options);
    trials_.keep_better(best.trial, trial);
    if (trials_.fits(trial) || is_over()) break;

    const std::vector<std::int64_t> totals = usages.totals(problem, solution.choices);
    const bool watches_more = watch_overflows(watched, totals, std::max(*problem.limit, solution.peak));
    if (!watches_more && solution.peak > *problem.limit) break;
    const std::int64_t uncounted = trial.peak.bytes - std::ranges::max(totals);
    if (!watches_more || !count_is_close) missed = std::max(missed, uncounted);
  }
  return best;
}

Trial StepSolver::probed(const Candidates& candidates, Trial near) {
  const StepOptions options = near.options;
  const StepProgram& outline = trials_.outline(options);
  if (outline.steps.size() > kMostStepsProbed) return near;
  const Candidates own = with_gradients(task_, for_microbatches(task_, candidates, options.microbatches));
  Formulation formulation = formulate_step(task_, own, outline, prices_, kDeviceTime);
  solver::Problem& problem = formulation.problem;
  StepUsages(task_, own, outline, formulation).count_everywhere(problem);
  problem.limit = trials_.limit();
  // The solver's count is below the true peak, so if that overflows nothing fits.
  if (solver::solve(problem).peak > *problem.limit) return near;

  int probes = 0;
  for (solver::Variable& variable : problem.variables) {
    const solver::TableId costs = std::exchange(variable.costs, problem.tables.size());
    problem.tables.emplace_back();
    for (std::size_t choice = 0; choice < problem.tables[costs].size(); ++choice) {
      if (++probes > kMostProbes || is_over()) return near;
      problem.tables.back().assign(problem.tables[costs].size(), kForbidden);
      problem.tables.back()[choice] = problem.tables[costs][choice];
      const solver::Solution solution = solver::solve(problem);
      if (solution.cost >= kForbidden || solution.peak > *problem.limit) continue;
      const auto layouts = std::make_shared<const Assignment>(formulation.assignment(own, solution.choices));
      trials_.keep_better(near, trials_.run(layouts, options));
    }
    variable.costs = costs;
  }
  return near;
}

}  // namespace shardwright
