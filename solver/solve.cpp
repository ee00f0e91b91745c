#include "solver/solve.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "solver/exact/branch.h"
#include "solver/exact/hubs.h"
#include "solver/local_search/explore.h"
#include "solver/local_search/peak_prices.h"
#include "solver/memory/min_memory.h"
#include "solver/memory/resident.h"
#include "solver/model/check.h"
#include "solver/model/presolve.h"
#include "solver/score.h"

namespace shardwright::solver {
namespace {

// Gaps between the best cost and the lower bound, as fractions of the cost. A search ends at kSmallGap, or with a time
// limit at kTinyGap.
constexpr double kSmallGap = 0.003;
constexpr double kTinyGap = 0.0001;
// Below this gap, less is to be gained, and less work is spent on it.
constexpr double kLargeGap = 0.02;
// If the gap is above this even with no memory limit, the graph is not a chain of blocks, and search_resident() would
// not close it.
constexpr double kMaxHubGap = 0.05;
// If so many variables are left after elimination, the blocks are tied together, as by a backward pass.
constexpr std::size_t kLargeCore = 200;

// The stages' budgets, counted in additions so that they are the same on any machine. A core does some 3 * 10^9 a
// second.
constexpr std::int64_t kResidentWork = 100'000'000'000;
constexpr std::int64_t kPeakWork = 5'000'000'000;
constexpr std::int64_t kBranchWork = 50'000'000;
constexpr std::int64_t kExploreWork = 2'000'000'000;

constexpr int kPasses = 32;

void search(Tables& tables, const Model& model, Incumbent& incumbent) {
  HubMinimiser minimiser(tables, model.graph);
  const Minimum unlimited = minimiser.minimise(model.graph.unaries, kPasses);
  incumbent.prove(unlimited.bound);
  const bool limit_binds = !fits(tables, model.memory, unlimited.choices);
  if (!limit_binds) incumbent.offer(unlimited.choices, unlimited.cost);
  if (incumbent.is_within(0)) return;

  // Made on demand, since most problems whose limit does not bind never need it.
  std::optional<SearchModel> made;
  const auto search_model = [&]() -> const SearchModel& { return made ? *made : made.emplace(tables, model); };
  if (limit_binds) offer(tables, model, min_memory_choices(search_model()), incumbent);
  if (limit_binds && unlimited.cost - unlimited.bound <= kMaxHubGap * unlimited.cost) {
    const bool is_ladder = minimiser.core_size() >= kLargeCore;
    if (is_ladder)
      search_peaks(tables, model, search_model(), minimiser, unlimited.choices, kSmallGap, kPeakWork, incumbent);
    if (!is_ladder || !incumbent.is_within(kLargeGap))
      search_resident(tables, model, kSmallGap, kResidentWork, incumbent);
  }
  branch_and_bound(tables, model, kBranchWork, incumbent);
  const double gap = incumbent.options().seconds ? kTinyGap : kSmallGap;
  if (!incumbent.is_within(gap))
    explore(search_model(), gap, kExploreWork * std::min(incumbent.gap() / kLargeGap, 1.0), incumbent);
}

// The best choices found that fit, and a bound, for the part of the problem that `model` keeps.
std::optional<Choices> solve_part(Tables& tables, std::optional<Model> model, Incumbent& incumbent) {
  if (model) model = without_oversized(tables, std::move(*model));
  if (!model) return std::nullopt;
  if (model->memory.moments() > 0) model = without_dominated(tables, *model);
  const std::vector<Substitution> origins = std::exchange(model->origins, identity(tables, model->graph));
  search(tables, *model, incumbent);
  if (!incumbent.best()) return std::nullopt;
  return resolve(tables, origins, *incumbent.best());
}

bool has_forbidden(const Problem& problem) {
  return std::ranges::any_of(
      problem.tables, [](const Table& table) { return !table.empty() && std::ranges::max(table) >= kForbidden; });
}

}  // namespace

Solution solve(const Problem& problem, const Options& options) {
  Incumbent incumbent(options);
  check(problem);
  Tables tables(std::max(options.threads, 1));
  const Model model = make_model(tables, problem);
  std::optional<Choices> choices;
  Cost bound = 0;
  if (has_forbidden(problem)) {
    choices = solve_part(tables, without_forbidden(tables, model), incumbent);
    bound = std::min(incumbent.bound(), kForbidden);
  }
  if (!choices) {
    incumbent.forget_bound();
    choices = solve_part(tables, model, incumbent);
    bound = std::max(bound, incumbent.bound());
  }
  if (!choices) choices = min_memory_choices(SearchModel(tables, model));
  const Cost cost = std::min<__int128>(exact_cost(problem, *choices), kMaxCost);
  const std::int64_t peak = peak_usage(problem, *choices);
  return {std::move(*choices), cost, std::min(bound, cost), peak};
}

}  // namespace shardwright::solver
