// Moves: the steps that take a tensor from one layout to another in the least estimated time.
//
// Any layout reaches any other in one Exchange, in which each rank receives exactly what it lacks. Named collectives
// are used where they take no longer, and several steps where they spare the slow links. A pending reduction is
// reduced first, on the smallest slices that pay.
//
// On tp=4, from `[_, _] sum(tp)` to `[tp, _]` is one ReduceScatter, and from `[tp, _]` to `[_, tp]` one AllToAll.
#pragma once

#include <optional>
#include <vector>

#include "core/layout/layout.h"
#include "core/program/primitives.h"
#include "cost/machine.h"

namespace shardwright {

// In place of a dimension: the members' pieces are flattened.
inline constexpr int kFlat = -1;

struct MoveStep {
  // None for a local step, which slices, and zeroes all but one copy along any axis that becomes pending.
  std::optional<CollectiveKind> collective;
  Axes group;
  int split_dim = kFlat;   // ReduceScatter, AllToAll.
  int concat_dim = kFlat;  // AllGather, AllToAll.
  Layout result;
  Cost cost;

  // Whether it is a collective whose members' pieces are packed into one flat buffer.
  bool is_flat() const {
    return collective && collective != CollectiveKind::all_reduce && split_dim == kFlat && concat_dim == kFlat;
  }
};

using Move = std::vector<MoveStep>;

// All extents must be known, and `from` has no windows.
Move plan_move(const TensorType& type, const Layout& from, const Layout& to, const Machine& machine);

// The sum of that move's costs, found without building it.
Cost move_cost(const TensorType& type, const Layout& from, const Layout& to, const Machine& machine);

// No move receives fewer bytes, as the mean over ranks. With nothing to reduce this is what the ranks lack, and a move
// on equal links reaches it.
double least_bytes(const TensorType& type, const Layout& from, const Layout& to, const Mesh& mesh);

}  // namespace shardwright
