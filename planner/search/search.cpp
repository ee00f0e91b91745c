#include "planner/search/search.h"

#include <chrono>
#include <limits>
#include <numeric>

#include "core/support/text.h"
#include "planner/lower/links.h"
#include "planner/search/formulation.h"
#include "planner/search/live_ranges.h"
#include "planner/search/sketches.h"
#include "planner/search/sweep.h"
#include "planner/step/lower_step.h"
#include "planner/step/verify.h"

namespace shardwright {
namespace {

constexpr int kMostRepairs = 12;
// A plan this close to its bound is good enough, as it is for the solver.
constexpr double kSettledGap = 0.003;
// A bound from sketches is never that close.
constexpr double kSketchedGap = 0.02;
constexpr std::size_t kMostVariablesSwept = 1000;

std::int64_t peak_of(const SearchResult& found) { return found.estimate.memory.peak_bytes; }

// Drops the held layouts that a tensor has anyway, as far as the `usual` assignment does without them.
void drop_idle_layouts(const Task& task, Assignment& assignment, const Assignment& usual) {
  for (TensorId tensor{}; tensor < assignment.held.size(); ++tensor) {
    auto& held = assignment.held[tensor];
    if (held.size() == 2 && usual.held[tensor].size() < 2 && held[0] == held[1]) held.pop_back();
    if (held.size() == 1 && usual.held[tensor].empty() &&
        held[0] == produced_layout(task, assignment, task.uses[tensor].producer))
      held.clear();
  }
}

class Search {
 public:
  Search(const Task& task, const Candidates& candidates, std::int64_t memory, const solver::Options& options)
      : task_(task), candidates_(candidates), memory_(memory), options_(options) {}

  SearchResult run() && {
    // Most limits do not bind, and the problem without one is smaller.
    formulation_ = formulate(task_, candidates_, Counted::nothing);
    best_ = attempt();
    if (fits(best_)) return std::move(best_);

    formulate_with_limit();
    std::vector<Choices> tried(formulation_.problem.variables.size());
    for (int repairs = 0; repairs <= kMostRepairs; ++repairs) {
      SearchResult found = attempt();
      for (std::size_t variable = 0; variable < tried.size(); ++variable) {
        if (std::ranges::count(tried[variable], solution_.choices[variable]) == 0)
          tried[variable].push_back(solution_.choices[variable]);
      }
      if (repairs == 0) raise_bound(found);
      const bool is_last = fits(found) || (repairs == 0 && solution_.peak > memory_);
      if (!is_last) tighten(found.estimate.memory, repairs);
      offer(std::move(found));
      if (is_last) break;
    }
    // A repair overshoots, since it blames one choice for what several make. So the plans met on the way are crossed.
    sweep_among(formulation_, tried);
    return std::move(*this).result();
  }

  SearchResult improve(SearchResult known) && {
    const Assignment usual = known.assignment;
    best_ = std::move(known);
    formulation_ = formulate(task_, candidates_, Counted::nothing);
    SearchResult fastest = attempt();
    const bool binds = !fits(fastest);
    best_.lower_bound_seconds = fastest.lower_bound_seconds;
    if (!is_settled()) offer(std::move(fastest));
    const Formulation plain = std::move(formulation_);
    if (binds && !is_settled()) {
      formulate_with_limit();
      SearchResult found = attempt();
      raise_bound(found);
      if (!is_settled()) offer(std::move(found));
    }
    std::vector<Choices> all;
    for (const solver::Variable& variable : plain.problem.variables) {
      Choices& own = all.emplace_back(plain.problem.tables[variable.costs].size());
      std::iota(own.begin(), own.end(), 0);
    }
    sweep_among(plain, all);
    drop_idle_layouts(task_, best_.assignment, usual);
    return std::move(*this).result();
  }

  // For a wide mesh.
  SearchResult run_by_sketches() && {
    Shortlist list(candidates_);
    const double bound = shortlist_by_sketches(list);
    const auto among_list = [&] {
      return Search(task_, list.select(task_, candidates_), memory_, share_of_time()).run();
    };
    best_ = among_list();
    if (!fits(best_) || best_.estimate.seconds() > (1 + kSketchedGap) * bound) {
      list.add_two_axis_strategies(candidates_, task_.machine.mesh());
      offer(among_list());
    }
    best_.lower_bound_seconds = bound;
    return std::move(*this).result();
  }

