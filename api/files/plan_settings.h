// The settings that a plan was made under, as its file holds them.
#pragma once

#include "api/json/json.h"
#include "planner/plan.h"

namespace shardwright {

// Whether release 0.1.0 would take them to mean the same.
bool suits_version_1(const Request& request);

// All that version 1 can say of a step is in its settings.
StepOptions released_step(const Training& training);

// If `is_extended`, also the keys that version 1 lacks.
Json settings_to_json(const Request& request, bool is_extended);
Request settings_from_json(const Json& settings);
// The keys that say what is to run, which a request through the C API has too.
void read_workload(const Json& settings, Request& request);

}  // namespace shardwright
