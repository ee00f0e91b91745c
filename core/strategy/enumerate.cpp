#include "core/strategy/enumerate.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_join.h>

#include "core/layout/layout_text.h"

namespace shardwright {
namespace {

// Costing a move between nested uneven splits takes time in proportion to the devices.
constexpr int kMostDevicesToNest = 64;
// So does costing any uneven split, so a longer axis than this is uneven only where it divides nothing.
constexpr int kLongestFreelyUneven = 128;
// Above this many axes, their orders would outnumber everything else.
constexpr std::size_t kMostAxesToPermute = 3;

// The mesh's axes, cut wherever `parts` has a border.
Axes divided_along(const Mesh& mesh, const Axes& parts) {
  Axes division = without(mesh.axes(), parts);
  std::ranges::copy_if(parts, std::back_inserter(division), [](Axis part) { return part.size > 1; });
  std::ranges::sort(division, std::greater{});
  return division;
}

// What a split takes that leaves some ranks with nothing.
Unevenness with_idle_ranks(bool is_useful) { return is_useful ? Unevenness::useful : Unevenness::any; }

// Whether Unevenness::useful has all of its splits.
bool is_useful(const Layout& layout) {
  std::int64_t piece = 0;
  const Split* previous = nullptr;
  for (const Split& split : layout.splits) {
    const bool opens = !previous || !same_digit(*previous, split);
    previous = &split;
    if (split.uneven == 0) continue;
    if (opens) piece = split.uneven;
    const std::int32_t size = split.axis.size;
    if (piece == 1 || (opens && size % piece == 0) || (size > kLongestFreelyUneven && size > piece)) return false;
    piece = ceil_div(piece, size);
  }
  return true;
}

class Enumerator {
 public:
  Enumerator(const FactorMap& map, std::span<const Cuts> cuts, std::uint64_t may_pend, const SearchSpace& space)
      : map_(map), cuts_(cuts), space_(space) {
    for (FactorId factor = 0; factor < map.factors.size(); ++factor) {
      if (may_split(map, factor)) factors_.push_back(factor);
    }
    for (int set = 0; set < map.linear.size(); ++set) {
      if (std::ranges::any_of(map.linear[set], [&](int i) { return i < 64 && (may_pend >> i & 1); }))
        linear_.push_back(set);
    }
  }

  std::vector<Strategy> all() && {
    for (Axes axes : space_.divisions) {
      do {
        place({}, axes);
      } while (space_.any_order && std::ranges::prev_permutation(axes).found);
    }
    return std::move(found_);
  }

 private:
  bool may_go(Axis axis, FactorId where) const {
    const Axes& axes = space_.divisions[0];
    return space_.placement.empty() || space_.placement[std::ranges::find(axes, axis) - axes.begin()] == where;
  }

  void place(const Strategy& strategy, std::span<const Axis> axes) {
    if (axes.empty()) return keep(strategy);
    const Axis axis = axes.front();
    const auto go_on = [&](const Strategy& next) { place(next, axes.subspan(1)); };
    if (may_go(axis, kIdle)) go_on(strategy);
    for (const FactorId factor : factors_) {
      if (may_go(axis, factor)) place_on(strategy, factor, axis, go_on);
    }
    if (!may_go(axis, kPassing)) return;
    for (const int set : linear_) {
      Strategy next = strategy;
      next.passing.push_back(axis);
      next.linear.resize(map_.linear.size());
      next.linear[set].push_back(axis);
      go_on(next);
    }
  }

  static std::optional<Strategy> with(const Strategy& strategy, const Split& split, bool nests = false) {
    const auto fits = [&](const Split& other) {
      return (other.outer != split.outer && separate(split, other)) || (nests && same_digit(split, other));
    };
    if (!std::ranges::all_of(on_dim(strategy.splits, split.dim), fits)) return std::nullopt;
    Strategy next = strategy;
    insert(next.splits, split);
    return next;
  }

  // The extents of the digits that may start under `outer` blocks: up to each next cut, and to the factor's end.
  Shape digits_at(FactorId factor, std::int64_t outer) const {
    Shape extents;
    for (const std::int64_t cut : cuts_[factor]) {
      const auto is_beyond = [&](std::int64_t extent) { return cut / outer % extent == 0; };
      if (cut > outer && cut % outer == 0 && std::ranges::none_of(extents, is_beyond)) extents.push_back(cut / outer);
    }
    extents.push_back(map_.factors[factor].size / outer);
    return extents;
  }

