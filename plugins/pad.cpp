// Pad. Only the shards at the ends are padded; each reads the input positions that fall in it, and those that its
// border mirrors or repeats.

#include <algorithm>
#include <numeric>

#include "plugins/support.h"

namespace shardwright::plugins {
namespace {

// In ONNX's terms: `pads` has the amounts before each of `dims`, and then those after.
struct Padding {
  std::string mode;
  bool fills_with_number;  // An attribute gives the fill, and it is not 0.
  std::vector<int> dims;
  Ints pads;
};

constexpr int kFill = 2;  // The input that gives it otherwise.

bool fills_with_number(const Call& call) {
  return call.floats({"value"}).value_or(std::vector{0.0}) != std::vector{0.0};
}

// Each of these reads a dialect's arguments as a Padding, and writes a rank's pads.
struct OnnxPadding {
  static constexpr Argument kPads{"pads", 1}, kAxes{"axes", 3};

  static Padding read(const Call& call) {
    const std::size_t rank = call.shape(0).size();
    const std::vector<int> dims = call.dims(kAxes, rank, rank);
    return {call.text("mode", "constant"), fills_with_number(call), dims, call.ints(kPads, 2 * dims.size(), 0)};
  }

  static void write(const Call&, const Ints& pads, const Local& local) { local.replace(kPads, pads); }
};

// PyTorch and MindSpore list a pair for each dimension, from the last.
struct PairedPadding {
  static Argument pairs_of(const Call& call) { return {call.has_attribute("pad") ? "pad" : "paddings", 1}; }

  static Padding read(const Call& call) {
    const Ints pairs = call.ints(pairs_of(call)).value_or(Ints());
    const std::size_t rank = call.shape(0).size(), count = pairs.size() / 2;
    if (pairs.size() % 2 != 0 || count > rank) refuse("the pads {} do not suit {} dimensions", list_text(pairs), rank);
    if (call.integer("paddings_contiguous", 1) == 0) unsupported("its rule covers only contiguous paddings");
    const std::string mode = call.text("mode", "constant");
    Padding padding{mode == "replicate"  ? "edge"
                    : mode == "circular" ? "wrap"
                                         : mode,
                    fills_with_number(call),
                    {},
                    Ints(pairs.size())};
    for (std::size_t i = 0; i < count; ++i) {
      padding.dims.push_back(static_cast<int>(rank - 1 - i));
      padding.pads[i] = pairs[2 * i];
      padding.pads[count + i] = pairs[2 * i + 1];
    }
    return padding;
  }

  static void write(const Call& call, const Ints& pads, const Local& local) {
    Ints pairs;
    for (std::size_t i = 0; i < pads.size() / 2; ++i) pairs.insert(pairs.end(), {pads[i], pads[pads.size() / 2 + i]});
    local.replace(pairs_of(call), pairs);
  }
};

template <typename Dialect>
class Pad {
 public:
  explicit Pad(const Call& call) : Pad(call, Dialect::read(call)) {}

  void describe(const Map& map) const {
    if (mode_ != "constant" && mode_ != "edge" && mode_ != "reflect" && mode_ != "wrap") {
      unsupported("its rule does not know the mode '{}'", mode_);
    }
    Ints output = input_;
    std::vector<bool> windowed(input_.size()), whole(input_.size());
    for (std::size_t i = 0; i < dims_.size(); ++i) {
      const int dim = dims_[i];
      output[dim] += times(before(i), 1) + times(after(i), 1);
      if (output[dim] < 0) refuse("the pads take more than the {} positions of dimension {}", input_[dim], dim);
      windowed[dim] = before(i) != 0 || after(i) != 0;
      // Kernels differ on what a border mirrors once the other end has been cropped.
      whole[dim] = mode_ != "constant" && (std::min(before(i), after(i)) < 0 || input_[dim] == 0);
    }
    map.windows(call_.dtype(0), output, windowed, whole);
    if (mode_ == "constant" && call_.has_input(kFill)) {
      map.linear({0, kFill});  // The fill is then a pending sum too, of which all ranks but one hold 0.
    } else if (mode_ != "constant" || !fills_with_number_) {
      map.linear({0});
    }
    map.flops(0, {});
  }

