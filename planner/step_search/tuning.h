// Choosing a step's options for layouts that are already chosen.
//
// More microbatches and more recomputation each cost time and save memory. So for each level of recomputation the best
// count is the least that fits, and one trial, which shows how much of its peak is activations, predicts it.
#pragma once

#include "planner/step_search/trial.h"

namespace shardwright {

inline constexpr std::int32_t kMostMicrobatches = 1 << 16;

// The logits of one chunk are then about as large as a layer's activations, and each product is still a large one.
inline constexpr std::int32_t kLossChunks = 8;

// Which options the search may choose. One that is set is fixed.
struct Freedom {
  std::optional<std::int32_t> microbatches;
  std::optional<Recompute> recompute;
  bool buckets = false;
  // Whether it may also recompute only some layers, and run the loss in chunks. A recipe has no words for those.
  bool is_beyond_recipes = false;
  RecipeChoices choices;
  // Of a pipeline.
  std::optional<Schedule> schedule;
  std::optional<std::int64_t> virtual_stages;

  bool is_fixed() const { return microbatches && recompute; }
  // No others take less time.
  StepOptions fastest() const {
    return {microbatches.value_or(1), recompute.value_or(Recompute::none), {}, 1, buckets};
  }
};

// The values that are tried, in ascending order, for layouts that leave a rank so many rows.
std::vector<std::int32_t> microbatch_counts(const Trials& trials, const Freedom& freedom, std::int64_t rows);
std::vector<Recompute> recompute_levels(const Trials& trials, const Freedom& freedom);
bool may_chunk_loss(const Trials& trials, const Freedom& freedom);

// The best trial of these layouts. Options that cannot beat `rival` are not tried.
Trial tune(Trials& trials, const std::shared_ptr<const Assignment>& layouts, const Freedom& freedom,
           const Trial& rival = {});

// The options that take least memory, for layouts that leave a rank so many rows.
StepOptions leanest_options(const Trials& trials, const Freedom& freedom, std::int64_t rows);

}  // namespace shardwright
