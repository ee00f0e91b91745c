// What the summary, its table and the report say of a training step besides its estimate.
#pragma once

#include <string>
#include <vector>

#include "api/summary/table.h"
#include "planner/plan.h"

namespace shardwright {

// Which of the step's options the user left to the search.
struct Searched {
  bool microbatches = false;
  bool recompute = false;
};

// Of all the devices together. A figure that the model does not have is 0.
struct Throughput {
  double rows_per_second = 0;
  double tokens_per_second = 0;
  double utilisation = 0;  // The model's flops, as a share of the most that the devices could do in the step's time.
};

// The plan must be for training.
Searched searched_in(const Plan& plan);
Throughput throughput_of(const Plan& plan);
// Those whose results its microbatches change. None if it has only one.
std::vector<NodeId> nodes_changed_by_microbatches(const Plan& plan);

// "with adam, in 4 microbatches (searched), recomputing nothing"
std::string training_text(const Plan& plan);
// "41,200 tokens a second, at a model-flops utilisation of 48.1%". Empty if the model has neither figure.
std::string throughput_text(const Throughput& throughput);
// The best recipe and one device, as far as the plan has them.
std::vector<Row> baseline_rows(const Plan& plan);

}  // namespace shardwright
