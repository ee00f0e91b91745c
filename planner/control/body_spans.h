// How bodies change the lifetimes of values. Times are positions in BoundGraph::nodes, and ends are exclusive.
//
// A link takes no memory: the value that is given to it lives on. What a loop reads from outside lives through its last
// round, and what it stacks is there from its first. One branch's values are gone before the next's are made.
#pragma once

#include <vector>

#include "planner/control/nesting.h"

namespace shardwright {

class BodySpans {
 public:
  explicit BodySpans(const BoundGraph& bound);

  // When the node at `position` is done with the copy of an operand that it gets.
  std::int64_t holds_until(std::int32_t position) const;
  // The end of the outermost loop in which the node reads a value that is made before it, in `home`; or else 0.
  std::int64_t rereads_until(std::int32_t position, BodyId home) const;
  // When its result starts to take memory.
  std::int64_t makes_from(std::int32_t position) const;

 private:
  const BoundGraph& bound_;
  std::vector<Interval> spans_;  // By body.
};

// As lives_of() in cost/memory.h, for a program that was instantiated from `bound`.
std::vector<Interval> lives_with_bodies(const BoundGraph& bound, const RankProgram& program);

}  // namespace shardwright
