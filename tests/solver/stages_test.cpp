// Branch and bound settles every problem that brute force can, and would hide the other stages' mistakes.
#include <gtest/gtest.h>

#include "solver/exact/hubs.h"
#include "solver/local_search/episode.h"
#include "solver/local_search/peak_prices.h"
#include "solver/memory/resident.h"
#include "tests/solver/problems.h"

namespace shardwright::solver {
namespace {

// Calls `check` with random models whose limit leaves a solution and may bind, their problems, and their best costs.
template <typename Check>
int for_limited_models(Check check) {
  int count = 0;
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(seed);
    generator.add_graph(3 + seed % 5, seed % 17, seed % 2 == 0 ? 1000 : Cost{1} << 44);
    generator.add_memory();
    const std::optional<Cost> best = brute_force(generator.problem);
    Tables tables;
    const Model model = make_model(tables, generator.problem);
    if (!best || model.memory.moments() == 0) continue;
    check(tables, model, generator.problem, *best);
    ++count;
  }
  EXPECT_GT(count, 200);
  return count;
}

TEST(Resident, BoundsHoldAndAreOftenExact) {
  int exact = 0;
  const int count = for_limited_models([&](Tables& tables, const Model& model, const Problem& problem, Cost best) {
    const Options options;
    Incumbent incumbent(options);
    search_resident(tables, model, 0, 1'000'000'000, incumbent);
    EXPECT_LE(incumbent.bound(), best);
    exact += incumbent.bound() >= best * 0.999 ? 1 : 0;
    if (!incumbent.best()) return;
    EXPECT_EQ(incumbent.cost(), cost_of(problem, *incumbent.best()));
    EXPECT_LE(peak_of(problem, *incumbent.best()), *problem.limit);
  });
  EXPECT_GT(exact, count / 4);
}

// False if the limit does not bind.
bool price_peaks(Tables& tables, const Model& model, Incumbent& incumbent) {
  HubMinimiser minimiser(tables, model.graph);
  const Choices unlimited = minimiser.minimise(model.graph.unaries, 8).choices;
  if (fits(tables, model.memory, unlimited)) return false;
  search_peaks(tables, model, SearchModel(tables, model), minimiser, unlimited, 0.001, 1'000'000'000, incumbent);
  return true;
}

TEST(PeakPrices, BoundsHoldAndSolutionsFit) {
  int binding = 0, solved = 0;
  for_limited_models([&](Tables& tables, const Model& model, const Problem& problem, Cost best) {
    const Options options;
    Incumbent incumbent(options);
    binding += price_peaks(tables, model, incumbent) ? 1 : 0;
    EXPECT_LE(incumbent.bound(), best);
    if (!incumbent.best()) return;
    EXPECT_EQ(incumbent.cost(), cost_of(problem, *incumbent.best()));
    EXPECT_LE(peak_of(problem, *incumbent.best()), *problem.limit);
    ++solved;
  });
  EXPECT_GT(solved, binding * 0.8);
}

// Each layer's activation waits from its forward pass to its backward one, either whole or smaller and at a cost.
TEST(PeakPrices, FillTheMemoryAmongEqualLayers) {
  constexpr int kLayers = 200, kSmaller = 70;
  Problem problem{.tables = {{100'000, 130'000}, {10, 2}}, .limit = 10 * kLayers - 8 * kSmaller};
  for (int layer = 0; layer < kLayers; ++layer) {
    problem.variables.push_back({0});
    problem.usages.push_back({layer, layer, 2 * kLayers - layer, 1});
  }
  Tables tables;
  const Options options;
  Incumbent incumbent(options);
  ASSERT_TRUE(price_peaks(tables, make_model(tables, problem), incumbent));
  EXPECT_EQ(incumbent.cost(), 100'000 * kLayers + 30'000 * kSmaller);
  EXPECT_LE(incumbent.gap(), 0.002);
}

TEST(Episode, BoundsHoldAndSolutionsAreNearlyAlwaysBest) {
  int seed = 0, optimal = 0;
  const int count = for_limited_models([&](Tables& tables, const Model& model, const Problem& problem, Cost best) {
    const Options options;
    Incumbent incumbent(options);
    incumbent.prove(best / 2);
    const Outcome outcome = run_episode(SearchModel(tables, model), seed++, 200, incumbent);
    EXPECT_LE(outcome.bound, best);
    if (!outcome.choices) return;
    EXPECT_EQ(outcome.cost, cost_of(problem, *outcome.choices));
    EXPECT_LE(peak_of(problem, *outcome.choices), *problem.limit);
    optimal += outcome.cost == best ? 1 : 0;
  });
  EXPECT_GT(optimal, count * 0.9);
}

TEST(Hubs, BracketTheBestOfEachFixing) {
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(seed);
    generator.add_chain(30, 4);
    Tables tables;
    const Model model = make_model(tables, generator.problem);
    Cost best = kMaxCost;
    for (const Cost choice : {0, 1, 2, 3}) {
      std::vector<TableId> kept = all_choices(tables, model);
      kept[0] = tables.intern({choice});
      const Graph rest = restricted(tables, model, kept).graph;
      const Minimum exact = HubMinimiser(tables, rest).minimise(rest.unaries, 0);
      ASSERT_EQ(exact.cost, exact.bound);
      best = std::min(best, exact.cost);
    }
    HubMinimiser minimiser(tables, model.graph);
    ASSERT_TRUE(minimiser.has_hubs());
    const Minimum minimum = minimiser.minimise(model.graph.unaries, 8);
    EXPECT_EQ(minimum.cost, cost_of(generator.problem, minimum.choices));
    EXPECT_LE(minimum.bound, best);
    EXPECT_LE(minimum.cost, 1.01 * best);
  }
}

TEST(Tables, EliminateARepeatedBlockOnce) {
  const auto tables_made = [](int blocks) {
    Generator generator(0);
    generator.add_chain(blocks, 12);
    Tables tables;
    const Graph graph = make_graph(tables, generator.problem);
    HubMinimiser(tables, graph).minimise(graph.unaries, 8);
    return tables.mark();
  };
  EXPECT_LT(tables_made(2000), 1.5 * tables_made(100));
}

TEST(MinPlus, MatchesThePlainProductOnAnyThreads) {
  constexpr int kRows = 190, kInner = 171, kColumns = 153;
  Generator generator(0);
  const auto numbers = [&](int size) { return generator.problem.tables[generator.table(size, 1000)]; };
  const Table a = numbers(kRows * kInner), b = numbers(kInner * kColumns), middle = numbers(kInner);
  const Matrix left{a.data(), kRows, kInner}, right{b.data(), kInner, kColumns, true};
  const Table product = min_plus(left, middle, right, 2);
  EXPECT_EQ(product, min_plus(left, middle, right, 1));
  for (int entry = 0; entry < product.size(); entry += 7) {
    Cost least = kMaxCost;
    for (int j = 0; j < kInner; ++j)
      least = std::min(least, left(entry / kColumns, j) + middle[j] + right(j, entry % kColumns));
    ASSERT_EQ(product[entry], least) << entry;
  }
}

TEST(Tables, ForgetWhatIsReleased) {
  Tables tables;
  Cost constant = 0;
  const TableId a = tables.intern({1, 4}), mark = tables.mark();
  tables.sum(a, a, constant);
  tables.release(mark);
  EXPECT_EQ(tables.bytes_since(mark), 0);
  tables.intern({9, 9});
  EXPECT_EQ(tables[tables.sum(a, a, constant)][1], 6);
  EXPECT_EQ(constant, 4);
}

}  // namespace
}  // namespace shardwright::solver
