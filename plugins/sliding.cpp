#include "plugins/sliding.h"

#include <algorithm>
#include <numeric>

namespace shardwright::plugins {
namespace {

std::int64_t floor_div(std::int64_t a, std::int64_t b) { return (a - (a < 0 ? b - 1 : 0)) / b; }

}  // namespace

Sliding::Sliding(const Call& call, Kind kind, const Ints& kernel) : kind_(kind) {
  const Ints input = call.shape(0);
  const std::size_t count = kernel.size();
  if (input.size() != count + 2)
    refuse("a kernel of {} does not suit the shape {}", list_text(kernel), list_text(input));
  const Ints strides = call.ints({"strides"}, count, 1), dilations = call.ints({"dilations"}, count, 1);
  const Ints pads = call.ints({"pads"}, 2 * count, 0), extras = call.ints({"output_padding"}, count, 0);
  const Ints wanted = call.ints({"output_shape"}).value_or(Ints());
  const std::string auto_pad = call.text("auto_pad", "NOTSET");
  for (std::size_t i = 0; i < count; ++i) {
    if (std::min({kernel[i], strides[i], dilations[i]}) < 1 || std::min({pads[i], pads[count + i], extras[i]}) < 0) {
      refuse("kernel sizes, strides and dilations must be positive, and pads not negative");
    }
    const bool padded = auto_pad == "NOTSET" || auto_pad.empty();
    Axis axis{input[i + 2],
              kernel[i],
              times(kernel[i] - 1, dilations[i]) + 1,
              times(strides[i], 1),
              times(pads[i], padded),
              times(pads[count + i], padded),
              times(extras[i], 1)};
    if (kind == Kind::transposed) {
      size_transposed(axis, auto_pad,
                      wanted.size() < count ? std::nullopt : std::optional(wanted[wanted.size() - count + i]));
    } else {
      size_forward(axis, auto_pad, call.integer("ceil_mode", 0) != 0);
    }
    if (axis.output == 0 && kind == Kind::pooling) unsupported("kernels differ on a pool wider than its input");
    if (axis.output < 1) refuse("the kernel is wider than the {} positions of dimension {}", axis.input, i + 2);
    keeps_auto_pad_ = keeps_auto_pad_ || axis.left_over > 1;
    axes_.push_back(axis);
  }
  for (Axis& axis : axes_) {
    const std::int64_t padding = std::max(axis.before, axis.after);
    // A pool has no value where it meets only padding.
    if (axis.input == 0 || (keeps_auto_pad_ && padding > 0) || (kind == Kind::pooling && padding >= axis.span)) {
      axis.splittable = false;
    }
  }
}

void Sliding::size_forward(Axis& axis, const std::string& auto_pad, bool rounds_up) {
  if (auto_pad.starts_with("SAME")) {
    if (axis.span != axis.kernel) unsupported("kernels differ on SAME padding with a dilation");
    const std::int64_t total = (axis.input - 1) / axis.stride * axis.stride + axis.span - axis.input;
    axis.left_over = std::max<std::int64_t>(-total, 0);
    axis.before = std::max<std::int64_t>(auto_pad == "SAME_LOWER" ? total + 1 : total, 0) / 2;
    axis.after = std::max<std::int64_t>(total, 0) - axis.before;
  }
  const std::int64_t room = axis.input + axis.before + axis.after - axis.span;
  axis.output = floor_div(rounds_up ? room + axis.stride - 1 : room, axis.stride) + 1;
  if (rounds_up && (axis.output - 1) * axis.stride >= axis.input + axis.before) --axis.output;
}

void Sliding::size_transposed(Axis& axis, const std::string& auto_pad, std::optional<std::int64_t> wanted) {
  const std::int64_t full = times(axis.input - 1, axis.stride) + axis.span + axis.extra;
  if (wanted || auto_pad.starts_with("SAME")) {
    const std::int64_t total =
        std::max<std::int64_t>(full - times(wanted.value_or(axis.input), wanted ? 1 : axis.stride), 0);
    axis.before = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    axis.after = total - axis.before;
  }
  axis.output = wanted.value_or(full - axis.before - axis.after);
  axis.extra += std::max<std::int64_t>(axis.output - full, 0);
  if (axis.extra >= axis.stride) unsupported("kernels differ on an output that reaches a stride past the input");
}

void Sliding::add_factors(const Map& map, bool whole) const {
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    map.factor(fmt::format("s{}", i), axes_[i].output,
               axes_[i].splittable && !whole ? SW_FACTOR_FREE : SW_FACTOR_WHOLE);
  }
}

