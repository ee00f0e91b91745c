// What the summary, an explanation and the report say of a plan's stages. The plan must have a pipeline.
#pragma once

#include "api/json/json.h"
#include "api/summary/table.h"
#include "planner/plan.h"

namespace shardwright {

Json pipeline_to_json(const Plan& plan);

// "4 stages on 4 copies of the mesh, by the schedule 1f1b; the bubble is 120 ms, or 8.1% of a step"
std::string pipeline_text(const Plan& plan);

// A heading, and a row for each stage.
std::vector<Row> stage_rows(const Plan& plan);

}  // namespace shardwright