  void localise(Shards shards, const Local& local) const {
    Ints pads = pads_;
    for (std::size_t i = 0; i < dims_.size(); ++i) {
      const int dim = dims_[i];
      if (!shards[dim].is_split || (before(i) == 0 && after(i) == 0)) continue;
      // In the input's coordinates.
      const std::int64_t begin = shards[dim].start - before(i), end = begin + shards[dim].length;
      if (mode_ == "wrap") {
        wrap(dim, begin, end, local);
        pads[i] = pads[dims_.size() + i] = 0;
        continue;
      }
      const auto [low, high] = needed(begin, end, input_[dim]);
      local.read(dim, low, high);
      const std::int64_t from = low == high ? begin : std::min(begin, low),
                         to = low == high ? end : std::max(end, high);
      pads[i] = low == high ? 0 : low - from;
      pads[dims_.size() + i] = to - from - (high - low) - pads[i];
      if (to - from == end - begin) continue;
      check_resampled(end - begin);
      Ints own(end - begin);
      std::iota(own.begin(), own.end(), begin - from);
      local.resample(dim, to - from, own);
    }
    Dialect::write(call_, pads, local);
  }

 private:
  Pad(const Call& call, Padding padding)
      : call_(call),
        mode_(std::move(padding.mode)),
        fills_with_number_(padding.fills_with_number),
        input_(call.shape(0)),
        dims_(std::move(padding.dims)),
        pads_(std::move(padding.pads)) {}

  std::int64_t before(std::size_t i) const { return pads_[i]; }
  std::int64_t after(std::size_t i) const { return pads_[dims_.size() + i]; }

  // The shard only reorders what it reads, so the kernel has nothing to pad.
  void wrap(int dim, std::int64_t begin, std::int64_t end, const Local& local) const {
    const std::int64_t extent = input_[dim], count = std::min(end - begin, extent);
    const std::int64_t first = (begin % extent + extent) % extent;
    const std::int64_t wrapped = std::max<std::int64_t>(first + count - extent, 0);
    local.read(dim, first, first + count);
    if (wrapped == 0 && count == end - begin) return;
    check_resampled(end - begin);
    Ints own(end - begin);
    for (std::int64_t at = 0; at < end - begin; ++at) own[at] = (wrapped + at) % count;
    local.resample(dim, count, own);
  }

  // The part of an input of that extent from which the padded positions [begin, end) can be made.
  std::pair<std::int64_t, std::int64_t> needed(std::int64_t begin, std::int64_t end, std::int64_t extent) const {
    std::int64_t low = begin, high = end;
    if (mode_ == "edge") {
      low = std::min(begin, extent - 1);
      high = std::max<std::int64_t>(end, 1);
    } else if (mode_ == "reflect") {
      if (begin < 0) high = std::max(high, 1 - begin);
      if (end > extent) low = std::min(low, 2 * extent - end - 1);
    }
    return {std::clamp<std::int64_t>(low, 0, extent), std::clamp<std::int64_t>(high, 0, extent)};
  }

  Call call_;
  std::string mode_;
  bool fills_with_number_;
  Ints input_;
  std::vector<int> dims_;
  Ints pads_;
};

}  // namespace

std::vector<Operator> pad_operators() {
  static constexpr const char* kAttributes[] = {"mode", "pads", "value", nullptr};
  static constexpr const char* kPaired[] = {"mode", "pad", "paddings", "paddings_contiguous", "value", nullptr};
  return {{"onnx.Pad", sharder<Pad<OnnxPadding>>(kAttributes, 0b1010)},
          {"aten.pad.default", sharder<Pad<PairedPadding>>(kPaired)},
          {"aten.constant_pad_nd.default", sharder<Pad<PairedPadding>>(kPaired)},
          {"mindspore.PadV3", sharder<Pad<PairedPadding>>(kPaired, 0b10)}};
}

}  // namespace shardwright::plugins
