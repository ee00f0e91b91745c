#pragma once

#include <filesystem>

#include "hosts/onnx/model.h"
#include "planner/plan.h"

namespace shardwright::onnx {

// Writes the programs of a plan that was made for `model`, as emit() does.
void emit_plan(const Model& model, const Plan& plan, const std::filesystem::path& folder);

}  // namespace shardwright::onnx