 private:
  bool fits(const SearchResult& found) const { return peak_of(found) <= memory_; }
  double enough_seconds() const { return (1 + kSettledGap) * best_.lower_bound_seconds; }
  bool is_settled() const { return fits(best_) && best_.estimate.seconds() <= enough_seconds(); }

  void raise_bound(const SearchResult& found) {
    best_.lower_bound_seconds = std::max(best_.lower_bound_seconds, found.lower_bound_seconds);
  }

  // The bound stays.
  void offer(SearchResult found) {
    const bool is_better = fits(found) && fits(best_) ? found.estimate.seconds() < best_.estimate.seconds()
                                                      : peak_of(found) < peak_of(best_);
    found.lower_bound_seconds = best_.lower_bound_seconds;
    if (is_better) best_ = std::move(found);
  }

  SearchResult result() && {
    best_.lower_bound_seconds = std::min(best_.lower_bound_seconds, best_.estimate.seconds());
    return std::move(best_);
  }

  void formulate_with_limit() {
    formulation_ = formulate(task_, candidates_, Counted::all);
    formulation_.problem.limit = memory_;
  }

  void sweep_among(const Formulation& formulation, const std::vector<Choices>& allowed) {
    if (is_settled() || task_.graph.nesting || allowed.size() > kMostVariablesSwept) return;
    const double to_beat = fits(best_) ? best_.estimate.seconds() : std::numeric_limits<double>::infinity();
    if (auto found = sweep(task_, candidates_, formulation, allowed, {memory_, to_beat, enough_seconds()}))
      offer(std::move(*found));
  }

  // Returns the bound.
  double shortlist_by_sketches(Shortlist& list) const {
    const Sketched sketched(task_, candidates_);
    Formulation relaxed = formulate(task_, sketched.candidates(), Counted::all);
    relaxed.problem.limit = memory_;
    const solver::Solution solution = solve(relaxed.problem);
    sketched.add_to(list, relaxed, solution.choices);
    const double bound = relaxed.proved_seconds(solution.lower_bound);
    task_.log.debug("by sketches, no plan is below {}", seconds_text(bound));
    return bound;
  }

  // Half of what is left. The rest is for the solves that follow.
  solver::Options share_of_time() const {
    solver::Options options = options_;
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
    if (options.seconds) options.seconds = std::max(*options.seconds - spent.count(), 0.0) / 2;
    return options;
  }

  solver::Solution solve(const solver::Problem& problem) const {
    std::size_t entries = 0;
    for (const solver::Table& table : problem.tables) entries += table.size();
    task_.log.debug("{} variables and {} edges share {} tables of {} entries", problem.variables.size(),
                    problem.edges.size(), problem.tables.size(), entries);
    solver::Solution solution = solver::solve(problem, share_of_time());
    task_.log.debug("solved");
    return solution;
  }

  SearchResult attempt() {
    solution_ = solve(formulation_.problem);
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
  SearchResult best_;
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
  Search own(task, candidates, memory, options);
  return is_wide(task, candidates) ? std::move(own).run_by_sketches() : std::move(own).run();
}

bool may_beat(const Task& task, const Candidates& candidates, double seconds) {
  const auto bound_of = [&](const Candidates& some) {
    const Formulation formulation = formulate(task, some, Counted::nothing);
    const double bound = formulation.proved_seconds(solver::solve(formulation.problem).lower_bound);
    task.log.debug("no plan is below {}, and one of {} is known", seconds_text(bound), seconds_text(seconds));
    return bound;
  };
  return bound_of(Sketched(task, candidates).candidates()) < seconds &&
         (is_wide(task, candidates) || bound_of(candidates) < seconds);
}

SearchResult search_thoroughly(const Task& task, const Candidates& thorough, SearchResult known, std::int64_t memory,
                               const solver::Options& options) {
  return Search(task, thorough, memory, options).improve(std::move(known));
}

}  // namespace shardwright
