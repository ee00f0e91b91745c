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

// Refuses data that is not as long as the type says.
void check_length(const TensorType& type, std::int64_t bytes);

// Refuses a tensor at `offset` that does not lie within the data file, which the model calls `location`.
void check_within(const TensorType& type, std::int64_t offset, const std::string& location, std::int64_t file_size);

// Maps that data file, which is at `path`, and makes the same check.
Contents external_contents(const TensorType& type, std::int64_t offset, const std::string& location,
                           const std::filesystem::path& path);

// Visits the elements of a slice in order, as runs of positions in the flattened whole. `indices` is by dimension.
void for_each_run(const Shape& shape, const std::vector<Runs>& indices, absl::FunctionRef<void(Interval)> visit);

using ByteSink = absl::FunctionRef<void(std::string_view)>;

// Hands over the slice's raw data piece by piece, so that memory does not grow with the tensor.
void stream_slice(Contents whole, const TensorType& type, const std::vector<Runs>& indices, ByteSink sink);

}  // namespace shardwright
