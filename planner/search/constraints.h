// Narrowing the candidates by where mesh axes may lie. Recipes and microbatches are both stated this way.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "planner/search/candidates.h"

namespace shardwright {

// Where some axes may lie among a call's factors, or a tensor's dimensions. Data parallelism is
// {dp, all, on = the batch}.
struct Constraint {
  enum class Need : std::uint8_t { any, all, none };  // How much of the axes must split something.

  Axes axes;
  Need need = Need::any;
  Splits on;                // If there are any, the only digits that they may cut.
  Splits off;               // Digits that they may not cut.
  bool are_paired = false;  // Of a call: it pairs exactly these axes, and nothing else is asked.

  bool operator==(const Constraint&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const Constraint& constraint) {
    return H::combine(std::move(state), constraint.axes, constraint.need, constraint.on, constraint.off,
                      constraint.are_paired);
  }
};

using Constraints = absl::InlinedVector<Constraint, 3>;

// A digit that is all of a dimension or a factor.
Split whole_digit(std::int32_t dim, std::int64_t extent);

// Keeps the choices that break the constraints least. So one is always left: a weight that no axis can split stays
// whole under a constraint that it be split.
class Narrowing {
 public:
  // Not for candidates that have gradients.
  explicit Narrowing(Candidates& candidates) : candidates_(candidates) {}

  void node(std::int32_t node, const Constraints& constraints);
  void layouts(ChoicesId& choices, const Constraints& constraints);

 private:
  Candidates& candidates_;
  absl::flat_hash_map<std::pair<std::int32_t, Constraints>, std::int32_t> classes_;
  absl::flat_hash_map<std::pair<ChoicesId, Constraints>, ChoicesId> choices_;
};

// The class with those of its choices, in that order.
NodeClass select(const NodeClass& all, std::span<const std::int32_t> choices, LayoutTable& layouts);

}  // namespace shardwright
