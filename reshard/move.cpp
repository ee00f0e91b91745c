// - A rank that holds all that it needs only slices. Any other receives what it lacks, from the nearest replica.
// - On unequal links, ranks that share a fast link and want the same elements may each fetch a part and pool them.
// - From a pending source, ranks first drop what the target does not want. A ReduceScatter follows where the target is
//   split, and an AllReduce elsewhere. Replicas may share out that work.
// - For a pending target, all replicas but one become the reduction's identity, and nothing is sent.
//
// At equal times the fewest bytes win. The cost of an even move has a closed form, and does not grow with the devices.
#include "reshard/move.h"

#include <algorithm>
#include <limits>

#include "core/layout/intersection.h"
#include "core/layout/layout_edits.h"
#include "reshard/dynamic_move.h"

namespace shardwright {
namespace {

constexpr Cost kImpossible{std::numeric_limits<double>::infinity(), 0};

// The ways to move between two layouts with the same pending axes.
enum class Route : std::uint8_t { direct, through_fast_axes };
// How many collectives a direct move is made of.
enum class Collectives : std::uint8_t { collective_by_dim, collective_by_link, one_collective };
// Whether ranks that hold copies of a pending sum each reduce all of it, or a part.
enum class Division : std::uint8_t { repeated, shared };
// What becomes of pending axes on which the target has no split.
enum class Reducing : std::uint8_t { all_reduce, scatter, scatter_fast_link_first };

// Takes the first of the cheapest `ways`. `attempt(way, out)` returns a way's cost, and appends its steps to `out`
// unless that is null, so the code that costs a move is the code that records it.
template <typename Way, typename Attempt>
Cost cheapest(std::initializer_list<Way> ways, Move* out, const Attempt& attempt) {
  Way best = *ways.begin();
  Cost least = kImpossible;
  for (const Way way : ways) {
    if (const Cost cost = attempt(way, nullptr); cheaper(cost, least)) {
      best = way;
      least = cost;
    }
  }
  return out ? attempt(best, out) : least;
}

template <typename Predicate>
Splits filtered(const Splits& splits, const Predicate& keep) {
  Splits kept;
  std::ranges::copy_if(splits, std::back_inserter(kept), keep);
  return kept;
}

class Mover {
 public:
  Mover(const TensorType& type, const Machine& machine)
      : shape_(type.shape),
        machine_(machine),
        mesh_(machine.mesh()),
        all_axes_(mesh_.axes()),
        mean_bytes_(bits_of(type.dtype) / 8.0 / mesh_.devices()) {}

  Cost move(const Layout& from, const Layout& to, Move* out) const {
    if (from == to) return {};
    Cost cost;
    if (elements(shape_) != 0) {
      const Axes settled = from.reduction == to.reduction ? without(from.pending, to.pending) : from.pending;
      const Axes kept = without(from.pending, settled);
      if (kept.empty() && to.pending.empty()) {
        cost = settled.empty() ? redistribute(from, to, out) : reduce_pending(from, settled, to, out);
      } else {
        // Parts that nest neither way cannot stay pending.
        Axes together = without(to.pending, kept);
        together.insert(together.end(), kept.begin(), kept.end());
        const bool nested = sorted(together) == to.pending;
        const Layout goal = with_pending(to, nested ? kept : Axes(), from.reduction);
        const Axes gone = nested ? settled : from.pending;
        cost = gone.empty() ? redistribute(from, goal, out) : reduce_pending(from, gone, goal, out);
      }
    }
    // Slicing is costed only where it is all that a move does, so that a layout which needs none is preferred.
    const Cost slicing = cost.seconds == 0 ? Cost{machine_.device().seconds(0, 2 * held_bytes(to)), 0} : Cost{};
    if (out) finish(to, slicing, *out);
    return cost + slicing;
  }

 private:
  static void finish(const Layout& to, const Cost& slicing, Move& move) {
    if (!move.empty()) join_parts(move.back().result.splits);
    if (!move.empty() && !move.back().collective) move.pop_back();
    if (move.empty() || move.back().result != to) move.push_back({.result = to, .cost = slicing});
  }

