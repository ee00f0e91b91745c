// The text of a plan file.
#pragma once

#include <filesystem>
#include <string>

#include "planner/plan.h"

namespace shardwright {

inline constexpr const char* kPlanFormat = "shardwright.plan";
inline constexpr std::int64_t kNewestPlanVersion = 4;

// `model_file` is written as it is given, unless it is empty.
std::string plan_to_text(const Plan& plan, const std::filesystem::path& model_file);

}  // namespace shardwright
