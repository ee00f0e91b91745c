#pragma once

#include <filesystem>
#include <memory>

#include "hosts/common/model_file.h"

namespace shardwright {

std::shared_ptr<const ModelFile> read_model(const std::filesystem::path& path);

}  // namespace shardwright
