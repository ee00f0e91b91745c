// Finding a model's stored tensors, and reading a rank's slice of one.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "core/support/interval.h"
#include "core/tensor/tensor_type.h"
#include "hosts/common/mapped_file.h"

namespace shardwright {

// A tensor's elements in the form of raw data, and whatever keeps them there.
struct Contents {
  std::string_view bytes;
  std::shared_ptr<const MappedFile> file;
  std::shared_ptr<const std::string> buffer;
};

// The file that `model` refers to as `location`, which need not exist. Refuses one outside the model's folder.
std::filesystem::path locate_data(const std::filesystem::path& model, const std::string& location);

// Visits the elements of a slice in order, as runs of positions in the flattened whole. `indices` is by dimension.
void for_each_run(const Shape& shape, const std::vector<Runs>& indices, absl::FunctionRef<void(Interval)> visit);

using ByteSink = absl::FunctionRef<void(std::string_view)>;

// Hands over the slice's raw data piece by piece, so that memory does not grow with the tensor.
void stream_slice(Contents whole, const TensorType& type, const std::vector<Runs>& indices, ByteSink sink);

}  // namespace shardwright