Dims Sliding::input_dims(Dims leading) const {
  for (std::int32_t i = 0; i < axes_.size(); ++i) leading.push_back({{i}, SW_DIM_WINDOW});
  return leading;
}

Dims Sliding::output_dims(Dims leading) const {
  for (std::int32_t i = 0; i < axes_.size(); ++i) leading.push_back({{i}});
  return leading;
}

Factors Sliding::factors(Factors others) const {
  for (std::int32_t i = 0; i < axes_.size(); ++i) others.push_back(i);
  return others;
}

double Sliding::taps() const {
  double taps = 1;
  for (const Axis& axis : axes_)
    taps *= axis.kernel * (kind_ == Kind::transposed ? static_cast<double>(axis.input) / axis.output : 1);
  return taps;
}

Sliding::Axis Sliding::shard_forward(Axis axis, int dim, const sw_shard& shard, const Local& local) const {
  const std::int64_t begin = shard.start * axis.stride - axis.before;
  const std::int64_t end = begin + (shard.length - 1) * axis.stride + axis.span;
  if (end > 0 && begin < axis.input) {
    const std::int64_t unread = keeps_auto_pad_ ? axis.left_over : 0;
    local.read(dim, std::max<std::int64_t>(begin, 0), std::min(end + unread, axis.input));
    axis.before = std::max<std::int64_t>(-begin, 0);
    // What a last window overhangs by rounding up is not padding.
    axis.after = std::clamp<std::int64_t>(end - axis.input, 0, axis.after);
    return axis;
  }
  // The shard meets only padding, but a kernel needs an input. It gets one position, whose output is dropped.
  const std::int64_t nearest = end <= 0 ? 0 : axis.input - 1;
  local.read(dim, nearest, nearest + 1);
  check_resampled(shard.length);
  Ints own(shard.length);
  std::iota(own.begin(), own.end(), 1);
  local.resample(dim, shard.length + 1, own);
  axis.before = 0;
  axis.after = shard.length * axis.stride + axis.span - 1;
  return axis;
}

Sliding::Axis Sliding::shard_transposed(Axis axis, int dim, const sw_shard& shard, const Local& local) {
  // In the output before its pads are cropped.
  const std::int64_t begin = shard.start + axis.before, end = begin + shard.length;
  const std::int64_t last = std::min((end - 1) / axis.stride, axis.input - 1);
  const std::int64_t first =
      std::clamp<std::int64_t>(std::min(floor_div(begin - axis.span, axis.stride) + 1, begin / axis.stride), 0, last);
  local.read(dim, first, last + 1);
  const std::int64_t reach = last * axis.stride + axis.span;
  axis.before = begin - first * axis.stride;
  axis.after = std::max<std::int64_t>(reach - end, 0);
  axis.extra = std::max<std::int64_t>(end - reach, 0);
  return axis;
}

void Sliding::localise(Shards shards, const Local& local) const {
  const int count = static_cast<int>(axes_.size());
  if (std::none_of(shards, shards + count, [](const sw_shard& shard) { return shard.is_split; })) return;
  Ints pads(2 * axes_.size()), extras(count);
  for (int i = 0; i < count; ++i) {
    Axis axis = axes_[i];
    if (shards[i].is_split) {
      axis = kind_ == Kind::transposed ? shard_transposed(axis, i + 2, shards[i], local)
                                       : shard_forward(axis, i + 2, shards[i], local);
    }
    pads[i] = axis.before;
    pads[count + i] = axis.after;
    extras[i] = axis.extra;
  }
  if (keeps_auto_pad_) return;
  local.remove("auto_pad");
  local.replace({"pads"}, pads);
  if (kind_ != Kind::transposed) return;
  local.remove("output_shape");
  local.replace({"output_padding"}, extras);
}

}  // namespace shardwright::plugins
