// How a node runs other graphs, its bodies. It is either a branch, which runs one of them, or a loop, each iteration of
// which is a round. Indices of the node's inputs count the implicit ones last.
//
// A scan (h, ys) = Scan(h0, xs), whose body is (h', y) = f(h, x), has
//   feeds  = {{.input = 0, .state = 0}, {.input = 1, .sliced = 0}}
//   yields = {{.output = 0}, {.output = 1, .stacked = 0}}
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "core/support/refusal.h"
#include "planner/graph/graph.h"

namespace shardwright {

struct Control {
  // Where an input of the bodies comes from.
  struct Feed {
    int input = kAbsent;        // Of the node. If absent, the body declares the type, as it does of a loop's counter.
    std::optional<int> sliced;  // The dimension of which each round gets one position. It may count from the back.
    int state = kAbsent;        // The node's output whose latest value takes its place after the first round.
  };

  // Where an output of the node comes from.
  struct Yield {
    int output;                  // Of the bodies.
    std::optional<int> stacked;  // A new dimension, with a position for each round. It may count from the back.
  };

  static constexpr std::size_t kThenBody = 0, kElseBody = 1;  // Of a branch.
  // A loop whose trip count is not known is costed at the first. A limit above the second is taken for "no limit".
  static constexpr std::int64_t kDefaultTrips = 16, kMostCostedTrips = 1 << 24;

  std::vector<Graph> bodies;
  std::vector<Feed> feeds;
  std::vector<Yield> yields;
  int condition = kAbsent;  // The input that is true for a branch's kThenBody, or for a loop to start.
  int rounds = kAbsent;     // The input that limits a loop's rounds.
  int goes_on = kAbsent;    // The body's output that is true for a further round.
  bool is_branch = false;
  bool is_indexed = false;            // The condition is the number of the branch's body, clamped.
  std::optional<std::int64_t> trips;  // Of a loop that has just so many, and no `rounds`.
  std::int64_t expected_trips = kDefaultTrips;
  bool is_always_inlined = false;  // The host wants its bodies' layouts, however small they are.

  std::size_t body_for(std::int64_t value) const {
    if (is_indexed) return std::clamp<std::int64_t>(value, 0, std::ssize(bodies) - 1);
    return value != 0 ? kThenBody : kElseBody;
  }

  // From the loop's limit, if that is known.
  std::int64_t costed_trips(std::optional<std::int64_t> limit) const {
    return limit && *limit <= kMostCostedTrips ? std::max<std::int64_t>(*limit, 1) : expected_trips;
  }
};

// A feed's or a yield's dimension, counted from the front.
inline int checked_dim(int dim, std::size_t rank) {
  const auto count = static_cast<int>(rank);
  if (dim < -count || dim >= count) refuse("it has no dimension {} to go along", dim);
  return dim < 0 ? dim + count : dim;
}

}  // namespace shardwright
