// The layouts of gradients, and the moves between them.
//
// A gradient is split as its tensor is, and is replicated along the axes on which the tensor is pending. Along an axis
// on which the tensor is replicated there is a choice: the ranks hold addends of the gradient, as those of a
// data-parallel weight do, or equal copies, as those of a norm between two tensor-parallel products do.
#pragma once

#include <vector>

#include "core/strategy/strategy.h"
#include "reshard/move.h"

namespace shardwright {

// The gradient is pending along the axes on which `layout` is replicated, but for the `equal` ones.
Layout gradient_layout(const Layout& layout, const Mesh& mesh, const Axes& equal = {});

// Those along which every rank makes the same call.
Axes idle_axes(const Strategy& strategy, const Mesh& mesh);

// Along which the gradients of a call's results are equal, if those of its operands are along `equal`.
Axes equal_for_results(const FactorMap& map, const Strategy& strategy, const Axes& equal, bool is_mirrored);

// A tensor's layout and its gradient's.
struct LayoutPair {
  const Layout& tensor;
  const Layout& gradient;
};

// The gradient's way back over a move of the tensor that went from `to` to `from`. If `is_mirrored`, or if the move
// made halos, it is that move's transpose.
Move gradient_move(const TensorType& type, LayoutPair from, LayoutPair to, const Machine& machine, bool is_mirrored);

CollectiveKind transposed(CollectiveKind kind);

}  // namespace shardwright
