#include "hosts/readers/read_model.h"

#include "hosts/mindir/model.h"
#include "hosts/onnx/model.h"

namespace shardwright {

std::shared_ptr<const ModelFile> read_model(const std::filesystem::path& path) {
  if (path.extension() == ".mindir") return std::make_shared<const mindir::Model>(mindir::Model::read(path));
  return std::make_shared<const onnx::Model>(onnx::Model::read(path));
}

}  // namespace shardwright
