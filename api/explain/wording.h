// An explanation in words, for the terminal and the report alike.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/summary/table.h"
#include "planner/explain/reasons.h"
#include "planner/search/obstacles.h"

namespace shardwright {

// Communication sites that differ only in the layer that they belong to. Never empty.
struct SiteGroup {
  std::vector<CommunicationSite> sites;
  std::vector<Traffic> traffic;  // Summed over the sites.

  // One from the middle, where a model is most regular.
  CommunicationSite example() const { return sites[sites.size() / 2]; }
};

Cost total_of(const std::vector<Traffic>& traffic);

// "32 AllReduce over tp, for the result of model.layers.*.mlp.down_proj"
std::string title_of(const Stage& stage, const SiteGroup& group);

// Rows of a label and a sentence.
std::vector<Row> facts_about(const Stage& stage, const SiteGroup& group);
std::vector<Row> reason_rows(const Plan& plan, const SiteGroup& group, const Reason& reason);
std::vector<Row> obstacle_rows(const Stage& stage, const Obstacle& obstacle);
std::vector<Row> reason_rows(const Plan& plan, TensorId tensor, const WholeReason& whole);

}  // namespace shardwright
