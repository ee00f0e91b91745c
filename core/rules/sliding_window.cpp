#include "core/rules/sliding_window.h"

#include <algorithm>
#include <numeric>

#include "core/support/limits.h"
#include "core/support/refusal.h"

namespace shardwright {
namespace {

std::vector<std::pair<int, int>> places_of(FactorId factor, const std::vector<TensorMap>& tensors) {
  std::vector<std::pair<int, int>> places;
  for (int tensor = 0; tensor < tensors.size(); ++tensor) {
    for (int dim = 0; dim < tensors[tensor].dims.size(); ++dim) {
      if (tensors[tensor].dims[dim].factors == FactorIds{factor}) places.emplace_back(tensor, dim);
    }
  }
  return places;
}

}  // namespace

// A last window that rounding up adds must start inside the input.
std::int64_t SlidingWindow::positions() const {
  const std::int64_t room = extent + before + after - span + (rounds_up ? stride - 1 : 0);
  if (room < 0) return 0;
  const std::int64_t last = room / stride;
  return rounds_up && last * stride >= extent + before ? last : last + 1;
}

void SlidingWindow::mark(FactorMap& map) const {
  if (extent == kUnknown) unsupported("the extent under the window is not known until run time");
  if (std::min(span, stride) < 1 || std::max({span, stride, before, after}) > kMaxElements ||
      std::min(before, after) < -kMaxElements) {
    refuse("a window cannot span {} at a stride of {}, with the pads {} and {}", span, stride, before, after);
  }
  if (extent == 0 || positions() < 1) unsupported("a window of {} does not fit {} positions", span, extent);
  map.factors[factor].size = positions();
  // A kernel that crops could be left with less than it takes off.
  map.factors[factor].whole = std::min(before, after) < 0;
  for (const auto& [input, dim] : places_of(factor, map.inputs)) map.inputs[input].dims[dim].fit = Fit::window;
}

SlidingWindow SlidingWindow::onto(const FactorIds& other, FactorMap& map) const {
  if (other.size() != 1) refuse("`onto` must name one factor");
  if (const Factor& counted = map.factors[other[0]]; counted.size != positions())
    refuse("{} is {}, but a length of {} makes it {}", counted.name, counted.size, extent, positions());
  for (const auto& [input, dim] : places_of(factor, map.inputs)) map.inputs[input].dims[dim].factors = other;
  SlidingWindow moved = *this;
  moved.factor = other[0];
  moved.reads_exactly = true;
  return moved;
}

void SlidingWindow::find_tensors(const FactorMap& map) {
  inputs = places_of(factor, map.inputs);
  std::erase_if(inputs, [&](const auto& at) { return map.inputs[at.first].dims[at.second].fit != Fit::window; });
  outputs = places_of(factor, map.outputs);
}

void SlidingWindow::localise(const Shard& shard, LocalCall& local) const {
  const std::int64_t end = shard.start + shard.length;
  const std::int64_t first_read = std::clamp<std::int64_t>(shard.start * stride - before, 0, extent - 1);
  const std::int64_t last_read = std::clamp((end - 1) * stride - before + span - 1, first_read, extent - 1);
  if (reads_exactly) {
    for (const auto& [input, dim] : inputs) local.reads.push_back({input, dim, {first_read, last_read + 1}});
    return;
  }
  // In strides: how much is left off each end.
  const std::int64_t front = first_read / stride;
  const std::int64_t back = std::min((extent - 1 - last_read) / stride, positions() - end);
  for (const auto& [input, dim] : inputs) local.reads.push_back({input, dim, {front * stride, extent - back * stride}});
  const std::int64_t given = positions() - front - back;
  if (given == shard.length) return;
  std::vector<std::int64_t> kept(shard.length);
  std::iota(kept.begin(), kept.end(), shard.start - front);
  for (const auto& [output, dim] : outputs) local.resamples.push_back({output, dim, given, kept, {}});
}

}  // namespace shardwright
