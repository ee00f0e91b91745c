// Choosing a pipeline's options for layouts that are already chosen.
//
// More microbatches save memory here too, and also shorten the bubble. So the search starts from the most, and takes
// fewer while their larger kernels gain more than the bubble loses.
#pragma once

#include "planner/step_search/tuning.h"

namespace shardwright {

// As tune(), and also the schedule and the virtual stages.
Trial tune_pipeline(Trials& trials, const std::shared_ptr<const Assignment>& layouts, const Freedom& freedom,
                    const Trial& rival);

}  // namespace shardwright
