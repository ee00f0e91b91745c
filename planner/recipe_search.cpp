#include "planner/recipe_search.h"

#include <chrono>

#include "planner/mesh_planner.h"

namespace shardwright {
namespace {

constexpr std::size_t kFinalists = 3;
// A finalist is within this of the best, by the quick trial.
constexpr double kMostBehind = 1.1;
constexpr std::int64_t kUsualHost = 8;

using Count = std::int64_t Degrees::*;
// The first gains ranks and the second loses them. `ep` has none of its own, and goes up or down alone.
using Trade = std::pair<Count, Count>;
constexpr std::array<Trade, 14> kTrades{{
    {&Degrees::ep, nullptr},
    {&Degrees::pp, &Degrees::dp},
    {&Degrees::dp, &Degrees::tp},
    {&Degrees::dp, &Degrees::pp},
    {&Degrees::pp, &Degrees::tp},
    {&Degrees::tp, &Degrees::dp},
    {&Degrees::tp, &Degrees::pp},
    {nullptr, &Degrees::ep},
    {&Degrees::cp, &Degrees::dp},
    {&Degrees::cp, &Degrees::pp},
    {&Degrees::cp, &Degrees::tp},
    {&Degrees::dp, &Degrees::cp},
    {&Degrees::pp, &Degrees::cp},
    {&Degrees::tp, &Degrees::cp},
}};

class Walk {
 public:
  Walk(const BoundGraph& bound, const Request& request, const Recipe& recipe, const std::vector<Degrees>& all)
      : bound_(bound), request_(request), recipe_(recipe), all_(all) {}

  // Those that were tried, the best first.
  std::vector<std::pair<Degrees, Baseline>> tried() && {
    Degrees here = start();
    figures_of(here);
    for (std::size_t next = 0, failures = 0; failures < kTrades.size() && !is_ended_;) {
      const std::optional<Degrees> there = neighbour(here, kTrades[next]);
      if (there && rank_of(figures_of(*there)) < rank_of(figures_of(here))) {
        here = *there;
        failures = 0;
      } else {
        ++failures;
        next = (next + 1) % kTrades.size();
      }
    }
    std::vector<std::pair<Degrees, Baseline>> all(tried_.begin(), tried_.end());
    std::ranges::stable_sort(all, {}, [&](const auto& each) { return rank_of(each.second); });
    return all;
  }

 private:
  std::pair<std::int64_t, double> rank_of(const Baseline& figures) const {
    return {std::max<std::int64_t>(figures.peak_bytes - request_.memory_limit(), 0), figures.seconds};
  }

  // Tensor parallelism over a host, and as much data parallelism as the batch then allows.
  Degrees start() const {
    const std::int64_t host = std::max(request_.cluster.host_devices, kUsualHost);
    return std::ranges::min(all_, {}, [&](const Degrees& each) {
      return std::tuple(each.tp > host, each.cp, std::abs(each.tp - host), each.pp, std::abs(each.ep - host));
    });
  }

  // The nearest that makes the trade. Where the experts' ranks cannot stay as they are, there are fewer.
  std::optional<Degrees> neighbour(const Degrees& here, Trade trade) const {
    const auto [gains, loses] = trade;
    std::optional<Degrees> nearest;
    const auto distance = [&](const Degrees& each) {
      return std::pair(gains ? each.*gains : -(each.*loses), -each.ep);
    };
    for (const Degrees& each : all_) {
      const auto suits = [&](Count count) {
        if (count == gains) return each.*count > here.*count;
        if (count == loses) return each.*count < here.*count;
        return count == &Degrees::ep ? each.ep <= here.ep : each.*count == here.*count;
      };
      const std::array counts{&Degrees::dp, &Degrees::cp, &Degrees::tp, &Degrees::pp, &Degrees::ep};
      if (std::ranges::all_of(counts, suits) && (!nearest || distance(each) < distance(*nearest))) nearest = each;
    }
    return nearest;
  }

  const Baseline& figures_of(const Degrees& degrees) {
    const auto [entry, is_new] =
        tried_.try_emplace(degrees, Baseline{.peak_bytes = std::numeric_limits<std::int64_t>::max()});
    if (!is_new) return entry->second;
    try {
      MeshPlanner planner(bound_, degrees, request_);
      if (const std::optional<Baseline> found = planner.likely_recipe(axes_of(degrees), recipe_))
        entry->second = *found;
    } catch (const Refusal& refusal) {
      request_.log.debug("{}", refusal.what());  // If this mesh is among the best even so, its full search says why.
    }
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
    const solver::Options& options = request_.solver;
    is_ended_ = (options.seconds && spent.count() > *options.seconds) || (options.proceed && !options.proceed({}));
    return entry->second;
  }

  const BoundGraph& bound_;
  const Request& request_;
  const Recipe& recipe_;
  const std::vector<Degrees>& all_;
  std::map<Degrees, Baseline> tried_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool is_ended_ = false;
};

std::vector<Degrees> finalists(Contest& contest, const BoundGraph& bound, const Request& request, const Recipe& recipe,
                               const std::vector<Degrees>& all) {
  constexpr std::size_t kFewWays = 12, kFewNodesInAll = 12000;  // A second or two, if each is searched in full.
  if (all.size() <= kFinalists || (all.size() <= kFewWays && all.size() * bound.nodes.size() <= kFewNodesInAll))
    return all;
  const std::vector<std::pair<Degrees, Baseline>> tried = Walk(bound, request, recipe, all).tried();
  const auto fits = [&](const Baseline& figures) { return figures.peak_bytes <= request.memory_limit(); };
  std::vector<Degrees> best;
  for (const auto& [degrees, figures] : tried) {
    const bool is_close = !fits(tried[0].second) || figures.seconds <= kMostBehind * tried[0].second.seconds;
    if (best.size() < kFinalists && is_close) best.push_back(degrees);
    if (fits(figures)) contest.note({mesh_of(degrees), degrees.pp, figures});
  }
  return best;
}

}  // namespace

std::optional<Degrees> enter_recipes(Contest& contest, const BoundGraph& bound, Request request, const Recipe& recipe,
                                     const std::vector<Degrees>& all) {
  if (request.solver.seconds) *request.solver.seconds /= 2;  // Half is for the walk.
  const std::vector<Degrees> few = finalists(contest, bound, request, recipe, all);
  if (request.solver.seconds) *request.solver.seconds /= static_cast<double>(few.size());
  std::optional<Degrees> best;
  for (const Degrees& degrees : few) {
    const auto find = [&] { return MeshPlanner(bound, degrees, request).best_recipe(axes_of(degrees), recipe); };
    if (contest.enter(mesh_of(degrees), degrees.pp, find)) best = degrees;
  }
  return best;
}

}  // namespace shardwright