  template <typename GoOn>
  void place_on(const Strategy& strategy, FactorId factor, Axis axis, const GoOn& go_on) {
    place_at(strategy, {factor, axis, 1}, Unevenness::single, go_on);
    for (const std::int64_t cut : cuts_[factor]) place_at(strategy, {factor, axis, cut}, Unevenness::single, go_on);
    const std::span<const Split> own = on_dim(strategy.splits, factor);
    std::int64_t piece = 0;
    for (const Split& split : own) {
      if (split.uneven == 0) {
        if (split.end() < map_.factors[factor].size && std::ranges::count(cuts_[factor], split.end()) == 0) {
          place_at(strategy, {factor, axis, split.end()}, Unevenness::nested, go_on);
        }
        continue;
      }
      const bool opens = &split == own.data() || !same_digit((&split)[-1], split);
      piece = ceil_div(opens ? split.uneven : piece, split.axis.size);
      const bool closes = &split == &own.back() || !same_digit((&split)[1], split);
      if (closes && space_.unevenness >= (piece >= axis.size ? Unevenness::nested : with_idle_ranks(piece > 1))) {
        if (const auto next = with(strategy, {factor, axis, split.outer, split.uneven}, true)) go_on(*next);
      }
    }
  }

  // `at` has the factor, the axis and the digit's start. `unevenness` is what an uneven split there would take.
  template <typename GoOn>
  void place_at(const Strategy& strategy, const Split& at, Unevenness unevenness, const GoOn& go_on) {
    const std::int32_t size = at.axis.size;
    const Shape digits = digits_at(at.dim, at.outer);
    if (digits.back() % size == 0) {
      if (const auto next = with(strategy, at)) go_on(*next);
    }
    for (const std::int64_t extent : digits) {
      if (extent % size == 0) continue;
      const bool overflows = extent > 1 && size % extent == 0;
      if (overflows && (at.outer == 1 || space_.overflows_anywhere))
        overflow(strategy, at, static_cast<std::int32_t>(extent), go_on);
      const bool pays = extent > size || (at.outer == 1 && !overflows);
      const Unevenness needed = pays ? unevenness : with_idle_ranks(extent > 1 && !overflows);
      if (space_.unevenness >= (may_be_uneven(at.axis) ? needed : Unevenness::any)) {
        if (const auto next = with(strategy, {at.dim, at.axis, at.outer, extent})) go_on(*next);
      }
    }
  }

  bool may_be_uneven(Axis axis) const {
    const auto is_divided = [&](FactorId factor) { return map_.factors[factor].size % axis.size == 0; };
    return axis.size <= kLongestFreelyUneven || std::ranges::none_of(factors_, is_divided);
  }

  // An axis longer than its digit, as tp=16 is over 8 heads: its outer part cuts the digit, and the inner part
  // holds copies or goes on to the factor that follows.
  template <typename GoOn>
  void overflow(const Strategy& strategy, const Split& at, std::int32_t extent, const GoOn& go_on) {
    const auto next = with(strategy, {at.dim, at.axis.outer(extent), at.outer});
    if (!next) return;
    go_on(*next);
    if (at.outer * extent != map_.factors[at.dim].size) return;
    const Axis inner = at.axis.inner(at.axis.size / extent);
    for (const FactorId factor : followers(at.dim)) {
      if (map_.factors[factor].size % inner.size != 0) continue;
      if (const auto both = with(*next, {factor, inner, 1})) go_on(*both);
    }
  }

  FactorIds followers(FactorId factor) const {
    FactorIds found;
    for (const auto* tensors : {&map_.inputs, &map_.outputs}) {
      for (const TensorMap& tensor : *tensors) {
        FactorId previous = kAbsentFactor;
        for (const DimMap& dim : tensor.dims) {
          for (const FactorId id : dim.factors) {
            if (std::ranges::count(factors_, id) == 0) continue;
            if (previous == factor && std::ranges::count(found, id) == 0) found.push_back(id);
            previous = id;
          }
        }
      }
    }
    return found;
  }

