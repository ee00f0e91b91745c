// What `plan` writes: the plan file, the report, the step's program and the ranks' programs.
#pragma once

#include "cli/commands.h"
#include "hosts/common/model_file.h"
#include "planner/plan.h"

namespace shardwright::cli {

// Before any search. Refuses outputs that have no folder, or that would replace an input or one another.
void check_outputs(const CommonOptions& common, const PlanOptions& options, const ModelFile& model);

void write_outputs(const PlanOptions& options, const ModelFile& model, const Plan& plan);

}  // namespace shardwright::cli