  double held_bytes(const Layout& layout) const { return held_elements(layout, shape_, mesh_) * mean_bytes_; }

  double lacking_bytes(const Layout& from, const Layout& to) const {
    return lacking_elements(from, to, shape_, mesh_) * mean_bytes_;
  }

  Axes free_axes(const Layout& layout) const { return without(all_axes_, used_axes(layout)); }

  static void record_slice(const Layout& result, Move* out) {
    if (!out) return;
    if (!out->empty() && !out->back().collective) out->pop_back();
    out->push_back({.result = result});
  }

  Cost record(CollectiveKind kind, const Axes& group, double bytes, const Layout& result, Move* out,
              int split_dim = kFlat, int concat_dim = kFlat) const {
    const Cost cost = machine_.collective(kind, group, bytes);
    if (out) out->push_back({kind, group, split_dim, concat_dim, result, cost});
    return cost;
  }

  // Drops what `to` does not want of this rank along the axes on which it holds copies.
  void slice_towards(Layout& layout, const Layout& to, Move* out) const {
    if (!adopt_splits(layout.splits, to.splits, free_axes(layout)).empty()) record_slice(layout, out);
  }

  // A move that leaves the same axes pending.
  Cost redistribute(const Layout& from, const Layout& to, Move* out) const {
    const double bytes = lacking_bytes(from, to);
    if (bytes == 0) {
      record_slice(to, out);
      return {};
    }
    // On equal links nothing beats one step at the bound, whichever collective makes it.
    if (machine_.is_uniform())
      return out ? direct(from, to, bytes, out) : machine_.collective(CollectiveKind::exchange, all_axes_, bytes);
    return cheapest({Route::direct, Route::through_fast_axes}, out, [&](Route way, Move* steps) {
      return way == Route::direct ? direct(from, to, bytes, steps) : through_fast_axes(from, to, steps);
    });
  }

  Cost direct(Layout from, Layout to, double bytes, Move* out) const {
    align(from.splits, to.splits);
    slice_towards(from, to, out);
    const Splits lost = unmatched(from.splits, to.splits);
    const auto alike = [&](const Split& split) { return machine_.link(split.axis) == machine_.link(lost[0].axis); };
    const bool one_link = std::ranges::all_of(lost, alike);
    const bool gathers = to.windows.empty() && unmatched(to.splits, from.splits).empty();
    const CollectiveKind kind = gathers ? CollectiveKind::all_gather : CollectiveKind::exchange;
    const Axes group = axes_of(lost);
    const Cost at_once = machine_.collective(kind, group, bytes);
    if (one_link && !out) return at_once;
    using enum Collectives;
    return cheapest({collective_by_dim, collective_by_link, one_collective}, out, [&](Collectives way, Move* steps) {
      if (way == one_collective) return record(kind, group, bytes, to, steps);
      if (!to.windows.empty() || (way == collective_by_link && !mixes_links(lost))) return kImpossible;
      const Cost named = by_named_collectives(from, to, way == collective_by_link, steps);
      // On one link a move costs one collective over its ranks. Cutting that by axes could save hops, but only on a
      // mesh that happens to name the parts.
      return one_link && cheaper(named, at_once) ? kImpossible : named;
    });
  }

  // Whether some dimension loses splits over two kinds of link.
  bool mixes_links(const Splits& lost) const {
    return std::ranges::adjacent_find(lost, [&](const Split& a, const Split& b) {
             return a.dim == b.dim && !go_together(a, b, true);
           }) != lost.end();
  }

  // One collective for each dimension, and with `by_link` for each kind of link.
  Cost by_named_collectives(Layout layout, const Layout& to, bool by_link, Move* out) const {
    Cost cost;
    for (Splits lost; !(lost = unmatched(layout.splits, to.splits)).empty();) {
      std::optional<Cost> step = all_to_all(layout, lost, to, by_link, out);
      cost += step ? *step : all_gather(layout, lost, by_link, out);
      slice_towards(layout, to, out);
    }
    record_slice(to, out);
    return cost;
  }

