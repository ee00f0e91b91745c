// A rule's `window` along one dimension: position o of the output reads `span` positions from o * stride - before.
//
// A rank makes the model's call, padding and all, on an interval that starts and ends a whole number of strides from
// the ends of the input. It keeps the positions that the extra padding did not reach. So no argument changes, and any
// dialect's way of writing padding will do.
#pragma once

#include "core/strategy/factor_map.h"

namespace shardwright {

struct SlidingWindow {
  FactorId factor;
  std::int64_t extent;  // Of the input.
  std::int64_t span;
  std::int64_t stride;
  std::int64_t before;
  std::int64_t after;
  bool rounds_up;
  std::vector<std::pair<int, int>> inputs;  // Each a tensor and its dimension.
  std::vector<std::pair<int, int>> outputs;
  bool reads_exactly = false;

  bool changes_nothing() const { return span == 1 && stride == 1 && before == 0 && after == 0; }
  // Gives the factor the output's size, and makes windows of the inputs' dimensions that have it.
  void mark(FactorMap& map) const;
  // After mark(): hands the windows to another factor, one that other operands have and that counts the same positions.
  // Those operands tell the kernel how many there are, so a rank is given exactly what its positions read.
  SlidingWindow onto(const FactorIds& other, FactorMap& map) const;
  void find_tensors(const FactorMap& map);
  void localise(const Shard& shard, LocalCall& local) const;

 private:
  std::int64_t positions() const;
};

}  // namespace shardwright
