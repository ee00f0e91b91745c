// Where a model's stored tensors lie: in a typed field, in raw data, or in a file beside the model.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/tensor/tensor_type.h"
#include "hosts/common/stored_data.h"
#include "hosts/onnx/parse.h"

namespace shardwright::onnx {

// Reads only the model's own file, and data files inside its folder.
class Storage {
 public:
  // Parses the file at `path` into `model`, which must outlive this.
  Storage(std::filesystem::path path, std::shared_ptr<const MappedFile> file, proto::Model& model);

  // Refuses data that has the wrong length or lies outside the model's folder, and says whether it is there to be read.
  // Every tensor passes through here before it is read.
  bool validate(const proto::Tensor& tensor);

  // Not for strings. Refuses if a file is absent.
  Contents contents(const proto::Tensor& tensor) const;

  const std::filesystem::path& path() const { return path_; }
  // The model and every file that it refers to.
  std::vector<std::filesystem::path> files() const;

 private:
  struct DataFile {
    std::filesystem::path path;
    std::optional<std::int64_t> size;  // If it is there.
  };

  const DataFile& locate(const std::string& location);
  std::optional<std::string_view> raw_data(const proto::Tensor& tensor) const;

  std::filesystem::path path_;
  std::shared_ptr<const MappedFile> file_;
  RawData raw_data_;
  std::map<std::string, DataFile> data_files_;
};

}  // namespace shardwright::onnx
