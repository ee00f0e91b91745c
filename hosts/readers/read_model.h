#pragma once

#include <filesystem>
#include <memory>

#include "hosts/common/model_file.h"

namespace shardwright {

// As MindIR if its name ends in .mindir, which MindSpore demands, and otherwise as ONNX.
std::shared_ptr<const ModelFile> read_model(const std::filesystem::path& path);

}  // namespace shardwright
