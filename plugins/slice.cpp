// Slice. A dimension that it leaves alone is split like any other; on one that it cuts, a shard of the result reads
// a window of the input.

#include <algorithm>
#include <limits>

#include "plugins/support.h"

namespace shardwright::plugins {
namespace {

constexpr std::int64_t kToTheEnd = std::numeric_limits<std::int64_t>::max();

// As in Python, for each of `dims`.
struct Bounds {
  std::vector<int> dims;
  Ints starts;
  Ints ends;
  Ints steps;
};

// Each of these reads a dialect's arguments as Bounds, and writes a rank's.
struct OnnxBounds {
  static constexpr Argument kStarts{"starts", 1}, kEnds{"ends", 2}, kAxes{"axes", 3}, kSteps{"steps", 4};

  static Bounds read(const Call& call) {
    const Ints starts = call.ints(kStarts).value_or(Ints());
    const std::size_t count = starts.size();
    return {call.dims(kAxes, call.shape(0).size(), count), starts, call.ints(kEnds, count, 0),
            call.ints(kSteps, count, 1)};
  }

  static void write(const Bounds& bounds, const Local& local) {
    local.replace(kStarts, bounds.starts);
    local.replace(kEnds, bounds.ends);
  }
};

std::vector<int> lone_dim(const Call& call) { return call.dims({"dim"}, call.shape(0).size(), 1); }

struct AlongOneDim {
  static Bounds read(const Call& call) {
    if (call.input_count() > 1) unsupported("its rule covers only bounds that are attributes");
    return {lone_dim(call), {call.integer("start", 0)}, {call.integer("end", kToTheEnd)}, {call.integer("step", 1)}};
  }

  static void write(const Bounds& bounds, const Local& local) {
    local.replace("start", bounds.starts[0]);
    local.replace("end", bounds.ends[0]);
  }
};

struct Narrowing {
  static Bounds read(const Call& call) {
    const std::int64_t start = times(call.integer("start", 0), 1), end = start + times(call.integer("length", 0), 1);
    return {lone_dim(call), {start}, {start < 0 && end == 0 ? kToTheEnd : end}, {1}};
  }

  static void write(const Bounds& bounds, const Local& local) {
    local.replace("start", bounds.starts[0]);
    local.replace("length", (bounds.ends[0] == kToTheEnd ? 0 : bounds.ends[0]) - bounds.starts[0]);
  }
};

struct BeginAndSize {
  static constexpr Argument kBegin{"begin", 1}, kSize{"size", 2};

  static Bounds read(const Call& call) {
    const std::size_t rank = call.shape(0).size();
    Bounds bounds{call.dims({""}, rank, rank), call.ints(kBegin, rank, 0), call.ints(kSize, rank, -1), Ints(rank, 1)};
    for (std::size_t dim = 0; dim < rank; ++dim) {
      if (bounds.starts[dim] < 0) unsupported("its rule does not cover a negative begin");
      std::int64_t& end = bounds.ends[dim];
      end = end == -1 ? kToTheEnd : times(bounds.starts[dim], 1) + times(end, 1);
    }
    return bounds;
  }

  static void write(const Bounds& bounds, const Local& local) {
    Ints sizes = bounds.ends;
    for (std::size_t dim = 0; dim < sizes.size(); ++dim)
      sizes[dim] = sizes[dim] == kToTheEnd ? -1 : sizes[dim] - bounds.starts[dim];
    local.replace(kBegin, bounds.starts);
    local.replace(kSize, sizes);
  }
};

struct Strided {
  static constexpr Argument kBegin{"begin", 1}, kEnd{"end", 2}, kStrides{"strides", 3};

  static Bounds read(const Call& call) {
    for (const char* mask : {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}) {
      if (call.integer(mask, 0) != 0) unsupported("its rule does not cover a {}", mask);
    }
    const Ints starts = call.ints(kBegin).value_or(Ints());
    const std::size_t count = starts.size();
    return {call.dims({""}, call.shape(0).size(), count), starts, call.ints(kEnd, count, 0),
            call.ints(kStrides, count, 1)};
  }

