// The stages of a plan that has a pipeline.
#pragma once

#include "planner/plan.h"

namespace shardwright {

// Cuts the plan at those nodes, each the first of a stage, and estimates the pipeline.
void add_pipeline(Plan& plan, const std::vector<bool>& is_anchored, const std::vector<std::int32_t>& starts);

// A stage is lowered only when it is asked for, since a plan may have hundreds.
Stage stage_of(const Plan& plan, std::int32_t stage);

}  // namespace shardwright
