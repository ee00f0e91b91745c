#include "hosts/readers/read_model.h"

#include "hosts/onnx/model.h"

namespace shardwright {

std::shared_ptr<const ModelFile> read_model(const std::filesystem::path& path) {
  return std::make_shared<const onnx::Model>(onnx::Model::read(path));
}

}  // namespace shardwright
