// One rank's part in each step of a training step's program. docs/rank-programs.md has the format.
#pragma once

#include "api/json/json.h"
#include "planner/plan.h"

namespace shardwright {

// Refuses a stage that does not train.
Json step_parts_to_json(const Stage& stage, Rank rank);

}  // namespace shardwright
