// Reshape and Flatten. Their factors are the digits that the two shapes share: [6, 8] -> [2, 24] is
// [(2 3), 8] -> [2, (3 8)].

#include <algorithm>
#include <numeric>

#include "plugins/support.h"

namespace shardwright::plugins {
namespace {

// Hands a shape's extents out as factors, from the front.
class Digits {
 public:
  explicit Digits(const Ints& shape) : rest_(shape), dims_(shape.size()) {}

  // What is left of the current dimension; 1 at the end of the shape.
  std::int64_t available() {
    while (at_ < rest_.size() && rest_[at_] == 1) ++at_;
    return at_ < rest_.size() ? rest_[at_] : 1;
  }

  void take(std::int32_t factor, std::int64_t size) {
    dims_[at_].factors.push_back(factor);
    rest_[at_] = size == 0 ? 1 : rest_[at_] / size;
    taken_ *= size;
  }

  std::int64_t taken() const { return taken_; }
  const Dims& dims() const { return dims_; }

 private:
  Ints rest_;
  Dims dims_;
  std::size_t at_ = 0;
  std::int64_t taken_ = 1;
};

class Regrouping {
 public:
  Regrouping(std::int32_t dtype, const Ints& from, const Ints& to) : dtype_(dtype), from_(from), to_(to) {
    const bool empty = product(from) == 0;
    while (from_.available() != 1 || to_.available() != 1) {
      const std::int64_t common = std::gcd(from_.available(), to_.available());
      if (!empty && from_.taken() == to_.taken() && common > 1) {
        from_.take(static_cast<std::int32_t>(factors_.size()), common);
        to_.take(static_cast<std::int32_t>(factors_.size()), common);
        factors_.emplace_back(common, SW_FACTOR_FREE);
      } else {
        catch_up(empty);
      }
    }
  }

  void describe(const Map& map) const {
    for (std::size_t i = 0; i < factors_.size(); ++i)
      map.factor(fmt::format("f{}", i), factors_[i].first, factors_[i].second);
    map.input(0, from_.dims());
    map.output(dtype_, to_.dims());
    map.linear({0});
    map.aliases();
    map.value("reshape(x0)");
  }

  Ints local_shape(Shards shards) const {
    Ints shape;
    for (const Dim& dim : to_.dims()) {
      std::int64_t& extent = shape.emplace_back(1);
      for (const std::int32_t factor : dim.factors) extent *= shards[factor].length;
    }
    return shape;
  }

 private:
  // Where the shapes share no digit, as [2, 3] and [3, 2] do not, each has whole factors until they meet again.
  void catch_up(bool empty) {
    const bool input_lags = empty ? from_.available() != 1 : from_.taken() <= to_.taken();
    Digits &behind = input_lags ? from_ : to_, &ahead = input_lags ? to_ : from_;
    std::int64_t size = behind.available();
    if (!empty && ahead.taken() > behind.taken() && ahead.taken() % behind.taken() == 0) {
      if (const std::int64_t gap = ahead.taken() / behind.taken(); size % gap == 0) size = gap;
    }
    behind.take(static_cast<std::int32_t>(factors_.size()), size);
    factors_.emplace_back(size, SW_FACTOR_WHOLE);
  }

  std::int32_t dtype_;
  Digits from_;
  Digits to_;
  std::vector<std::pair<std::int64_t, std::int32_t>> factors_;  // Size and role.
};

// PyTorch's views call it `size`, and JAX `new_sizes`.
Argument shape_argument(const Call& call) {
  return {call.has_attribute("size") ? "size" : call.has_attribute("new_sizes") ? "new_sizes" : "shape", 1};
}

// An extent of -1 is inferred from the number of elements.
Ints resolved(const Ints& written, const Ints& from) {
  Ints to = written;
  if (const auto open = std::ranges::find(to, -1); open != to.end()) {
    *open = 1;
    *open = product(to) == 0 ? -1 : product(from) / product(to);
  }
  if (std::ranges::any_of(to, [](std::int64_t extent) { return extent < 0; }) || product(to) != product(from)) {
    refuse("the shape {} cannot become {}", list_text(from), list_text(written));
  }
  return to;
}

// 0 copies the input's extent, unless `allowzero`.
Ints target_of(const Call& call, std::int64_t allowzero) {
  const Ints from = call.shape(0);
  std::optional<Ints> to = call.ints(shape_argument(call));
  if (!to) refuse("the shape is missing");
  for (std::size_t dim = 0; dim < std::min(to->size(), from.size()); ++dim) {
    if ((*to)[dim] == 0 && call.integer("allowzero", allowzero) == 0) (*to)[dim] = from[dim];
  }
  return resolved(*to, from);
}

template <bool kAllowsZero>
struct Reshape : Regrouping {
  explicit Reshape(const Call& call)
      : Regrouping(call.dtype(0), call.shape(0), target_of(call, kAllowsZero)), shape(shape_argument(call)) {}

