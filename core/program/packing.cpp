#include "core/program/packing.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <stdexcept>

namespace shardwright {
namespace {

// Above this many irregular runs, one gather is smaller than a slice for each.
constexpr std::size_t kMostSlices = 8;

struct Loop {
  std::int64_t count;
  std::int64_t stride;
};

// The indices as nested loops from the first one, outermost loop first, if they are that regular.
std::optional<std::vector<Loop>> as_loops(const Runs& runs) {
  std::vector<Loop> loops{{runs[0].length(), 1}};
  std::vector<std::int64_t> starts;
  for (const Interval run : runs) {
    if (run.length() != loops[0].count) return std::nullopt;
    starts.push_back(run.begin);
  }
  while (starts.size() > 1) {
    const std::int64_t stride = starts[1] - starts[0];
    std::size_t count = 2;
    while (count < starts.size() && starts[count] - starts[count - 1] == stride) ++count;
    if (stride <= 0 || starts.size() % count != 0) return std::nullopt;
    for (std::size_t i = 0; i < starts.size(); ++i) {
      if (i % count != 0 && starts[i] - starts[i - 1] != stride) return std::nullopt;
    }
    for (std::size_t i = 0; i < starts.size() / count; ++i) starts[i] = starts[i * count];
    starts.resize(starts.size() / count);
    loops.insert(loops.begin(), {static_cast<std::int64_t>(count), stride});
  }
  return loops;
}

// Views the dimension with one digit for each loop, slices the digits, and puts them in the loops' order.
std::optional<ValueId> take_loops(Builder& builder, ValueId value, int dim, std::int64_t first,
                                  const std::vector<Loop>& loops) {
  std::vector<std::size_t> by_stride(loops.size());
  std::iota(by_stride.begin(), by_stride.end(), 0);
  std::ranges::stable_sort(by_stride, std::greater{}, [&](std::size_t i) { return loops[i].stride; });

  Shape result = builder.shape(value), view = result;
  view.insert(view.begin() + dim, loops.size() - 1, 1);
  Shape starts(view.size(), 0), lengths = view, order(view.size());
  std::iota(order.begin(), order.end(), 0);
  std::int64_t span = std::exchange(result[dim], 1);
  for (std::size_t digit = 0; digit < loops.size(); ++digit) {
    const Loop& loop = loops[by_stride[digit]];
    const std::size_t at = dim + digit;
    view[at] = span / loop.stride;
    starts[at] = first % span / loop.stride;
    lengths[at] = loop.count;
    if (span % loop.stride != 0 || starts[at] + loop.count > view[at]) return std::nullopt;
    order[dim + by_stride[digit]] = at;
    result[dim] *= loop.count;
    span = loop.stride;
  }
  value = builder.slice(builder.reshape(value, view), starts, Shape(view.size(), 1), lengths);
  return builder.reshape(builder.transpose(value, order), result);
}

}  // namespace

Runs positions(const Runs& wanted, const Runs& held) {
  struct Placed {
    Interval run;
    std::int64_t position;
  };
  absl::InlinedVector<Placed, 4> places;
  std::int64_t position = 0;
  for (const Interval run : held) places.push_back({run, std::exchange(position, position + run.length())});
  const auto end_of = [](const Placed& place) { return place.run.end; };
  std::ranges::sort(places, {}, end_of);

  Runs result;
  for (Interval rest : wanted) {
    for (auto* place = std::ranges::upper_bound(places, rest.begin, {}, end_of); rest.length() > 0; ++place) {
      if (place == places.end() || place->run.begin > rest.begin) throw std::logic_error("a rank lacks an index");
      const Interval part = intersection(rest, place->run);
      const std::int64_t shift = place->position - place->run.begin;
      append(result, {part.begin + shift, part.end + shift});
      rest.begin = part.end;
    }
  }
  return result;
}

ValueId take(Builder& builder, ValueId value, int dim, const Runs& runs) {
  if (runs.size() <= 1) return builder.slice(value, dim, runs.empty() ? Interval{} : runs[0]);
  if (const auto loops = is_known(builder.type(value).shape) ? as_loops(runs) : std::nullopt) {
    if (const std::optional<ValueId> taken = take_loops(builder, value, dim, runs[0].begin, *loops)) return *taken;
  }
  if (runs.size() <= kMostSlices) {
    std::vector<ValueId> slices;
    for (const Interval run : runs) slices.push_back(builder.slice(value, dim, run));
    return builder.concat(slices, dim);
  }
  std::vector<std::int64_t> table;
  for (const Interval run : runs) {
    for (std::int64_t index = run.begin; index < run.end; ++index) table.push_back(index);
  }
  return builder.gather(value, builder.constant(Literal::integers(std::move(table))), dim);
}

ValueId take(Builder& builder, ValueId value, const std::vector<Runs>& wanted, const std::vector<Runs>& held) {
  Shape lengths(wanted.size());
  std::ranges::transform(wanted, lengths.begin(), length_of);
  if (elements(lengths) == 0) return builder.constant({{builder.dtype(value), lengths}, {}, {}});

  // One slice serves every dimension that needs no more.
  std::vector<Runs> local(wanted.size());
  Shape starts(wanted.size(), 0);
  for (std::size_t dim = 0; dim < wanted.size(); ++dim) {
    local[dim] = positions(wanted[dim], held[dim]);
    if (local[dim].size() == 1) {
      starts[dim] = local[dim][0].begin;
    } else {
      lengths[dim] = length_of(held[dim]);
    }
  }
  value = builder.slice(value, starts, Shape(wanted.size(), 1), lengths);
  for (int dim = 0; dim < wanted.size(); ++dim) {
    if (local[dim].size() > 1) value = take(builder, value, dim, local[dim]);
  }
  return value;
}

}  // namespace shardwright