  bool go_together(const Split& a, const Split& b, bool by_link) const {
    return a.dim == b.dim && (!by_link || machine_.link(a.axis) == machine_.link(b.axis));
  }

  // Takes some of the `lost` splits to the dimension on which `to` has their axes, if there is room.
  std::optional<Cost> all_to_all(Layout& layout, const Splits& lost, const Layout& to, bool by_link, Move* out) const {
    const auto destination = [&](const Split& split) {
      const Split* there = std::ranges::find(to.splits, split.axis, &Split::axis);
      return there == to.splits.end() ? split.dim : there->dim;
    };
    for (const Split& first : lost) {
      const int dim = destination(first);
      if (dim == first.dim) continue;
      const Splits batch = filtered(
          lost, [&](const Split& split) { return go_together(split, first, by_link) && destination(split) == dim; });
      Layout next = layout;
      const Axes group = axes_of(batch);
      if (remove_splits(next.splits, batch).size() != batch.size()) continue;
      if (adopt_splits(next.splits, to.splits, group).size() != group.size()) continue;
      const Cost cost =
          record(CollectiveKind::all_to_all, group, lacking_bytes(layout, next), next, out, dim, first.dim);
      layout = std::move(next);
      return cost;
    }
    return std::nullopt;
  }

  // The slowest link goes first, while the slices are smallest.
  Cost all_gather(Layout& layout, const Splits& lost, bool by_link, Move* out) const {
    const Split slowest = std::ranges::min(lost, {}, [&](const Split& s) { return machine_.link(s.axis).bandwidth; });
    const double before = held_bytes(layout);
    const Splits batch = filtered(lost, [&](const Split& split) { return go_together(split, slowest, by_link); });
    const Axes group = axes_of(remove_splits(layout.splits, batch));
    return record(CollectiveKind::all_gather, group, held_bytes(layout) - before, layout, out, kFlat, slowest.dim);
  }

  // Ranks that want the same elements and share a fast link each fetch a part of them, and then pool the parts.
  Cost through_fast_axes(const Layout& from, const Layout& to, Move* out) const {
    const double slow = machine_.link(axes_of(unmatched(from.splits, to.splits))).bandwidth;
    Axes spare;
    std::ranges::copy_if(free_axes(to), std::back_inserter(spare),
                         [&](Axis axis) { return machine_.link(axis).bandwidth > slow; });
    if (spare.empty() || !to.windows.empty()) return kImpossible;
    Layout parts = to;
    for (const Axis axis : without(spare, adopt_splits(parts.splits, from.splits, spare))) {
      if (!split_anywhere(parts.splits, axis, shape_, from.splits)) return kImpossible;
    }
    const double fetched = lacking_bytes(from, parts), pooled = lacking_bytes(parts, to);
    if (fetched == 0 || pooled == 0) return kImpossible;
    const Cost fetching = direct(from, parts, fetched, out);
    return fetching + direct(parts, to, pooled, out);
  }

  // Reduces along `axes`. Copies along the free axes may first share out the work, to be gathered again later.
  Cost reduce_pending(Layout from, const Axes& axes, const Layout& to, Move* out) const {
    slice_towards(from, to, out);
    const Axes spare = free_axes(from);
    if (spare.empty()) return reduce(from, axes, to, out);
    return cheapest({Division::repeated, Division::shared}, out, [&](Division way, Move* steps) {
      if (way == Division::repeated) return reduce(from, axes, to, steps);
      // The places that `to` has for the reduced axes are kept for them.
      Layout shared = from;
      const Axes reserved =
          adopt_splits(shared.splits, filtered(to.splits, [](const Split& s) { return s.uneven == 0; }), axes);
      for (const Axis axis : spare) {
        if (!split_anywhere(shared.splits, axis, shape_, to.splits)) return kImpossible;
      }
      shared.splits =
          filtered(shared.splits, [&](const Split& s) { return std::ranges::count(reserved, s.axis) == 0; });
      record_slice(shared, steps);
      return reduce(shared, axes, to, steps);
    });
  }

