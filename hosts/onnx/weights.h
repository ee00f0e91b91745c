#pragma once

#include <string>
#include <vector>

#include "core/support/interval.h"
#include "hosts/common/rank_files.h"
#include "hosts/onnx/storage.h"

namespace shardwright::onnx {

// A tensor of a rank's program, and the part of one of the model's that is to fill it.
struct WeightSlice {
  proto::Tensor* target;
  const proto::Tensor* whole;
  std::string name;           // The model's name for it.
  std::vector<Runs> indices;  // For each dimension.
};

// Gives each target its type and its data. If they are large together, the data is streamed to the data file.
void write_weights(const Storage& storage, const std::vector<WeightSlice>& slices, RankFiles& files);

}  // namespace shardwright::onnx
