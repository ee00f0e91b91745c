// From a model with branches and loops to one flat graph, as nesting.h describes it.
#pragma once

#include <map>
#include <set>
#include <string>

#include "planner/control/nesting.h"

namespace shardwright {

// What binding has found out about a branch or loop that is inlined.
struct Inlining {
  std::optional<std::size_t> taken;        // The body of a branch whose condition is known.
  std::set<std::pair<int, int>> changing;  // The feed and the dimension of each extent that a loop's rounds change.
};

using Inlinings = std::map<const Control*, Inlining>;

// Whether an input of a body is just the operand of its node, under the body's name for it.
inline bool is_passed_on(const Control::Feed& feed) {
  return feed.input != kAbsent && !feed.sliced && feed.state == kAbsent;
}

// Any other branch or loop stays one node. A tensor of a body keeps its name if no other has it. Otherwise it gets the
// body's too, as in "h@then", "h@else" and, for the second loop, "h@body2".
Nesting inline_bodies(const Graph& model, const Inlinings& inlinings);

}  // namespace shardwright
