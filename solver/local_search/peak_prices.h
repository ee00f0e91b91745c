// The memory limit, for a large graph whose memory rises to a few peaks, as in a step with its backward pass spelled
// out. Episodes (episode.h) would need too many passes over such a graph.
//
// Only the moments that overflow most get a price, so equal blocks keep equal tables and are eliminated once. Prices
// rise until a solution fits, and are then bisected. That solution takes over what it can from the cheaper ones that
// overflowed.
#pragma once

#include <cstdint>

#include "solver/exact/hubs.h"
#include "solver/model/incumbent.h"
#include "solver/model/search_model.h"

namespace shardwright::solver {

// `unlimited` is what `minimiser` gave at no prices, and does not fit. Stops within `tolerance` of the bound, or after
// about `work` additions.
void search_peaks(Tables& tables, const Model& model, const SearchModel& search_model, HubMinimiser& minimiser,
                  const Choices& unlimited, double tolerance, std::int64_t work, Incumbent& incumbent);

}  // namespace shardwright::solver
