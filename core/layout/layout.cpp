#include "core/layout/layout.h"

#include <algorithm>
#include <tuple>

#include "core/layout/digits.h"

namespace shardwright {
namespace {

const Interval* window_of(const Layout& layout, int dim, Rank rank) {
  const auto window = std::ranges::find(layout.windows, dim, &Window::dim);
  return window == layout.windows.end() ? nullptr : &window->intervals[group_position(window->axes, rank)];
}

}  // namespace

void insert(Splits& splits, const Split& split) {
  // A digit of extent 1 starts where the next one does.
  const auto later = [&](const Split& other) {
    return std::tuple(other.dim, other.outer, other.end()) > std::tuple(split.dim, split.outer, split.end());
  };
  splits.insert(std::ranges::find_if(splits, later), split);
}

void join_parts(Splits& splits) {
  for (std::size_t i = splits.size(); i-- > 1;) {
    Split& high = splits[i - 1];
    const Split& low = splits[i];
    if (high.axis.index == low.axis.index && high.axis.stride == low.axis.span() && high.dim == low.dim &&
        high.uneven == 0 && low.uneven == 0 && high.end() == low.outer) {
      high.axis = {low.axis.stride, high.axis.size * low.axis.size, low.axis.index};
      splits.erase(splits.begin() + i);
    }
  }
}

std::span<const Split> on_dim(const Splits& splits, int dim) {
  const Split* begin = splits.begin();
  while (begin != splits.end() && begin->dim < dim) ++begin;
  const Split* end = begin;
  while (end != splits.end() && end->dim == dim) ++end;
  return {begin, end};
}

Axes axes_of(std::span<const Split> splits) {
  Axes axes;
  for (const Split& split : splits) axes.push_back(split.axis);
  return axes;
}

Layout with_pending(Layout layout, const Axes& pending, Reduction reduction) {
  layout.pending = pending.empty() ? Axes() : sorted(pending);
  layout.reduction = layout.pending.empty() ? Reduction::sum : reduction;
  return layout;
}

Axes used_axes(const Layout& layout) {
  Axes axes = layout.pending;
  for (const Split& split : layout.splits) axes.push_back(split.axis);
  for (const Window& window : layout.windows) axes.insert(axes.end(), window.axes.begin(), window.axes.end());
  return axes;
}

bool is_even(const Layout& layout) {
  return layout.windows.empty() && std::ranges::all_of(layout.splits, [](const Split& s) { return s.uneven == 0; });
}

std::int64_t local_extent(std::span<const Split> splits, std::int64_t extent, Rank rank) {
  if (extent == kUnknown) return kUnknown;
  for_each_digit(splits, rank,
                 [&](const Split& digit, Interval held) { extent = extent / digit.extent() * held.length(); });
  return extent;
}

Runs local_indices(std::span<const Split> splits, std::int64_t extent, Rank rank) {
  // The runs count in units of extent / scale, and each digit makes the unit finer.
  Runs runs{{0, 1}};
  std::int64_t scale = 1;
  for_each_digit(splits, rank, [&](const Split& digit, Interval held) {
    const std::int64_t blocks = digit.outer / scale;
    Runs finer;
    for (const Interval run : runs) {
      for (std::int64_t block = run.begin * blocks; block < run.end * blocks; ++block) {
        append(finer, {block * digit.extent() + held.begin, block * digit.extent() + held.end});
      }
    }
    runs = std::move(finer);
    scale = digit.end();
  });
  if (extent == 0) return {};
  for (Interval& run : runs) run = {run.begin * (extent / scale), run.end * (extent / scale)};
  return runs;
}

bool is_contiguous(std::span<const Split> splits) {
  if (splits.empty()) return true;
  const auto gap = [](const Split& a, const Split& b) { return b.outer != (a.uneven != 0 ? a.outer : a.end()); };
  return splits.front().outer == 1 && std::ranges::adjacent_find(splits, gap) == splits.end();
}

std::int64_t local_extent(const Layout& layout, const Shape& shape, int dim, Rank rank) {
  const Interval* window = window_of(layout, dim, rank);
  return window ? window->length() : local_extent(on_dim(layout.splits, dim), shape[dim], rank);
}

Shape local_shape(const Layout& layout, const Shape& shape, Rank rank) {
  Shape local = shape;
  for (int dim = 0; dim < shape.size(); ++dim) local[dim] = local_extent(layout, shape, dim, rank);
  return local;
}

Runs local_indices(const Layout& layout, const Shape& shape, int dim, Rank rank) {
  const Interval* window = window_of(layout, dim, rank);
  if (!window) return local_indices(on_dim(layout.splits, dim), shape[dim], rank);
  Runs runs;
  append(runs, {0, std::max<std::int64_t>(window->end - shape[dim], 0)});
  append(runs, {window->begin, std::min(window->end, shape[dim])});
  return runs;
}

std::vector<Runs> local_indices(const Layout& layout, const Shape& shape, Rank rank) {
  std::vector<Runs> indices(shape.size());
  for (int dim = 0; dim < shape.size(); ++dim) indices[dim] = local_indices(layout, shape, dim, rank);
  return indices;
}

}  // namespace shardwright
