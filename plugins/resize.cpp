// Resize. No local scale gives a shard the sampling positions that it has in the whole tensor. So the kernel leaves a
// split dimension as it is, and the shard is resampled from it afterwards, which interpolation allows because it
// treats the dimensions one by one. Positions are computed in float32, as kernels do, since nearest-neighbour ties
// depend on the rounding.

#include <algorithm>
#include <cmath>

#include "plugins/support.h"

namespace shardwright::plugins {
namespace {

class Resize {
 public:
  explicit Resize(const Call& call)
      : dtype_(call.dtype(0)),
        old_(call.opset() > 0 && call.opset() < 11),
        mode_(call.text("mode", "nearest")),
        transform_(call.text("coordinate_transformation_mode", old_ ? "asymmetric" : "half_pixel")),
        rounding_(call.text("nearest_mode", "round_prefer_floor")),
        cubic_(call.floats({"cubic_coeff_a"}).value_or(std::vector{-0.75}).at(0)),
        excludes_outside_(call.integer("exclude_outside", 0) != 0),
        antialiases_(call.integer("antialias", 0) != 0),
        input_(call.shape(0)),
        dims_(call.dims({"axes"}, input_.size(), input_.size())),
        sizes_(call.ints(kSizes).value_or(Ints())),
        scales_(input_.size(), 1),
        output_(input_) {
    if (call.text("keep_aspect_ratio_policy", "stretch") != "stretch" || transform_ == "tf_crop_and_resize") {
      unsupported("its rule covers neither a kept aspect ratio nor cropping");
    }
    const std::vector<double> scales =
        sizes_.empty() ? call.floats(scales_argument()).value_or(std::vector<double>()) : std::vector<double>();
    if (std::max(sizes_.size(), scales.size()) != dims_.size())
      refuse("scales or sizes are needed for {} dimensions", dims_.size());
    for (std::size_t i = 0; i < dims_.size(); ++i) {
      const auto extent = static_cast<float>(input_[dims_[i]]);
      const float scale = sizes_.empty() ? static_cast<float>(scales[i]) : static_cast<float>(sizes_[i]) / extent;
      if (!std::isfinite(scale) || scale <= 0 || scale * extent >= 1e15)
        refuse("dimension {} cannot be scaled by {}", dims_[i], scale);
      scales_[dims_[i]] = scale;
      output_[dims_[i]] = sizes_.empty() ? static_cast<std::int64_t>(scale * extent) : sizes_[i];
    }
  }

  void describe(const Map& map) const {
    const bool floats = dtype_ == SW_FLOAT32 || dtype_ == SW_FLOAT64 || dtype_ == SW_FLOAT16 || dtype_ == SW_BFLOAT16;
    // Integers are rounded once, after all the dimensions.
    const bool separable = !antialiases_ && (mode_ == "nearest" || floats);
    std::vector<bool> windowed(input_.size()), whole(input_.size());
    for (std::size_t dim = 0; dim < input_.size(); ++dim) {
      windowed[dim] = scales_[dim] != 1;
      whole[dim] = windowed[dim] && !separable;
    }
    // Kernels copy a tensor whose shape stays, whatever the scales.
    if (output_ == input_) whole = windowed;
    map.windows(dtype_, output_, windowed, whole);
    map.linear({0});
  }

  void localise(Shards shards, const Local& local) const {
    // If the kernel were left no extent to change it would only copy, so then every dimension is resampled.
    const bool copies = output_ != input_ && std::ranges::all_of(dims_, [&](int dim) {
                          return shards[dim].is_split || output_[dim] == input_[dim];
                        });
    Ints sizes;
    std::vector<double> scales;
    for (const int dim : dims_) {
      const bool resamples = (shards[dim].is_split || copies) && scales_[dim] != 1;
      sizes.push_back(resamples ? resample(dim, shards[dim], local) : shards[dim].length);
      scales.push_back(resamples ? 1 : scales_[dim]);
    }
    sizes_.empty() ? local.replace(scales_argument(), scales) : local.replace(kSizes, sizes);
  }

