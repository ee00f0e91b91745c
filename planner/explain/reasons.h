// Why a plan has a collective, or leaves a tensor whole, found by experiment: the search is run again on the nodes
// around it, once with that forbidden, and once with each thing that may have forced it lifted. So every alternative
// named is a real plan, and it is estimated as the plan is.
#pragma once

#include <optional>
#include <vector>

#include "planner/explain/space.h"

namespace shardwright {

struct Reason {
  // The best plan found that does without it, and does not just shift it to a neighbouring tensor.
  std::optional<Estimate> next_best;
  // Pins that force it: with them lifted a faster plan sends less of it, and with any of them kept none does.
  std::vector<const Pin*> pins;
  std::optional<Estimate> without_pins;
  // Likewise for the memory limit.
  std::optional<Estimate> without_limit;
};

// The plan must lie in the space.
Reason find_reason(const Plan& plan, PlanSpace& space, CommunicationSite site);

struct WholeReason {
  Reason reason;  // Its next best splits the tensor,
  Layout layout;  // in this way.
};

// For a tensor that the plan leaves whole.
WholeReason find_reason(const Plan& plan, PlanSpace& space, TensorId tensor);

}  // namespace shardwright
