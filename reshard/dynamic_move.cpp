#include "reshard/dynamic_move.h"

#include <algorithm>

#include "core/layout/intersection.h"
#include "core/layout/varying.h"

namespace shardwright {
namespace {

// How many axes the two have in common, from the front.
std::size_t shared_front(const Axes& a, const Axes& b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

bool keeps_pieces_in_line(const TensorType& type, int dim, const Layout& from, const MoveStep& step) {
  const Axes before = length_axes(type, from.splits, dim), after = length_axes(type, step.result.splits, dim);
  const std::size_t kept = shared_front(before, after);
  const std::span<const Axis> lost = std::span(before).subspan(kept), gained = std::span(after).subspan(kept);
  // At the typical length, a rank may lack nothing only because its piece is empty.
  const auto is_free = [&](Axis axis) { return independent(axis, used_axes(from)); };
  if (!step.collective || before == after) return lost.empty() && std::ranges::all_of(gained, is_free);
  if (fixed_splits(type, from.splits, dim) != fixed_splits(type, step.result.splits, dim)) return false;
  if (dim == step.concat_dim) return gained.empty() && std::ranges::equal(lost, step.group);
  return dim == step.split_dim && lost.empty() && std::ranges::is_permutation(gained, step.group);
}

}  // namespace

bool admits(const TensorType& type, const Layout& from, const Move& move) {
  if (type.varying.empty() || elements(type.shape) == 0) return true;
  const Layout* layout = &from;
  for (const MoveStep& step : move) {
    const auto is_in_line = [&](const Varying& each) { return keeps_pieces_in_line(type, each.dim, *layout, step); };
    if (step.is_flat() || !admits(type, step.result.splits) || !std::ranges::all_of(type.varying, is_in_line))
      return false;
    layout = &step.result;
  }
  return true;
}

Move gathering_move(const TensorType& type, const Layout& from, const Layout& to, const Machine& machine) {
  const auto bytes_in = [&](const Layout& layout) {
    return held_elements(layout, type.shape, machine.mesh()) * (bits_of(type.dtype) / 8.0) / machine.mesh().devices();
  };
  Move move;
  Layout layout = from;
  if (!from.pending.empty() && (from.pending != to.pending || from.reduction != to.reduction)) {
    layout = {from.splits};
    const Cost cost =
        machine.collective(CollectiveKind::all_reduce, from.pending, all_reduce_bytes(bytes_in(layout), from.pending));
    move.push_back({CollectiveKind::all_reduce, from.pending, kFlat, kFlat, layout, cost});
  }
  const auto gather = [&](int dim, const Axes& group) {
    if (group.empty()) return;
    const double before = bytes_in(layout);
    const auto is_gathered = [&](const Split& split) { return std::ranges::count(group, split.axis) > 0; };
    layout.splits.erase(std::ranges::remove_if(layout.splits, is_gathered).begin(), layout.splits.end());
    const Cost cost = machine.collective(CollectiveKind::all_gather, group, bytes_in(layout) - before);
    move.push_back({CollectiveKind::all_gather, group, kFlat, dim, layout, cost});
  };
  for (int dim = 0; dim < type.shape.size(); ++dim) {
    const Splits fixed = fixed_splits(type, from.splits, dim);
    if (fixed != fixed_splits(type, to.splits, dim)) gather(dim, axes_of(fixed));
    const Axes axes = length_axes(type, from.splits, dim);
    gather(dim, Axes(axes.begin() + shared_front(axes, length_axes(type, to.splits, dim)), axes.end()));
  }
  if (layout != to) move.push_back({.result = to});
  return move;
}

}  // namespace shardwright
