// The program of a whole training step, for hosts and for people. docs/rank-programs.md has the format.
#pragma once

#include <string>

#include "api/json/json.h"
#include "planner/plan.h"

namespace shardwright {

// Each refuses a stage that does not train.
const StepProgram& step_program_of(const Stage& stage);
Json step_to_json(const Stage& stage);
std::string step_to_text(const Stage& stage);

}  // namespace shardwright
