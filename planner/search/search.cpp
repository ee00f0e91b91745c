#include "planner/search/search.h"

#include <chrono>

#include "core/support/text.h"
#include "planner/lower/links.h"
#include "planner/search/formulation.h"
#include "planner/search/live_ranges.h"
#include "planner/step/lower_step.h"
#include "planner/step/verify.h"

namespace shardwright {
namespace {

constexpr int kMostRepairs = 12;

class Search {
 public:
  Search(const Task& task, const Candidates& candidates, std::int64_t memory, const solver::Options& options)
      : task_(task), candidates_(candidates), memory_(memory), options_(options) {}

  SearchResult run() && {
    // Most limits do not bind, and the problem without one is smaller.
    formulation_ = formulate(task_, candidates_, Counted::nothing);
    SearchResult best = attempt();
    if (peak_of(best) <= memory_) return best;

    formulation_ = formulate(task_, candidates_, Counted::all);
    formulation_.problem.limit = memory_;
    double lower_bound = best.lower_bound_seconds;
    for (int repairs = 0; repairs <= kMostRepairs; ++repairs) {
      SearchResult found = attempt();
      if (repairs == 0) lower_bound = std::max(lower_bound, found.lower_bound_seconds);
      const bool is_last = peak_of(found) <= memory_ || (repairs == 0 && solution_.peak > memory_);
      if (!is_last) tighten(found.estimate.memory, repairs);
      if (peak_of(found) < peak_of(best)) best = std::move(found);
      if (is_last) break;
    }
    best.lower_bound_seconds = std::min(lower_bound, best.estimate.seconds());
    return best;
  }

 private:
  static std::int64_t peak_of(const SearchResult& found) { return found.estimate.memory.peak_bytes; }

  SearchResult attempt() {
    const solver::Problem& problem = formulation_.problem;
    task_.log.debug("{} variables and {} edges share {} tables", problem.variables.size(), problem.edges.size(),
                    problem.tables.size());
    solver::Options options = options_;
    if (options.seconds) {
      const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
      options.seconds = std::max(*options.seconds - spent.count(), 0.0) / 2;  // The rest is for repairs.
    }
    solution_ = solver::solve(problem, options);
    task_.log.debug("solved");
    SearchResult found = realise(task_, formulation_.assignment(candidates_, solution_.choices));
    found.lower_bound_seconds = formulation_.proved_seconds(solution_.lower_bound);
    task_.log.debug("a plan of {} with a peak of {} bytes ({} by the solver's count); none is below {}",
                    seconds_text(found.estimate.seconds()), peak_of(found), solution_.peak,
                    seconds_text(found.lower_bound_seconds));
    return found;
  }

  // The solver's usages miss small constants, and the copies that moves make. The former come off its limit. Wherever
  // the latter took a plan over, they are charged to the choice that the node of that moment made.
  void tighten(const Footprint& actual, int repairs) {
    solver::Problem& problem = formulation_.problem;
    const std::int64_t moments = moments_of(task_.graph);
    std::vector<std::int64_t> change(moments + 1);
    std::int64_t resident = 0;
    for (const solver::Usage& usage : problem.usages) {
      const std::int64_t bytes = problem.tables[usage.bytes][solution_.choices[usage.variable]];
      if (usage.begin == 0 && usage.end == moments) resident += bytes;
      change[usage.begin] += bytes;
      change[usage.end] -= bytes;
    }
    const std::int64_t constants = std::max<std::int64_t>(actual.weight_bytes - resident, 0);
    problem.limit = std::min(*problem.limit, memory_ - constants);
    // If charging has not helped by now, the limit itself gives way.
    if (repairs >= kMostRepairs / 3) *problem.limit -= actual.peak_bytes - memory_;
    problem.limit = std::max<std::int64_t>(*problem.limit, 0);

    std::map<solver::Table, solver::TableId> tables;
    std::int64_t counted = constants;
    for (solver::VariableId node = 0; node < actual.live_by_moment.size(); ++node) {
      counted += change[node];
      const std::int64_t bytes = actual.weight_bytes + actual.live_by_moment[node];
      if (bytes <= memory_ || bytes <= counted) continue;
      solver::Table charge(problem.tables[problem.variables[node].costs].size());
      charge[solution_.choices[node]] = bytes - counted;
      const auto [entry, is_new] = tables.try_emplace(charge, problem.tables.size());
      if (is_new) problem.tables.push_back(std::move(charge));
      problem.usages.push_back({node, node, node + 1, entry->second});
    }
  }

  const Task& task_;
  const Candidates& candidates_;
  std::int64_t memory_;
  const solver::Options& options_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Formulation formulation_;
  solver::Solution solution_;
};

}  // namespace

SearchResult realise(const Task& task, Assignment assignment) {
  tie_links(task, assignment);
  SearchResult found{std::move(assignment)};
  found.program = lower(task.graph, found.assignment, task.machine);
  if (task.load) {
    found.step = lower_step(task, found.assignment);
    if (const auto fault = verify(*found.step, task, found.assignment))
      throw std::logic_error("the training step's program is wrong at " + *fault);
  }
  found.estimate = found.step ? measure(task, *found.step) : measure(task, found.program);
  return found;
}

SearchResult search(const Task& task, const Candidates& candidates, std::int64_t memory,
                    const solver::Options& options) {
  return Search(task, candidates, memory, options).run();
}

}  // namespace shardwright
