#include "core/layout/intersection.h"

#include <algorithm>
#include <random>

#include "core/layout/digits.h"

namespace shardwright {
namespace {

// The size of the outer part at which a border of `other` falls inside `split`, if it divides it there; else 0.
std::int32_t cut_of(const Split& split, const Split& other) {
  if (split.uneven != 0) return 0;
  if (split.dim == other.dim) {
    for (const std::int64_t border : {other.outer, other.end()}) {
      if (border > split.outer && border < split.end() && border % split.outer == 0 && split.end() % border == 0) {
        return static_cast<std::int32_t>(border / split.outer);
      }
    }
  }
  const Axis axis = split.axis;
  if (axis.index != other.axis.index || axis == other.axis) return 0;
  for (const std::int32_t border : {other.axis.stride, other.axis.span()}) {
    if (border > axis.stride && border < axis.span() && border % axis.stride == 0 && axis.span() % border == 0) {
      return axis.span() / border;
    }
  }
  return 0;
}

bool cut_along(Splits& splits, const Splits& others) {
  const std::size_t before = splits.size();
  for (std::size_t i = 0; i < splits.size(); ++i) {
    for (const Split& other : others) {
      const std::int32_t outer = cut_of(splits[i], other);
      if (outer == 0) continue;
      const Split whole = splits[i];
      splits[i].axis = whole.axis.outer(outer);
      splits.insert(splits.begin() + i + 1,
                    {whole.dim, whole.axis.inner(whole.axis.size / outer), whole.outer * outer});
    }
  }
  return splits.size() > before;
}

bool is_aligned(const Splits& a, const Splits& b) {
  for (const Split& x : a) {
    for (const Split& y : b) {
      if (!same_digit(x, y) && !separate(x, y)) return false;
      if (x.axis.index == y.axis.index && x.axis != y.axis && !independent(x.axis, y.axis)) return false;
    }
  }
  return true;
}

// Each aligned even split is an equation between a digit and a coordinate, and keeps 1/size of the (element, rank)
// pairs, unless it closes a cycle of equations and so follows from the others. Returns the `pairs` that satisfy all.
std::int64_t satisfying(const Splits& from, const Splits& to, std::int64_t pairs) {
  const auto next = [&](const Split* split) {
    const auto* link = std::ranges::find_if(from, [&](const Split& other) { return same_digit(*split, other); });
    return link == from.end() ? to.end() : std::ranges::find(to, link->axis, &Split::axis);
  };
  std::int64_t divisor = 1;
  for (const Split& split : from) divisor *= split.axis.size;
  for (const Split& split : to) {
    const Split* walk = next(&split);
    while (walk < &split) walk = next(walk);  // A cycle is closed by its last split.
    if (walk != &split) divisor *= split.axis.size;
  }
  return pairs / divisor;
}

// Dimensions that share mesh axes, in either layout. The intersection is a product over these.
struct Component {
  std::uint64_t dims = 0;
  std::uint64_t axes = 0;  // By index.
};

absl::InlinedVector<Component, 4> components(const Layout& from, const Layout& to) {
  absl::InlinedVector<Component, 4> found;
  const auto link = [&](int dim, Axis axis) {
    Component joined{std::uint64_t{1} << dim, std::uint64_t{1} << axis.index};
    for (std::size_t i = found.size(); i-- > 0;) {
      if (!(found[i].dims >> dim & 1) && !(found[i].axes >> axis.index & 1)) continue;
      joined = {joined.dims | found[i].dims, joined.axes | found[i].axes};
      found.erase(found.begin() + i);
    }
    found.push_back(joined);
  };
  for (const Split& split : from.splits) link(split.dim, split.axis);
  for (const Split& split : to.splits) link(split.dim, split.axis);
  for (const Window& window : to.windows) {
    for (const Axis axis : window.axes) link(window.dim, axis);
  }
  return found;
}

Layout restricted(const Layout& layout, const Component& component) {
  Layout part;
  for (const Split& split : layout.splits) {
    if (component.dims >> split.dim & 1) part.splits.push_back(split);
  }
  for (const Window& window : layout.windows) {
    if (component.dims >> window.dim & 1) part.windows.push_back(window);
  }
  return part;
}

// Whether it has all the splits of `coarse`. What an uneven one means depends on those before it.
bool refines(const Splits& fine, const Splits& coarse) {
  const auto is_kept = [&](const Split& split) { return split.uneven == 0 && std::ranges::count(fine, split) > 0; };
  return std::all_of(std::ranges::mismatch(coarse, fine).in1, coarse.end(), is_kept);
}

// Over the (element, rank) pairs of one component, of which there are `pairs`, where a formula is known.
std::optional<std::int64_t> shared_in_closed_form(const Layout& from, const Layout& to, std::int64_t pairs) {
  if (!to.windows.empty()) return std::nullopt;
  if (refines(to.splits, from.splits)) return pairs / group_size(axes_of(to.splits));
  if (refines(from.splits, to.splits)) return pairs / group_size(axes_of(from.splits));
  if (!is_even(from) || !is_even(to)) return std::nullopt;
  Splits a = from.splits, b = to.splits;
  return align(a, b) ? std::optional(satisfying(a, b, pairs)) : std::nullopt;
}

// One dimension's intersection depends only on the coordinates of its own axes, so each value is worked out once.
class DimOverlap {
 public:
  DimOverlap(const Layout& from, const Layout& to, const Shape& shape, int dim, const Mesh& mesh)
      : from_(from), to_(to), shape_(shape), dim_(dim) {
    Axes parts = axes_of(on_dim(from.splits, dim));
    from_is_whole_ = parts.empty();
    for (const Split& split : on_dim(to.splits, dim)) parts.push_back(split.axis);
    for (const Window& window : to.windows) {
      if (window.dim == dim) parts.insert(parts.end(), window.axes.begin(), window.axes.end());
    }
    for (const Axis part : parts) {
      if (std::ranges::count(axes_, part.index, &Axis::index) == 0) axes_.push_back(mesh.axis(part.index));
    }
    known_.assign(group_size(axes_), -1);
  }

