#include "planner/explain/reasons.h"

#include <cmath>
#include <functional>

#include "solver/score.h"

namespace shardwright {
namespace {

// Some two layers of a transformer.
constexpr std::size_t kVariablesFreed = 200;
constexpr int kMostShifts = 8;
// Bytes that differ by less than this part count as the same.
constexpr double kTolerance = 0.01;

using Pins = std::vector<const Pin*>;

// The variables around some seeds, which are solved again while the rest of the plan stays.
class Neighbourhood {
 public:
  // Whether some choices do with less of the thing in question.
  using Helps = std::function<bool(const Choices&)>;

  Neighbourhood(const Plan& plan, const PlanSpace& space, std::span<const solver::VariableId> seeds)
      : space_(space),
        chosen_(space.chosen().value()),
        near_(solver::nearest(space.problem(), seeds, kVariablesFreed)),
        // The solver's count is below the true peak, so it gets as much room as the plan truly has.
        limit_(solver::peak_usage(space.problem(), chosen_) +
               std::max<std::int64_t>(plan.request.memory_limit() - plan.whole.estimate.memory.peak_bytes, 0)) {}

  std::optional<Choices> under(std::span<const solver::Ban> bans) const { return solve({}, bans, limit_); }

  Reason conclude(const std::optional<Choices>& next_best, const Helps& helps) const {
    Reason reason;
    if (next_best) reason.next_best = space_.estimate(*next_best);
    if (const std::optional<Choices> freed = relief({}, std::nullopt, helps);
        freed && solver::peak_usage(space_.problem(), *freed) > limit_) {
      reason.without_limit = space_.estimate(*freed);
    }
    blame_pins(reason, helps);
    return reason;
  }

 private:
  std::optional<Choices> solve(const Pins& lifted, std::span<const solver::Ban> bans,
                               std::optional<std::int64_t> limit) const {
    std::vector<solver::VariableId> free = near_;
    std::erase_if(free, [&](solver::VariableId variable) {
      const Pin* pin = space_.pin_of(variable);
      return pin && std::ranges::count(lifted, pin) == 0;
    });
    return solver::solve_nearby(space_.problem(), chosen_, free, bans, limit);
  }

  // The best choices with these things lifted, if they are faster than the plan and help.
  std::optional<Choices> relief(const Pins& lifted, std::optional<std::int64_t> limit, const Helps& helps) const {
    std::optional<Choices> found = solve(lifted, {}, limit);
    const bool is_faster =
        found && solver::exact_cost(space_.problem(), *found) < solver::exact_cost(space_.problem(), chosen_);
    return is_faster && helps(*found) ? found : std::nullopt;
  }

  // Lifts all the pins nearby, and puts back each that was not in the way, the farthest first.
  void blame_pins(Reason& reason, const Helps& helps) const {
    Pins lifted;
    for (const solver::VariableId variable : near_) {
      const Pin* pin = space_.pin_of(variable);
      if (pin && std::ranges::count(lifted, pin) == 0) lifted.push_back(pin);
    }
    std::optional<Choices> best = lifted.empty() ? std::nullopt : relief(lifted, limit_, helps);
    if (!best) return;
    for (std::size_t i = lifted.size(); i-- > 0;) {
      Pins fewer = lifted;
      fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(i));
      std::optional<Choices> found = relief(fewer, limit_, helps);
      if (!found) continue;
      best = std::move(found);
      lifted = std::move(fewer);
    }
    if (lifted.empty()) return;
    reason.pins = std::move(lifted);
    reason.without_pins = space_.estimate(*best);
  }

  const PlanSpace& space_;
  const Choices& chosen_;
  std::vector<solver::VariableId> near_;
  std::int64_t limit_;
};

class CollectiveInquiry {
 public:
  CollectiveInquiry(const Plan& plan, PlanSpace& space, CommunicationSite site)
      : space_(space),
        chosen_(space.chosen().value()),
        sites_{site},
        bytes_(space.bytes(site, chosen_)),
        near_(plan, space, space.variables_of(site)) {}

  Reason conclude() && {
    return near_.conclude(avoid(), [&](const Choices& found) {
      double bytes = 0;
      for (const CommunicationSite site : sites_) bytes += space_.bytes(site, found);
      return bytes < (1 - kTolerance) * bytes_;
    });
  }

 private:
  // A pending sum slides through a reshape for nothing. Wherever the same bytes turn up at the same cost, they are
  // forbidden too.
  std::optional<Choices> avoid() {
    std::vector<solver::Ban> bans = space_.bans(sites_[0]);
    for (int shifts = 0;; ++shifts) {
      std::optional<Choices> found = near_.under(bans);
      if (!found || shifts == kMostShifts) return found;
      const std::optional<CommunicationSite> shifted = shift_in(*found);
      if (!shifted) return found;
      sites_.push_back(*shifted);
      std::ranges::move(space_.bans(*shifted), std::back_inserter(bans));
    }
  }

  std::optional<CommunicationSite> shift_in(const Choices& found) {
    std::vector<CommunicationSite> gained;
    for (const CommunicationSite site : space_.changed(chosen_, found)) {
      if (site != sites_[0] && space_.bytes(site, found) != space_.bytes(site, chosen_)) gained.push_back(site);
    }
    const bool is_shift = gained.size() == 1 && space_.bytes(gained[0], chosen_) == 0 &&
                          std::abs(space_.bytes(gained[0], found) - bytes_) <= kTolerance * bytes_;
    return is_shift ? std::optional(gained[0]) : std::nullopt;
  }

  PlanSpace& space_;
  const Choices& chosen_;
  std::vector<CommunicationSite> sites_;  // The one asked about, and those to which its collective can shift.
  double bytes_;
  Neighbourhood near_;
};

}  // namespace

Reason find_reason(const Plan& plan, PlanSpace& space, CommunicationSite site) {
  return CollectiveInquiry(plan, space, site).conclude();
}

WholeReason find_reason(const Plan& plan, PlanSpace& space, TensorId tensor) {
  const Formulation::LayoutVariable own = space.naming(tensor);
  const auto is_whole = [&](std::int32_t choice, std::int32_t = 0) { return space.layout(own, choice).splits.empty(); };
  const Neighbourhood near(plan, space, {&own.variable, 1});
  const solver::Ban ban{own.variable, own.variable, is_whole};
  const std::optional<Choices> split = near.under({&ban, 1});
  return {near.conclude(split, [&](const Choices& found) { return !is_whole(found[own.variable]); }),
          split ? space.layout(own, (*split)[own.variable]) : Layout()};
}

}  // namespace shardwright
