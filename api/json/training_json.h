// Recipes, and what is asked and settled about a training step, as requests, summaries and plan files hold them.
#pragma once

#include "api/json/json.h"
#include "planner/plan.h"

namespace shardwright {

// {"dp": 8, "recompute": "full"}
Json json_of(const Recipe& recipe);
// From such an object, or from a recipe's text.
Recipe recipe_from(const Json& value);

// {"zero": [0, 1], "schedule": ["1f1b"]}
RecipeChoices choices_from(const Json::object_t& lists);

// {"name": "1f1b", "ranks": 4, "microbatches": 8}, and "virtual_stages" for `interleaved`. The answer has each rank's
// turns.
Json answer_schedule(const Json& request);

// If `is_extended`, also the keys that version 1 of plan files lacks.
Json training_to_json(const Training& training, bool is_extended);
// With a recipe the backward pass is planned, and what is left out is searched.
Training training_from(const Json& value, bool has_recipe);

Json json_of(const StepOptions& options);
StepOptions step_options_from(const Json& value);

// `limit` is the plan's, on memory.
Json baseline_to_json(const Baseline& baseline, std::int64_t limit);
Baseline baseline_from(const Json& value);

}  // namespace shardwright