  std::int64_t at(Rank rank) {
    std::int64_t& length = known_[group_position(axes_, rank)];
    if (length >= 0) return length;
    return length = from_is_whole_ ? local_extent(to_, shape_, dim_, rank)
                                   : length_of(intersection(local_indices(from_, shape_, dim_, rank),
                                                            local_indices(to_, shape_, dim_, rank)));
  }

 private:
  const Layout& from_;
  const Layout& to_;
  const Shape& shape_;
  int dim_;
  bool from_is_whole_;
  Axes axes_;
  absl::InlinedVector<std::int64_t, 32> known_;
};

// Counting takes time in proportion to the ranks, and to the runs that each holds of a strided dimension.
bool is_long_to_count(const Layout& from, const Layout& to, std::int64_t ranks) {
  constexpr std::int64_t kFewRanks = 16, kMostRanks = 256, kMostRuns = 64;
  const auto is_finely_strided = [](const Split& split) { return split.outer > kMostRuns; };
  return ranks > kMostRanks || (ranks > kFewRanks && (std::ranges::any_of(from.splits, is_finely_strided) ||
                                                      std::ranges::any_of(to.splits, is_finely_strided)));
}

// A digit of a dimension, and the values of it that one rank holds.
struct HeldDigit {
  int dim;
  std::int64_t stride;
  std::int64_t extent;
  Interval held;

  std::int64_t value_in(const Shape& index) const { return index[dim] / stride % extent; }
};

absl::InlinedVector<HeldDigit, 4> held_digits(const Splits& splits, const Shape& shape, Rank rank) {
  absl::InlinedVector<HeldDigit, 4> digits;
  for_each_digit(splits, rank, [&](const Split& digit, Interval held) {
    digits.push_back({digit.dim, shape[digit.dim] / digit.end(), digit.extent(), held});
  });
  return digits;
}

// The part of what the ranks want that they already have, from a sample of ranks and an element for each. None if the
// sample lacks nothing, which only a count can show to hold for all.
std::optional<double> sampled_share(const Layout& from, const Layout& to, const Shape& shape, const Axes& axes) {
  constexpr int kSamples = 128;
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): a plan must be the same every time.
  const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>((random() << 31 | random()) % end); };
  double shared = 0, wanted = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    const Rank rank = group_member(axes, 0, static_cast<std::int32_t>(below(group_size(axes))));
    Shape index;
    for (const std::int64_t extent : shape) index.push_back(below(std::max<std::int64_t>(extent, 1)));
    double weight = 1;
    for (const HeldDigit& digit : held_digits(to.splits, shape, rank)) {
      weight *= static_cast<double>(digit.held.length());
      if (weight > 0)
        index[digit.dim] += digit.stride * (digit.held.begin + below(digit.held.length()) - digit.value_in(index));
    }
    for (const Window& window : to.windows) {
      const Interval own = window.intervals[group_position(window.axes, rank)];
      weight *= static_cast<double>(own.length());
      if (weight > 0) index[window.dim] = (own.begin + below(own.length())) % shape[window.dim];
    }
    const auto is_held = [&](const HeldDigit& digit) {
      return digit.held.begin <= digit.value_in(index) && digit.value_in(index) < digit.held.end;
    };
    if (weight > 0 && std::ranges::all_of(held_digits(from.splits, shape, rank), is_held)) shared += weight;
    wanted += weight;
  }
  return shared < wanted ? std::optional(shared / wanted) : std::nullopt;
}