  void localise(Shards shards, const Local& local) const { local.replace(shape, local_shape(shards)); }

  Argument shape;
};

Ints flattened(const Call& call) {
  const Ints from = call.shape(0);
  const auto rank = static_cast<std::int64_t>(from.size());
  const std::int64_t axis = call.integer("axis", 1);
  if (axis < -rank || axis > rank) refuse("the axis {} is outside the {} dimensions", axis, rank);
  const std::size_t first = axis < 0 ? axis + rank : axis;
  return {product(std::span(from).first(first)), product(std::span(from).subspan(first))};
}

struct Flatten : Regrouping {
  explicit Flatten(const Call& call) : Regrouping(call.dtype(0), call.shape(0), flattened(call)) {}
};

std::int64_t dim_named(const Call& call, const char* name, std::int64_t otherwise) {
  const std::int64_t rank = std::ssize(call.shape(0)), dim = call.integer(name, otherwise);
  if (dim < -rank || dim >= rank) refuse("{} is {}, outside the {} dimensions", name, dim, rank);
  return dim < 0 ? dim + rank : dim;
}

// The dimensions from `start_dim` to `end_dim` become one.
Ints merged(const Call& call) {
  Ints shape = call.shape(0);
  if (shape.empty()) return {1};
  const std::int64_t first = dim_named(call, "start_dim", 0), last = dim_named(call, "end_dim", -1);
  if (first > last) refuse("start_dim comes after end_dim");
  shape[first] = product(std::span(shape).subspan(first, last - first + 1));
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return shape;
}

// The dimension `dim` becomes those of `sizes`.
Ints parted(const Call& call) {
  Ints shape = call.shape(0);
  const std::int64_t dim = dim_named(call, "dim", 0);
  const Ints sizes = resolved(call.ints({"sizes"}).value_or(Ints()), {shape[dim]});
  shape.insert(shape.erase(shape.begin() + dim), sizes.begin(), sizes.end());
  return shape;
}

struct Unflatten : Regrouping {
  explicit Unflatten(const Call& call)
      : Regrouping(call.dtype(0), call.shape(0), parted(call)),
        before(dim_named(call, "dim", 0)),
        after(std::ssize(call.shape(0)) - before - 1) {}

  void localise(Shards shards, const Local& local) const {
    const Ints shape = local_shape(shards);
    local.replace({"sizes"}, Ints(shape.begin() + before, shape.end() - after));
  }

  std::int64_t before;
  std::int64_t after;
};

struct Merge : Regrouping {
  explicit Merge(const Call& call) : Regrouping(call.dtype(0), call.shape(0), merged(call)) {}
};

}  // namespace

std::vector<Operator> reshape_operators() {
  static constexpr const char* kReshape[] = {"shape", "allowzero", nullptr};
  static constexpr const char* kFlatten[] = {"axis", nullptr};
  static constexpr const char* kView[] = {"shape", "size", nullptr};
  static constexpr const char* kNewSizes[] = {"new_sizes", nullptr};
  static constexpr const char* kMerge[] = {"start_dim", "end_dim", nullptr};
  static constexpr const char* kUnflatten[] = {"dim", "sizes", nullptr};
  return {{"onnx.Reshape", sharder<Reshape<false>>(kReshape, 0b10)},
          {"mindspore.Reshape", sharder<Reshape<false>>(kReshape, 0b10)},
          {"aten.reshape.default", sharder<Reshape<true>>(kView, 0b10)},
          {"aten.view.default", sharder<Reshape<true>>(kView, 0b10)},
          {"aten._unsafe_view.default", sharder<Reshape<true>>(kView, 0b10)},
          {"aten.view_copy.default", sharder<Reshape<true>>(kView, 0b10)},
          {"jax.reshape", sharder<Reshape<true>>(kNewSizes)},
          {"aten.unflatten.int", sharder<Unflatten>(kUnflatten)},
          {"aten.flatten.using_ints", sharder<Merge>(kMerge)},
          {"onnx.Flatten", sharder<Flatten>(kFlatten)}};
}

}  // namespace shardwright::plugins