 private:
  static constexpr Argument kSizes{"sizes", 3};

  Argument scales_argument() const { return {"scales", old_ ? 1 : 2}; }

  float source_of(int dim, std::int64_t position) const {
    const auto x = static_cast<float>(position), in = static_cast<float>(input_[dim]),
               out = static_cast<float>(output_[dim]);
    const float scale = scales_[dim];
    if (transform_ == "asymmetric") return x / scale;
    if (transform_ == "align_corners") return out == 1 ? 0 : x * (in - 1) / (out - 1);
    if (transform_ == "tf_half_pixel_for_nn") return (x + 0.5F) / scale;
    if (transform_ == "pytorch_half_pixel" && out == 1) return 0;
    const float shift = transform_ == "half_pixel_symmetric" ? in / 2 * (1 - out / (scale * in)) : 0;
    return shift + (x + 0.5F) / scale - 0.5F;
  }

  float nearest(int dim, float source) const {
    if (old_) return scales_[dim] < 1 ? std::ceil(source) : std::floor(source);
    if (rounding_ == "floor") return std::floor(source);
    if (rounding_ == "ceil") return std::ceil(source);
    return rounding_ == "round_prefer_ceil" ? std::floor(source + 0.5) : std::ceil(source - 0.5);
  }

  double weight(double distance) const {
    if (mode_ != "cubic") return 1 - distance;
    return distance <= 1 ? ((cubic_ + 2) * distance - (cubic_ + 3)) * distance * distance + 1
                         : cubic_ * (((distance - 5) * distance + 8) * distance - 4);
  }

  // Returns how many input positions the shard reads.
  std::int64_t resample(int dim, const sw_shard& shard, const Local& local) const {
    check_resampled(shard.length);
    const std::int64_t last = input_[dim] - 1, reach = mode_ == "cubic" ? 2 : 1;
    Ints indices;
    std::vector<double> weights;
    for (std::int64_t position = shard.start; position < shard.start + shard.length; ++position) {
      const float source = source_of(dim, position);
      if (mode_ == "nearest") {
        indices.push_back(std::clamp<std::int64_t>(std::llround(nearest(dim, source)), 0, last));
        continue;
      }
      const std::int64_t below = std::llround(std::floor(source));
      double total = 0;
      for (std::int64_t index = below - reach + 1; index <= below + reach; ++index) {
        const bool left_out = mode_ == "cubic" && excludes_outside_ && (index < 0 || index > last);
        total += weights.emplace_back(left_out ? 0 : weight(std::abs(static_cast<double>(source) - index)));
        indices.push_back(std::clamp<std::int64_t>(weights.back() == 0 ? below : index, 0, last));
      }
      for (double& each : std::span(weights).last(2 * reach)) each /= total;
    }
    const auto [low, high] = shard.is_split ? std::ranges::minmax(indices) : std::ranges::minmax(Ints{0, last});
    for (std::int64_t& index : indices) index -= low;
    if (shard.is_split) local.read(dim, low, high + 1);
    local.resample(dim, high + 1 - low, indices, weights);
    return high + 1 - low;
  }

  std::int32_t dtype_;
  bool old_;
  std::string mode_;
  std::string transform_;
  std::string rounding_;
  double cubic_;
  bool excludes_outside_;
  bool antialiases_;
  Ints input_;
  std::vector<int> dims_;
  Ints sizes_;
  std::vector<float> scales_;
  Ints output_;
};

}  // namespace

std::vector<Operator> resize_operators() {
  static constexpr const char* kAttributes[] = {"antialias",
                                                "axes",
                                                "coordinate_transformation_mode",
                                                "cubic_coeff_a",
                                                "exclude_outside",
                                                "extrapolation_value",
                                                "keep_aspect_ratio_policy",
                                                "mode",
                                                "nearest_mode",
                                                "scales",
                                                nullptr};
  return {{"onnx.Resize", sharder<Resize>(kAttributes, 0b1110)}, {"onnx.Upsample", sharder<Resize>(kAttributes, 0b10)}};
}

}  // namespace shardwright::plugins
