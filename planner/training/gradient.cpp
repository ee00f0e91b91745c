#include "planner/training/gradient.h"

namespace shardwright {
namespace {

Axes replicated_axes(const Layout& layout, const Mesh& mesh) { return without(mesh.axes(), used_axes(layout)); }

// The transpose of a move from `from`: its steps in reverse, each between the gradients' layouts.
Move transposed(const Move& move, const Layout& from, const Mesh& mesh, const Axes& equal) {
  Move back;
  for (std::size_t i = move.size(); i-- > 0;) {
    MoveStep& step = back.emplace_back(move[i]);
    if (step.collective) step.collective = transposed(*step.collective);
    std::swap(step.split_dim, step.concat_dim);
    step.result = gradient_layout(i == 0 ? from : move[i - 1].result, mesh, equal);
  }
  return back;
}

}  // namespace

Layout gradient_layout(const Layout& layout, const Mesh& mesh, const Axes& equal) {
  return with_pending({.splits = layout.splits, .windows = layout.windows},
                      without(replicated_axes(layout, mesh), equal), Reduction::sum);
}

Axes idle_axes(const Strategy& strategy, const Mesh& mesh) {
  return without(without(mesh.axes(), axes_of(strategy.splits)), strategy.passing);
}

Axes equal_for_results(const FactorMap& map, const Strategy& strategy, const Axes& equal, bool is_mirrored) {
  Axes axes = equal;
  // A decomposition has already combined its ranks' parts, so each rank needs the whole gradient of what they share.
  const Decomposition* decomposition = is_mirrored ? nullptr : decomposition_for(map, strategy);
  if (decomposition) std::ranges::copy(axes_on(strategy, decomposition->factors), std::back_inserter(axes));
  return axes;
}

Move gradient_move(const TensorType& type, LayoutPair from, LayoutPair to, const Machine& machine, bool is_mirrored) {
  if (!is_mirrored && from.tensor.windows.empty()) return plan_move(type, from.gradient, to.gradient, machine);
  const Mesh& mesh = machine.mesh();
  const Axes equal = replicated_axes(from.gradient, mesh);
  Move move = transposed(plan_move(type, to.tensor, from.tensor, machine), to.tensor, mesh, equal);
  std::ranges::move(plan_move(type, move.empty() ? from.gradient : move.back().result, to.gradient, machine),
                    std::back_inserter(move));
  return move;
}

CollectiveKind transposed(CollectiveKind kind) {
  if (kind == CollectiveKind::all_gather) return CollectiveKind::reduce_scatter;
  return kind == CollectiveKind::reduce_scatter ? CollectiveKind::all_gather : kind;
}

}  // namespace shardwright
