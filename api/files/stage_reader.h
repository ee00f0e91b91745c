// From the layouts in a plan file to a plan, with no search.
#pragma once

#include "api/json/json.h"
#include "planner/plan.h"

namespace shardwright {

// `stage` is the one entry of `stages` in a file of that version. Refuses layouts that the rules do not allow.
Plan read_stage(const Json& stage, std::int64_t version, const BoundGraph& bound, const Request& request,
                double lower_bound_seconds);

}  // namespace shardwright
