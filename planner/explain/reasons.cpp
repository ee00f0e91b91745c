#include "planner/explain/reasons.h"

#include <cmath>

#include "solver/score.h"

namespace shardwright {
namespace {

// Some two layers of a transformer.
constexpr std::size_t kVariablesFreed = 200;
constexpr int kMostShifts = 8;
// Bytes that differ by less than this part count as the same.
constexpr double kTolerance = 0.01;

using Pins = std::vector<const Pin*>;

class Inquiry {
 public:
  Inquiry(const Plan& plan, PlanSpace& space, CommunicationSite site, const Choices& chosen)
      : space_(space),
        chosen_(chosen),
        sites_{site},
        bytes_(space.bytes(site, chosen)),
        near_(solver::nearest(space.problem(), space.variables_of(site), kVariablesFreed)),
        // The solver's count is below the true peak, so it gets as much room as the plan truly has.
        limit_(solver::peak_usage(space.problem(), chosen) +
               std::max<std::int64_t>(plan.request.memory_limit() - plan.whole.estimate.memory.peak_bytes, 0)) {}

  Reason conclude() && {
    Reason reason;
    if (const std::optional<Choices> avoiding = avoid()) reason.next_best = space_.estimate(*avoiding);
    if (const std::optional<Choices> freed = relief({}, std::nullopt);
        freed && solver::peak_usage(space_.problem(), *freed) > limit_) {
      reason.without_limit = space_.estimate(*freed);
    }
    blame_pins(reason);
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

  // A pending sum slides through a reshape for nothing. Wherever the same bytes turn up at the same cost, they are
  // forbidden too.
  std::optional<Choices> avoid() {
    std::vector<solver::Ban> bans = space_.bans(sites_[0]);
    for (int shifts = 0;; ++shifts) {
      std::optional<Choices> found = solve({}, bans, limit_);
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

  // The best choices with these things lifted, if they are faster than the plan and send less of the collective.
  std::optional<Choices> relief(const Pins& lifted, std::optional<std::int64_t> limit) {
    std::optional<Choices> found = solve(lifted, {}, limit);
    if (!found || solver::exact_cost(space_.problem(), *found) >= solver::exact_cost(space_.problem(), chosen_))
      return std::nullopt;
    double bytes = 0;
    for (const CommunicationSite site : sites_) bytes += space_.bytes(site, *found);
    return bytes < (1 - kTolerance) * bytes_ ? found : std::nullopt;
  }

  // Lifts all the pins nearby, and puts back each that was not in the way, the farthest first.
  void blame_pins(Reason& reason) {
    Pins lifted;
    for (const solver::VariableId variable : near_) {
      const Pin* pin = space_.pin_of(variable);
      if (pin && std::ranges::count(lifted, pin) == 0) lifted.push_back(pin);
    }
    std::optional<Choices> best = lifted.empty() ? std::nullopt : relief(lifted, limit_);
    if (!best) return;
    for (std::size_t i = lifted.size(); i-- > 0;) {
      Pins fewer = lifted;
      fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(i));
      std::optional<Choices> found = relief(fewer, limit_);
      if (!found) continue;
      best = std::move(found);
      lifted = std::move(fewer);
    }
    if (lifted.empty()) return;
    reason.pins = std::move(lifted);
    reason.without_pins = space_.estimate(*best);
  }

  PlanSpace& space_;
  const Choices& chosen_;
  std::vector<CommunicationSite> sites_;  // The one asked about, and those to which its collective can shift.
  double bytes_;
  std::vector<solver::VariableId> near_;
  std::int64_t limit_;
};

}  // namespace

Reason find_reason(const Plan& plan, PlanSpace& space, CommunicationSite site) {
  return Inquiry(plan, space, site, space.chosen().value()).conclude();
}

}  // namespace shardwright
