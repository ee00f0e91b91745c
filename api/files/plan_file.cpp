#include "api/files/plan_file.h"

#include <fstream>
#include <sstream>

#include "api/files/fingerprint.h"
#include "api/files/plan_settings.h"
#include "api/files/plan_writer.h"
#include "api/files/stage_reader.h"
#include "api/json/training_json.h"
#include "core/support/encoding.h"
#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kMaxFileBytes = 1 << 30;

std::string read_plan_text(const fs::path& path) {
  std::ifstream file;
  if (std::error_code error; fs::is_regular_file(path, error)) file.open(path, std::ios::binary);
  if (!file.is_open()) refuse("{} is not a file that can be read", path.string());
  if (fs::file_size(path) > kMaxFileBytes)
    refuse("{} is above the limit of {}", path.string(), bytes_text(kMaxFileBytes));
  std::ostringstream text;
  text << file.rdbuf();
  return at_place([&] { return path.string(); }, [&] { return as_utf8(std::move(text).str()); });
}

bool starts_as_json(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of("\xEF\xBB\xBF \t\r\n"), text.size())).starts_with('{');
}

Json parse_plan(std::string_view text) {
  Json plan = starts_as_json(text) ? parse_json(text) : Json();
  if (const Json* format = find_field(plan, "format"); !format || *format != kPlanFormat)
    refuse("it is not a plan; `shardwright plan MODEL ... -o FILE` writes one");
  if (const std::int64_t version = integer_field(plan, "version", 0); version < 1 || version > kNewestPlanVersion)
    refuse("the plan is of version {}, and this release reads versions 1 to {}", version, kNewestPlanVersion);
  if (list_from(field(plan, "stages"), "stages").size() != 1)
    refuse("`stages` must have one entry, for the whole graph");
  return plan;
}

// What the search found besides the plan, which cannot be worked out again without it.
void read_findings(const Json& summary, Plan& plan) {
  const auto read = [&](const char* key, auto& into, auto reader) {
    if (const Json* value = find_field(summary, key))
      into = at_place([&] { return key; }, [&] { return reader(*value); });
  };
  read("recipe", plan.recipe, recipe_from);
  read("best_recipe", plan.best_recipe, baseline_from);
  read("one_device", plan.one_device, baseline_from);
}

// Release 0.1.0 wrote no `axes`, and wrote these keys in this order.
bool has_lost_axis_order(const Json& stage, const Mesh& mesh) {
  const auto place = [&](const char* key) { return std::distance(stage.begin(), stage.find(key)); };
  const bool is_as_written = place("mesh") < place("tensors") && place("tensors") < place("nodes");
  return !find_field(stage, "axes") && stage["mesh"].is_object() && mesh.axes().size() > 1 && !is_as_written;
}

Plan plan_from_json(const Json& plan, const Graph& graph, const Registry& registry, OverheadOf overhead) {
  const Json& model = field(plan, "model");
  if (field(model, "fingerprint") != fingerprint(graph)) {
    refuse(
        "the plan was made for another model, of {} nodes; this one has {}, or other names, shapes or attributes. To "
        "take only its weights' layouts, give it to --pins",
        integer_field(model, "nodes", 0), graph.nodes.size());
  }
  Request request = settings_from_json(field(plan, "settings"));
  const std::int64_t version = integer_field(plan, "version", 0);
  if (version == 1 && !suits_version_1(request)) refuse("the plan is of version 1, and its settings need version 2");
  request.overhead = std::move(overhead);
  request.may_inline = flag_field(plan["stages"][0], "bodies", false);
  const BoundGraph bound = bind_request(graph, registry, request);
  const Json& summary = field(plan, "summary");
  Plan read = read_stage(plan["stages"][0], version, bound, request, number_field(summary, "lower_bound_seconds"));
  read_findings(summary, read);
  if (const Mesh& mesh = read.whole.task.machine.mesh(); has_lost_axis_order(plan["stages"][0], mesh)) {
    read.whole.task.graph.warnings.push_back(fmt::format(
        "the plan's keys were reordered, so its mesh {} may have had another order; list that as \"axes\" beside it",
        mesh.text()));
  }
  return read;
}

}  // namespace

StagedFile staged_plan(const Plan& plan, const fs::path& path, const fs::path& model) {
  const bool as_given = model.empty() || model.is_absolute();
  return {path, plan_to_text(plan, as_given ? model : fs::proximate(model, resolved(path).parent_path()))};
}

const Json& PlanFile::document() {
  if (!document_) {
    const std::string text = read_plan_text(path_);
    document_.emplace(at_place([&] { return path_.string(); }, [&] { return parse_plan(text); }));
  }
  return *document_;
}

fs::path PlanFile::model() {
  const Json& plan = document();
  return at_place([&] { return path_.string(); },
                  [&] {
                    const Json* file = find_field(field(plan, "model"), "file");
                    if (!file) refuse("the plan does not name its model's file; give that with --model");
                    fs::path model = resolved(path_).parent_path() / text_from(*file, "file");
                    if (std::error_code error; !fs::exists(model, error))
                      refuse("the plan's model is no longer at {}; give its file with --model", model.string());
                    return model;
                  });
}

Plan PlanFile::plan(const Graph& graph, const Registry& registry, const OverheadOf& overhead) {
  const Json& plan = document();
  return at_place([&] { return path_.string(); }, [&] { return plan_from_json(plan, graph, registry, overhead); });
}

bool is_plan_text(std::string_view text) {
  return starts_as_json(text) && text.find(fmt::format("\"{}\"", kPlanFormat)) != std::string_view::npos;
}

Plan plan_from_text(std::string_view text, const Graph& graph, const Registry& registry, OverheadOf overhead) {
  return plan_from_json(parse_plan(text), graph, registry, std::move(overhead));
}

std::vector<Pin> pins_from_plan_text(std::string_view text, const std::string& place) {
  const Json plan = parse_plan(text);
  std::vector<Pin> pins;
  for (const Json& tensor : list_from(field(plan["stages"][0], "tensors"), "tensors")) {
    const Json* weight = find_field(tensor, "weight");
    if (!weight) continue;
    pins.push_back({text_from(*weight, "weight"), text_from(field(tensor, "layout"), "layout"), place,
                    integers_from(field(tensor, "shape"), "shape")});
  }
  return pins;
}

}  // namespace shardwright
