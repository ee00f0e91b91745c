// Why a plan has the collectives that it has, and leaves whole what it does. docs/explaining.md has the method and the
// JSON.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "api/explain/endpoints.h"
#include "api/json/json.h"
#include "api/summary/table.h"
#include "planner/explain/reasons.h"
#include "planner/plan.h"
#include "planner/search/obstacles.h"

namespace shardwright {

// The collectives of sites that differ only in their layer, such as the AllReduce after every block's MLP.
struct ExplainedCollective {
  std::string title;
  std::string tensor;                // That of the site which stands for the rest.
  std::vector<std::string> tensors;  // One for each site.
  std::vector<Traffic> traffic;
  std::vector<Endpoint> endpoints;
  std::optional<Reason> reason;  // Searched for only for the slowest few.
  std::vector<Row> lines;        // All of the above in words: a label and a sentence each.
};

struct ExplainedWhole {
  WholeTensors whole;
  std::optional<Reason> reason;  // If there is no obstacle. It is that of the largest tensor.
  std::vector<Row> lines;
};

// It points into the plan, which must outlive it.
struct Explanation {
  const Plan& plan;
  std::vector<ExplainedCollective> collectives;  // The slowest first.
  std::vector<ExplainedWhole> unsplit;           // The most bytes first.
  // If there are no collectives: the names and layouts of a few of the tensors that were asked about.
  std::vector<std::pair<std::string, std::string>> layouts;
  std::optional<std::string> warning;
};

// `name` is a tensor's, a module's or a glob; if it is empty, all collectives are explained, and the large
// weights and inputs that are whole.
Explanation explanation_of(const Plan& plan, const std::string& name);

Json json_of(const Explanation& explanation);
std::string explanation_text(const Explanation& explanation);

}  // namespace shardwright