  static void write(const Bounds& bounds, const Local& local) {
    local.replace(kBegin, bounds.starts);
    local.replace(kEnd, bounds.ends);
  }
};

template <typename Dialect>
class Slice {
 public:
  explicit Slice(const Call& call)
      : dtype_(call.dtype(0)),
        input_(call.shape(0)),
        written_(Dialect::read(call)),
        firsts_(input_.size(), 0),
        steps_(input_.size(), 1),
        output_(input_) {
    const auto& [dims, starts, ends, steps] = written_;
    if (dims.size() != starts.size()) refuse("there are {} starts for {} axes", starts.size(), dims.size());
    for (std::size_t i = 0; i < dims.size(); ++i) cut(dims[i], starts[i], ends[i], steps[i]);
  }

  void describe(const Map& map) const {
    std::vector<bool> windowed(input_.size());
    for (std::size_t dim = 0; dim < input_.size(); ++dim) windowed[dim] = is_cut(dim);
    map.windows(dtype_, output_, windowed, std::vector<bool>(input_.size()), SW_INPUT_SAMPLED);
    map.linear({0});
    map.flops(0, {});
    map.value(fmt::format("slice(x0, {}, {})", list_text(firsts_), list_text(steps_)));
  }

  void localise(Shards shards, const Local& local) const {
    Bounds own = written_;
    for (std::size_t i = 0; i < own.dims.size(); ++i) {
      const int dim = own.dims[i];
      if (!shards[dim].is_split) continue;
      const std::int64_t step = steps_[dim], first = firsts_[dim] + shards[dim].start * step;
      const std::int64_t reach = (shards[dim].length - 1) * step, length = std::abs(reach) + 1;
      if (is_cut(dim)) local.read(dim, std::min(first, first + reach), std::max(first, first + reach) + 1);
      own.starts[i] = step > 0 ? 0 : length - 1;
      own.ends[i] = step > 0 ? length : -length - 1;
    }
    Dialect::write(own, local);
  }

 private:
  bool is_cut(std::size_t dim) const { return output_[dim] != input_[dim] || steps_[dim] != 1; }

  void cut(int dim, std::int64_t start, std::int64_t end, std::int64_t step) {
    if (step == 0) refuse("a step is 0");
    const std::int64_t extent = input_[dim];
    if (extent == 0) return;
    const bool back = step < 0;
    // ONNX Runtime reads the largest integer as "to the end" in either direction.
    const bool open = end == kToTheEnd || end == std::numeric_limits<std::int32_t>::max();
    start = std::clamp<std::int64_t>(start < 0 ? start + extent : start, 0, back ? extent - 1 : extent);
    end = open && back
              ? -1
              : std::clamp<std::int64_t>(end < 0 ? end + extent : end, back ? -1 : 0, back ? extent - 1 : extent);
    step = std::clamp(step, -extent, extent);
    firsts_[dim] = start;
    steps_[dim] = step;
    output_[dim] = std::max<std::int64_t>((end - start + step + (back ? 1 : -1)) / step, 0);
  }

  std::int32_t dtype_;
  Ints input_;
  Bounds written_;
  Ints firsts_;  // Resolved, for each dimension.
  Ints steps_;
  Ints output_;
};

}  // namespace

std::vector<Operator> slice_operators() {
  static constexpr const char* kOnnx[] = {"starts", "ends", "axes", nullptr};
  static constexpr const char* kOneDim[] = {"dim", "start", "end", "step", nullptr};
  static constexpr const char* kNarrow[] = {"dim", "start", "length", nullptr};
  static constexpr const char* kSized[] = {"begin", "size", nullptr};
  static constexpr const char* kStrided[] = {"begin",    "end",           "strides",       "begin_mask",
                                             "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask",
                                             nullptr};
  return {{"onnx.Slice", sharder<Slice<OnnxBounds>>(kOnnx, 0b11110)},
          {"aten.slice.Tensor", sharder<Slice<AlongOneDim>>(kOneDim)},
          {"aten.slice_copy.Tensor", sharder<Slice<AlongOneDim>>(kOneDim)},
          {"aten.narrow.default", sharder<Slice<Narrowing>>(kNarrow)},
          {"mindspore.Narrow", sharder<Slice<Narrowing>>(kNarrow)},
          {"mindspore.SliceExt", sharder<Slice<AlongOneDim>>(kOneDim)},
          {"mindspore.Slice", sharder<Slice<BeginAndSize>>(kSized, 0b110)},
          {"mindspore.StridedSlice", sharder<Slice<Strided>>(kStrided, 0b1110)}};
}

}  // namespace shardwright::plugins
