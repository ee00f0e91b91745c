#include "reshard/propagate.h"

#include <limits>
#include <tuple>

#include "core/strategy/enumerate.h"
#include "core/strategy/recover.h"
#include "core/support/refusal.h"
#include "reshard/move.h"
#include "reshard/placements.h"

namespace shardwright {
namespace {

bool needs_only_slicing(const Layout& given, const Layout& needed) {
  return given.pending.empty() && is_even(given) && needed.windows.empty() &&
         std::ranges::all_of(given.splits,
                             [&](const Split& split) { return std::ranges::count(needed.splits, split); });
}

// Most calls can take their operands as they lie, and then no other strategy need be looked at.
std::optional<Strategy> silent_strategy(const Call& call, const FactorMap& map,
                                        std::span<const std::optional<Layout>> given) {
  std::optional<Strategy> strategy = implied_strategy(map, given);
  if (!strategy || decomposition_for(map, *strategy)) return std::nullopt;
  for (int input = 0; input < given.size(); ++input) {
    if (!given[input] || map.inputs[input].use != Use::tensor) continue;
    if (!needs_only_slicing(*given[input], input_layout(call, map, *strategy, input))) return std::nullopt;
  }
  return strategy;
}

// The arguments of enumerate_strategies() that admit the given layouts.
struct Reach {
  std::vector<Cuts> cuts;
  std::uint64_t may_pend = 0;
  SearchSpace space;
};

Reach reach_of(const FactorMap& map, std::span<const std::optional<Layout>> given, const Mesh& mesh) {
  Reach reach{std::vector<Cuts>(map.factors.size())};
  absl::InlinedVector<Layout, 3> layouts;
  for (std::size_t input = 0; input < given.size(); ++input) {
    if (!given[input]) continue;
    const Layout& layout = layouts.emplace_back(*given[input]);
    absl::InlinedVector<Cuts, 4> dims(map.inputs[input].dims.size());
    if (add_layout_cuts(dims, layout, map.inputs[input].type.shape))
      spread_to_factors(dims, map.inputs[input], map, reach.cuts);
    if (input < 64 && !layout.pending.empty()) reach.may_pend |= std::uint64_t{1} << input;
  }
  reach.space = search_space(mesh, layouts);
  return reach;
}

// None if the strategy's steps do not suit it.
std::optional<CallCost> supported_cost(const Call& call, const FactorMap& map, const Strategy& strategy,
                                       const Machine& machine) {
  try {
    return call_cost(call, map, strategy, machine.device());
  } catch (const Refusal& refusal) {
    if (!is_unsupported(refusal)) throw;
    return std::nullopt;
  }
}

// The order of the axes matters only if two of them can meet on a factor.
bool has_one_order(const FactorMap& map, const Axes& axes, const Placement& places) {
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (places[i] == kIdle || places[i] == kPassing) continue;
    if (std::ranges::count(places, places[i]) > 1 || axes[i].size > map.factors[places[i]].size) return false;
  }
  return true;
}

// Keeps the best of the strategies that it is offered.
class Chooser {
 public:
  Chooser(const Call& call, const FactorMap& map, std::span<const std::optional<Layout>> given, const Machine& machine)
      : call_(call), map_(map), given_(given), machine_(machine) {}

  // What takes longer than this cannot even tie with the best.
  double limit() const { return std::get<0>(least_) * (1 + 4.0 * std::numeric_limits<float>::epsilon()); }

  void offer(Strategy strategy, const Placement& places) {
    double seconds = 0;
    int changed = 0;
    for (int input = 0; input < given_.size(); ++input) {
      if (!given_[input] || map_.inputs[input].use != Use::tensor) continue;
      const Layout needed = input_layout(call_, map_, strategy, input);
      if (needed == *given_[input]) continue;
      const Cost move = move_cost(map_.inputs[input].type, *given_[input], needed, machine_);
      seconds += move.bytes > 0 ? move.seconds : 0;
      if (seconds > limit()) return;
      ++changed;
    }
    Burden burden{static_cast<float>(seconds), changed, strategy.splits.size(), places};
    if (best_ && burden >= least_) return;
    std::optional<CallCost> cost = supported_cost(call_, map_, strategy, machine_);
    if (!cost) return;
    std::get<0>(burden) = static_cast<float>(seconds + CallCost{0, cost->collectives}.total(machine_).seconds);
    if (best_ && burden >= least_) return;
    least_ = std::move(burden);
    best_ = {std::move(strategy), std::move(*cost)};
  }

  Candidate best() && { return std::move(best_).value(); }

 private:
  // The seconds of communication, in single precision so that rounding does not decide between equal times; the
  // operands that change their layouts; the splits; and to settle ties, the places.
  using Burden = std::tuple<float, int, std::size_t, Placement>;

  const Call& call_;
  const FactorMap& map_;
  std::span<const std::optional<Layout>> given_;
  const Machine& machine_;
  Burden least_{std::numeric_limits<float>::infinity(), 0, 0, {}};
  std::optional<Candidate> best_;
};

}  // namespace

std::vector<Candidate> candidates_for(const Call& call, const FactorMap& map,
                                      std::span<const std::optional<Layout>> given, const Machine& machine,
                                      bool steps) {
  const Reach reach = reach_of(map, given, machine.mesh());
  std::vector<Candidate> candidates;
  for (Strategy& strategy : enumerate_strategies(map, reach.cuts, reach.may_pend, reach.space)) {
    if (!steps && decomposition_for(map, strategy)) continue;
    if (std::optional<CallCost> cost = supported_cost(call, map, strategy, machine))
      candidates.push_back({std::move(strategy), std::move(*cost)});
  }
  return candidates;
}

Candidate best_candidate(const Call& call, const FactorMap& map, std::span<const std::optional<Layout>> given,
                         const Machine& machine, bool steps) {
  if (std::optional<Strategy> strategy = silent_strategy(call, map, given)) {
    CallCost cost = call_cost(call, map, *strategy, machine.device());
    return {std::move(*strategy), std::move(cost)};
  }
  const Reach reach = reach_of(map, given, machine.mesh());
  Chooser chooser(call, map, given, machine);
  SearchSpace narrow = reach.space;
  for (const Axes& axes : reach.space.divisions) {
    narrow.divisions.assign(1, axes);
    PlacementQueue queue(map, given, reach.cuts, axes, machine);
    while (std::optional<Placement> places = queue.next(chooser.limit())) {
      narrow.any_order = reach.space.any_order && !has_one_order(map, axes, *places);
      narrow.placement = std::move(*places);
      for (Strategy& strategy : enumerate_strategies(map, reach.cuts, reach.may_pend, narrow)) {
        if (steps || !decomposition_for(map, strategy)) chooser.offer(std::move(strategy), narrow.placement);
      }
    }
  }
  return std::move(chooser).best();
}

}  // namespace shardwright