std::int64_t shared_by_counting(const Layout& from, const Layout& to, const Shape& shape, const Component& component,
                                const Axes& axes, const Mesh& mesh) {
  std::vector<DimOverlap> dims;
  dims.reserve(shape.size());
  for (int dim = 0; dim < shape.size(); ++dim) {
    if (component.dims >> dim & 1) dims.emplace_back(from, to, shape, dim, mesh);
  }
  std::int64_t shared = 0;
  for (std::int32_t position = 0, count = group_size(axes); position < count; ++position) {
    const Rank rank = group_member(axes, 0, position);
    std::int64_t product = 1;
    for (auto dim = dims.begin(); dim != dims.end() && product != 0; ++dim) product *= dim->at(rank);
    shared += product;
  }
  return shared;
}

// Of so many (element, rank) pairs, those in which the rank holds the element.
std::int64_t held_pairs(const Layout& layout, const Shape& shape, std::int64_t pairs) {
  std::int64_t held = pairs / group_size(axes_of(layout.splits));
  for (const Window& window : layout.windows) {
    if (held == 0) break;
    std::int64_t lengths = 0;
    for (const Interval interval : window.intervals) lengths += interval.length();
    held = held / shape[window.dim] / group_size(window.axes) * lengths;
  }
  return held;
}

std::int64_t shared_elements(const Layout& from, const Layout& to, const Shape& shape, const Mesh& mesh) {
  std::int64_t shared = elements(shape) * mesh.devices();
  if (shared == 0) return 0;
  if (const std::optional<std::int64_t> known = shared_in_closed_form(from, to, shared)) return *known;
  for (const Component& component : components(from, to)) {
    Axes axes;
    for (int index = 0; index < mesh.named().size(); ++index) {
      if (component.axes >> index & 1) axes.push_back(mesh.axis(index));
    }
    std::int64_t pairs = group_size(axes);
    for (int dim = 0; dim < shape.size(); ++dim) pairs *= component.dims >> dim & 1 ? shape[dim] : 1;
    const Layout had = restricted(from, component), wanted = restricted(to, component);
    auto known = shared_in_closed_form(had, wanted, pairs);
    if (!known && is_long_to_count(had, wanted, group_size(axes))) {
      const std::int64_t all = held_pairs(wanted, shape, pairs);
      if (refines(wanted.splits, had.splits)) known = all;
      if (const std::optional<double> share = known ? std::nullopt : sampled_share(had, wanted, shape, axes))
        known = std::min(static_cast<std::int64_t>(*share * static_cast<double>(all)), all - 1);
    }
    shared = shared / pairs * (known ? *known : shared_by_counting(from, to, shape, component, axes, mesh));
  }
  return shared;
}

}  // namespace

bool align(Splits& a, Splits& b) {
  if (is_aligned(a, b)) return true;
  while (cut_along(a, b) || cut_along(b, a)) {
  }
  return is_aligned(a, b);
}

std::int64_t held_elements(const Layout& layout, const Shape& shape, const Mesh& mesh) {
  return held_pairs(layout, shape, elements(shape) * mesh.devices());
}

std::int64_t lacking_elements(const Layout& from, const Layout& to, const Shape& shape, const Mesh& mesh) {
  return held_elements(to, shape, mesh) - shared_elements(from, to, shape, mesh);
}

Runs intersection(const Runs& a, const Runs& b) {
  Runs both;
  for (std::size_t i = 0, j = 0; i < a.size() && j < b.size();) {
    append(both, intersection(a[i], b[j]));
    ++(a[i].end < b[j].end ? i : j);
  }
  return both;
}

}  // namespace shardwright
