// A plan as a file. docs/plan-files.md has the format.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/files/staged_file.h"
#include "api/json/json.h"
#include "planner/plan.h"

namespace shardwright {

// `model` is the model's file, if it has one.
StagedFile staged_plan(const Plan& plan, const std::filesystem::path& path, const std::filesystem::path& model);

bool is_plan_text(std::string_view text);

// A plan file, which is read and parsed once, when it is first needed. Refusals name the file.
class PlanFile {
 public:
  explicit PlanFile(std::filesystem::path path) : path_(std::move(path)) {}

  // The file of the model that the plan was made for. Refuses if the plan names none, or it is not there.
  std::filesystem::path model();

  // As plan_from_text().
  Plan plan(const Graph& graph, const Registry& registry, const OverheadOf& overhead);

 private:
  const Json& document();

  std::filesystem::path path_;
  std::optional<Json> document_;
};

// With no search. Refuses a plan made for another model, or one that today's rules do not allow.
Plan plan_from_text(std::string_view text, const Graph& graph, const Registry& registry, OverheadOf overhead);

// Its weights' layouts, for a second graph with the same weights.
std::vector<Pin> pins_from_plan_text(std::string_view text, const std::string& place);

}  // namespace shardwright
