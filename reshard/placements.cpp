#include "reshard/placements.h"

#include <algorithm>
#include <array>

#include "core/support/limits.h"

namespace shardwright {

PlacementQueue::PlacementQueue(const FactorMap& map, std::span<const std::optional<Layout>> given,
                               std::span<const Cuts> cuts, const Axes& axes, const Machine& machine)
    : map_(map), cuts_(cuts), axes_(axes), devices_(machine.mesh().devices()) {
  all_ = {~std::uint32_t{0}, machine.ideal_link(machine.mesh().axes())};
  Axes slow;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (machine.ideal_link({axes[i]}).bandwidth == all_.link.bandwidth) continue;
    slow.push_back(axes[i]);
    slow_.axes |= std::uint32_t{1} << i;
  }
  slow_.link = machine.ideal_link(slow);
  places_.push_back(kIdle);
  for (FactorId factor = 0; factor < map.factors.size(); ++factor) {
    if (may_split(map, factor)) places_.push_back(factor);
  }
  const auto is_pending = [](const std::optional<Layout>& layout) { return layout && !layout->pending.empty(); };
  if (!map.linear.empty() && std::ranges::any_of(given, is_pending)) places_.push_back(kPassing);
  for (std::size_t input = 0; input < given.size(); ++input) {
    if (given[input] && map.inputs[input].use == Use::tensor) add_arrival(map.inputs[input], *given[input]);
  }
  open_.push({0, {}});
}

std::optional<Placement> PlacementQueue::next(double seconds) {
  while (!open_.empty() && open_.top().seconds <= seconds) {
    Placement places = open_.top().places;
    open_.pop();
    if (places.size() == axes_.size()) return places;
    places.emplace_back();
    for (const FactorId place : places_) {
      places.back() = place;
      if (const double least = least_seconds(places); least <= seconds) open_.push({least, places});
    }
  }
  return std::nullopt;
}

// What is left out here, a window or a part of an axis, only weakens the bound.
void PlacementQueue::add_arrival(const TensorMap& tensor, const Layout& layout) {
  if (std::ranges::count(tensor.dims, Fit::window, &DimMap::fit) > 0) return;
  Arrival& arrival = arrivals_.emplace_back();
  arrival.tensor = &tensor;
  arrival.bytes = static_cast<double>(elements(tensor.type.shape)) * bits_of(tensor.type.dtype) / 8;
  for (const Axis axis : axes_) {
    const Split* split = std::ranges::find(layout.splits, axis, &Split::axis);
    // A bias may stay pending along a reduced factor.
    const bool pends = !tensor.once && std::ranges::count(layout.pending, axis) > 0;
    arrival.along.push_back(split != layout.splits.end() ? split->dim : pends ? kAddends : kCopies);
  }
  arrival.dims_of.resize(map_.factors.size(), kAbsent);
  for (int dim = 0; dim < tensor.dims.size(); ++dim) {
    if (tensor.dims[dim].fit != Fit::exact) continue;
    for (const FactorId factor : tensor.dims[dim].factors) arrival.dims_of[factor] = dim;
  }
}

// Wherever the remaining axes go.
bool PlacementQueue::divides_evenly(const Placement& places, FactorId factor) const {
  std::int64_t parts = 1;
  for (std::size_t i = 0; i < axes_.size(); ++i) parts *= i >= places.size() || places[i] == factor ? axes_[i].size : 1;
  return cuts_[factor].empty() && map_.factors[factor].size % parts == 0;
}

// An axis that has no place yet is taken to shrink what a rank needs, and to leave it all that it has. So is
// one outside the level, along which the ranks can pool what they have and fetch.
PlacementQueue::Traffic PlacementQueue::least_traffic(const Arrival& arrival, const Placement& places,
                                                      const Level& level) const {
  double parts = 1, addends = 1, dropped = 1;
  std::array<std::int32_t, kMaxRank> left;  // By dimension: the ranks along the axes that leave it for another.
  const std::span<std::int32_t> leaving = std::span(left).first(arrival.tensor->dims.size());
  std::ranges::fill(leaving, 1);
  std::int32_t most_leaving = 1;
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    const std::int32_t size = axes_[i].size;
    if (!(level.axes >> i & 1)) {
      parts *= size;
      continue;
    }
    const int from = arrival.along[i];
    const bool is_placed = i < places.size(), is_on_factor = is_placed && places[i] != kIdle && places[i] != kPassing;
    if (from == kAddends && (is_placed ? places[i] != kPassing : places_.back() != kPassing)) addends *= size;
    // Part of an axis that is longer than its factor may go on to another.
    if (!is_placed || (is_on_factor && size > map_.factors[places[i]].size)) {
      parts *= size;
    } else if (const int to = is_on_factor ? arrival.dims_of[places[i]] : kAbsent; to == kAbsent) {
      if (from >= 0) dropped *= size;
    } else {
      parts *= size;
      if (from >= 0 && from != to && divides_evenly(places, places[i]))
        most_leaving = std::max(most_leaving, leaving[from] *= size);
    }
  }
  // The ranks along those axes want the same positions of the dimension, and only one of them has each. Axes that
  // leave different dimensions do not multiply: in a swap, the ranks on the diagonal lack nothing.
  const double needed = arrival.bytes / parts, held = needed / (dropped * most_leaving);
  const int fetches = held < needed ? 1 : 0;
  if (addends == 1) return {needed - held, fetches};
  // As in least_bytes(), with one more message for each result that no rank wants among those that hold its addends.
  const double each = arrival.bytes / devices_;
  return {needed + each * (addends - 2) + std::max(each - held, 0.0), 1 + fetches};
}

double PlacementQueue::least_seconds(const Placement& places) const {
  double seconds = 0;
  const auto time_on = [](const Link& link, Traffic traffic) {
    return traffic.collectives * link.latency + traffic.bytes / link.bandwidth;
  };
  for (const Arrival& arrival : arrivals_) {
    seconds += time_on(all_.link, least_traffic(arrival, places, all_));
    if (slow_.axes == 0) continue;
    const Traffic slow = least_traffic(arrival, places, slow_);
    seconds += time_on(slow_.link, slow) - time_on(all_.link, slow);
  }
  return seconds;
}

}  // namespace shardwright
