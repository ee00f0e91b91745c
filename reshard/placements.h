// The ways to put axes on a call's factors, in order of a lower bound on the time to move its operands there.
//
// For MatMul on a=2,b=4 with operands [a, b] and [a, b], the placement {a: m, b: n} leaves the first operand without
// `b`, so a rank lacks at least 3/4 of what it needs of it. That follows from the sizes alone, with no layout built.
#pragma once

#include <optional>
#include <queue>
#include <span>
#include <vector>

#include "core/strategy/enumerate.h"
#include "cost/machine.h"

namespace shardwright {

// A best-first search that places one axis at a time. The arguments must outlive it.
class PlacementQueue {
 public:
  PlacementQueue(const FactorMap& map, std::span<const std::optional<Layout>> given, std::span<const Cuts> cuts,
                 const Axes& axes, const Machine& machine);

  // The next, with a place for each axis. None if the moves of all that are left take longer than `seconds`.
  std::optional<Placement> next(double seconds);

 private:
  static constexpr int kCopies = -1, kAddends = -2;

  struct Arrival {
    const TensorMap* tensor;
    double bytes;
    absl::InlinedVector<int, 4> along;    // By axis: the dimension that it splits, kCopies or kAddends.
    absl::InlinedVector<int, 8> dims_of;  // By factor: the dimension that has it, or kAbsent.
  };
  // Some of the axes, and the best that a collective over one of them can do.
  struct Level {
    std::uint32_t axes = 0;  // A bit for each.
    Link link;
  };
  // What a rank must receive over a level's links.
  struct Traffic {
    double bytes;
    int collectives;
  };
  struct Entry {
    double seconds;
    Placement places;  // Of the first axes.

    bool operator>(const Entry& other) const {
      return seconds != other.seconds ? seconds > other.seconds : places > other.places;
    }
  };

  void add_arrival(const TensorMap& tensor, const Layout& layout);
  bool divides_evenly(const Placement& places, FactorId factor) const;
  Traffic least_traffic(const Arrival& arrival, const Placement& places, const Level& level) const;
  double least_seconds(const Placement& places) const;

  const FactorMap& map_;
  std::span<const Cuts> cuts_;
  const Axes& axes_;
  double devices_;
  Level all_, slow_;
  absl::InlinedVector<FactorId, 8> places_;
  absl::InlinedVector<Arrival, 3> arrivals_;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> open_;
};

}  // namespace shardwright