  void keep(Strategy strategy) {
    join_parts(strategy.splits);
    strategy.passing = sorted(strategy.passing);
    for (Axes& axes : strategy.linear) axes = sorted(axes);
    if (!seen_.insert(strategy).second) return;
    if (!objection(map_, strategy)) found_.push_back(strategy);
    if (!space_.pairs || !map_.pairing) return;
    for (const Axes& axes : subsets_of(axes_on(strategy, {map_.pairing->leader}))) {
      if (std::optional<Strategy> both = paired_along(map_, strategy, axes)) found_.push_back(std::move(*both));
    }
  }

  static constexpr FactorId kAbsentFactor = -1;

  const FactorMap& map_;
  std::span<const Cuts> cuts_;
  const SearchSpace& space_;
  FactorIds factors_;
  absl::InlinedVector<int, 2> linear_;
  absl::flat_hash_set<Strategy> seen_;
  std::vector<Strategy> found_;
};

}  // namespace

bool may_split(const FactorMap& map, FactorId factor) {
  // A window of one position is worth splitting: one rank then fetches it, not all ranks the whole input.
  const std::int64_t size = map.factors[factor].size;
  return map.is_splittable(factor) && (size > 1 || (size == 1 && map.has_window(factor)));
}

SearchSpace search_space(const Mesh& mesh, std::span<const Layout> given) {
  SearchSpace space{{mesh.axes()}, mesh.devices() <= kMostDevicesToNest ? Unevenness::nested : Unevenness::single};
  for (const Layout& layout : given) {
    const Axes division = divided_along(mesh, used_axes(layout));
    if (std::ranges::count(space.divisions, division) == 0) space.divisions.push_back(division);
    for (const Split& split : layout.splits) {
      if (split.uneven == 0) continue;
      const bool alone = on_dim(layout.splits, split.dim).size() == 1;
      if (!alone || split.uneven < split.axis.size) space.unevenness = Unevenness::any;
    }
  }
  space.any_order =
      std::ranges::all_of(space.divisions, [](const Axes& axes) { return axes.size() <= kMostAxesToPermute; });
  return space;
}

SearchSpace planning_space(const Mesh& mesh, std::span<const Layout> pinned) {
  SearchSpace space = search_space(mesh, pinned);
  space.unevenness = with_idle_ranks(std::ranges::all_of(pinned, is_useful));
  space.overflows_anywhere = true;
  return space;
}

std::vector<Strategy> enumerate_strategies(const FactorMap& map, std::span<const Cuts> cuts, std::uint64_t may_pend,
                                           const SearchSpace& space) {
  return Enumerator(map, cuts, may_pend, space).all();
}

std::vector<Layout> enumerate_layouts(const Shape& shape, std::span<const Cuts> cuts, const SearchSpace& space) {
  FactorMap copy;
  TensorMap& tensor = copy.outputs.emplace_back(TensorMap::whole({DType::float32, shape}));
  for (FactorId dim = 0; dim < shape.size(); ++dim) {
    copy.factors.push_back({.size = shape[dim]});
    tensor.dims[dim].factors = {dim};
  }
  std::vector<Layout> layouts;
  for (Strategy& strategy : enumerate_strategies(copy, cuts, 0, space)) layouts.push_back({std::move(strategy.splits)});
  return layouts;
}

std::vector<Layout> whole_axis_layouts(const Shape& shape, const Mesh& mesh) {
  // By way, then by dimension. Each axis in turn goes nowhere, or to any place among those before it.
  std::vector<std::vector<Axes>> ways{std::vector<Axes>(shape.size())};
  for (const Axis axis : mesh.axes()) {
    for (std::size_t way = 0, count = ways.size(); way < count; ++way) {
      for (std::size_t dim = 0; dim < shape.size(); ++dim) {
        for (std::size_t place = ways[way][dim].size() + 1; place-- > 0;) {
          Axes& own = ways.emplace_back(std::vector<Axes>(ways[way]))[dim];
          own.insert(own.begin() + place, axis);
        }
      }
    }
  }
  const auto write = [&](std::string* text, const Axes& axes) { *text += axes.empty() ? "_" : mesh.text(axes); };
  std::vector<Layout> layouts;
  layouts.reserve(ways.size());
  for (const std::vector<Axes>& dims : ways)
    layouts.push_back(parse_layout("[" + absl::StrJoin(dims, ",", write) + "]", shape, mesh));
  return layouts;
}

}  // namespace shardwright