  // The fastest link goes first, while the slices are largest.
  Axes fastest(const Axes& axes) const {
    const Axis best = std::ranges::max(axes, {}, [&](Axis axis) { return machine_.link(axis).bandwidth; });
    Axes alike;
    std::ranges::copy_if(axes, std::back_inserter(alike),
                         [&](Axis axis) { return machine_.link(axis) == machine_.link(best); });
    return alike;
  }

  Cost reduce(const Layout& from, const Axes& axes, const Layout& to, Move* out) const {
    if (axes.empty()) return redistribute(from, to, out);
    const Axes first = fastest(axes);
    constexpr auto kFastFirst = Reducing::scatter_fast_link_first;
    return cheapest({Reducing::all_reduce, Reducing::scatter, kFastFirst}, out, [&](Reducing way, Move* steps) {
      if (way == kFastFirst && first.size() == axes.size()) return kImpossible;
      Layout layout = from;
      Splits scattered = from.splits;
      const Axes& now = way == kFastFirst ? first : axes;
      const Axes homeless = without(now, adopt_splits(scattered, to.splits, now));
      if (way == Reducing::scatter && homeless.empty()) return kImpossible;
      for (const Axis axis : way == Reducing::all_reduce ? Axes() : homeless) {
        if (!split_anywhere(scattered, axis, shape_, to.splits)) return kImpossible;
      }
      Cost cost = reduce_scatter(layout, scattered, steps);
      if (way == Reducing::all_reduce && !homeless.empty()) cost += all_reduce(layout, homeless, steps);
      return cost + reduce(layout, without(axes, now), to, steps);
    });
  }

  // To `scattered`, which adds splits on pending axes.
  Cost reduce_scatter(Layout& layout, const Splits& scattered, Move* out) const {
    Cost cost;
    for (Splits added; !(added = unmatched(scattered, layout.splits)).empty();) {
      const int dim = std::ranges::max(added, {}, [&](const Split& s) { return machine_.link(s.axis).bandwidth; }).dim;
      const Axes group = axes_of(on_dim(added, dim));
      for (const Split& split : on_dim(added, dim)) insert(layout.splits, split);
      layout = with_pending(layout, without(layout.pending, group), layout.reduction);
      cost +=
          record(CollectiveKind::reduce_scatter, group, held_bytes(layout) * (group_size(group) - 1), layout, out, dim);
    }
    return cost;
  }

  Cost all_reduce(Layout& layout, const Axes& group, Move* out) const {
    layout = with_pending(layout, without(layout.pending, group), layout.reduction);
    return record(CollectiveKind::all_reduce, group, all_reduce_bytes(held_bytes(layout), group), layout, out);
  }

  const Shape& shape_;
  const Machine& machine_;
  const Mesh& mesh_;
  Axes all_axes_;
  double mean_bytes_;  // What one element on one rank adds to the mean.
};

}  // namespace

Move plan_move(const TensorType& type, const Layout& from, const Layout& to, const Machine& machine) {
  Move move;
  Mover(type, machine).move(from, to, &move);
  if (!admits(type, from, move)) move = gathering_move(type, from, to, machine);
  return move;
}

Cost move_cost(const TensorType& type, const Layout& from, const Layout& to, const Machine& machine) {
  if (type.varying.empty()) return Mover(type, machine).move(from, to, nullptr);
  Cost cost;
  for (const MoveStep& step : plan_move(type, from, to, machine)) cost += step.cost;
  return cost;
}

double least_bytes(const TensorType& type, const Layout& from, const Layout& to, const Mesh& mesh) {
  const double mean_bytes = bits_of(type.dtype) / 8.0 / mesh.devices();
  const Axes settled = from.reduction == to.reduction ? without(from.pending, to.pending) : from.pending;
  if (settled.empty()) return lacking_elements(from, to, type.shape, mesh) * mean_bytes;
  // Joining n operands takes n - 1 messages, and each further rank that wants the result one more.
  const double results = static_cast<double>(elements(type.shape)) * group_size(without(from.pending, settled));
  return (results * (group_size(settled) - 2) + held_elements(to, type.shape, mesh)) * mean_bytes;
}

}  // namespace shardwright
