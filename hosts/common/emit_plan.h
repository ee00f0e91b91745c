#pragma once

#include <filesystem>

#include "hosts/common/model_file.h"
#include "planner/plan.h"

namespace shardwright {

// Writes the programs of a plan that was made for `model`, as emit() does.
void emit_plan(const ModelFile& model, const Plan& plan, const std::filesystem::path& folder);

}  // namespace shardwright
