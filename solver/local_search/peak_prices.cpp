#include "solver/local_search/peak_prices.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "solver/local_search/neighbourhood_search.h"

namespace shardwright::solver {
namespace {

// The cheapest choices found at some prices.
struct Response {
  Prices prices;
  Choices choices;
  Cost cost;
  std::vector<Bytes> slack;

  bool fits() const { return std::ranges::min(slack) >= 0; }
  // Its cost with its overflow charged, and its slack refunded, at other prices.
  double lagrangian(const Prices& at) const {
    return cost - std::inner_product(at.begin(), at.end(), slack.begin(), 0.0);
  }
};

class PeakSearch {
 public:
  PeakSearch(Tables& tables, const Model& model, const SearchModel& search_model, HubMinimiser& minimiser,
             double tolerance, std::int64_t work, Incumbent& incumbent)
      : tables_(tables),
        model_(model),
        search_model_(search_model),
        minimiser_(minimiser),
        tolerance_(tolerance),
        end_(tables.work() + work),
        incumbent_(incumbent) {}

  void run(const Choices& unlimited) {
    Response heavy = measured(Prices(search_model_.moments()), unlimited);
    std::optional<Response> light;
    for (int trial = 0; trial < kMostTrials && !is_over(); ++trial) {
      const std::optional<Prices> prices = light ? between(heavy, *light) : raised(heavy);
      if (!prices) break;
      Response found = respond(*prices);
      found.fits() ? light = std::move(found) : heavy = std::move(found);
      if (light) fill(*light, heavy);
    }
  }

 private:
  static constexpr int kMostTrials = 24, kPasses = 12;

  bool is_over() { return incumbent_.is_within(tolerance_) || tables_.work() > end_ || incumbent_.should_stop(); }

  Response measured(Prices prices, Choices choices) const {
    const Cost cost = total_cost(tables_, model_.graph, choices);
    std::vector<Bytes> slack = search_model_.slack(choices);
    return {std::move(prices), std::move(choices), cost, std::move(slack)};
  }

  Response respond(const Prices& prices) {
    std::vector<double> before(prices.size() + 1);
    std::partial_sum(prices.begin(), prices.end(), before.begin() + 1);
    const TableId mark = tables_.mark();
    auto [costs, constant] = model_.graph.unaries;
    for (const auto& [variable, begin, end, bytes] : model_.memory.loads) {
      if (before[end] > before[begin])
        costs[variable] = tables_.priced(costs[variable], bytes, before[end] - before[begin], constant);
    }
    Minimum minimum = minimiser_.minimise({std::move(costs), constant}, kPasses);
    tables_.release(mark);
    incumbent_.prove(minimum.bound - to_cost(std::ceil(search_model_.price_of_room(prices))));
    return measured(prices, std::move(minimum.choices));
  }

  // The moment that overflows most gets dearer, by a multiple of all that is charged so far.
  static Prices raised(const Response& heavy) {
    constexpr double kFirstShare = 0.01, kRaise = 2;
    Prices prices = heavy.prices;
    const auto worst = std::ranges::min_element(heavy.slack);
    const double charged = std::accumulate(prices.begin(), prices.end(), 0.0);
    prices[worst - heavy.slack.begin()] += charged > 0 ? kRaise * charged : kFirstShare * (heavy.cost + 1) / -*worst;
    return prices;
  }

  // Where on the line between their prices the two are equally good, which is the best place to look for a third. None
  // if the prices have met.
  static std::optional<Prices> between(const Response& heavy, const Response& light) {
    constexpr double kNearest = 0.2, kMet = 0.02;
    const auto sum = [](const Prices& prices) { return std::accumulate(prices.begin(), prices.end(), 0.0); };
    if (sum(heavy.prices) >= (1 - kMet) * sum(light.prices)) return std::nullopt;
    const double before = light.lagrangian(heavy.prices) - heavy.lagrangian(heavy.prices);
    const double after = heavy.lagrangian(light.prices) - light.lagrangian(light.prices);
    const double share = before > 0 && after > 0 ? std::clamp(before / (before + after), kNearest, 1 - kNearest) : 0.5;
    Prices prices(heavy.prices.size());
    std::ranges::transform(heavy.prices, light.prices, prices.begin(),
                           [&](double low, double high) { return std::lerp(low, high, share); });
    return prices;
  }

  void fill(const Response& light, const Response& heavy) {
    NeighbourhoodSearch search(search_model_, light.choices, 0);
    search.adopt(heavy.choices);
    tables_.add_work(search.work());
    incumbent_.offer(search.best(), search.best_cost());
  }

  Tables& tables_;
  const Model& model_;
  const SearchModel& search_model_;
  HubMinimiser& minimiser_;
  double tolerance_;
  std::int64_t end_;
  Incumbent& incumbent_;
};

}  // namespace

void search_peaks(Tables& tables, const Model& model, const SearchModel& search_model, HubMinimiser& minimiser,
                  const Choices& unlimited, double tolerance, std::int64_t work, Incumbent& incumbent) {
  PeakSearch(tables, model, search_model, minimiser, tolerance, work, incumbent).run(unlimited);
}

}  // namespace shardwright::solver
