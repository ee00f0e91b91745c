#include "cli/plan_outputs.h"

#include "api/files/plan_file.h"
#include "api/json/step_json.h"
#include "api/report/report.h"
#include "core/support/refusal.h"
#include "core/support/yaml_file.h"
#include "hosts/common/emit.h"
#include "hosts/common/emit_plan.h"
#include "planner/stages.h"

namespace shardwright::cli {
namespace {

namespace fs = std::filesystem;

bool are_same(const fs::path& a, const fs::path& b) {
  return !a.empty() && !b.empty() && resolved(a) / "" == resolved(b) / "";
}

void check_output(const fs::path& path, const std::vector<fs::path>& inputs, const fs::path& programs) {
  if (path.empty()) return;
  refuse_overwriting(path, inputs);
  const fs::path folder = resolved(path).parent_path();
  if (are_same(path, programs) || (are_same(folder, programs) && is_reserved_name(path.filename().string())))
    refuse("writing {} would overwrite the programs", path.string());
  if (!are_same(folder, programs) && !fs::is_directory(folder))
    refuse("cannot write {}: there is no folder {}", path.string(), folder.string());
}

std::string steps_text(const Plan& plan) {
  if (!plan.pipeline) return step_to_text(plan.whole);
  std::string text;
  for (std::int32_t stage = 0; stage < plan.pipeline->partition.size(); ++stage)
    text += fmt::format("{}stage {}\n{}", stage == 0 ? "" : "\n", stage, step_to_text(stage_of(plan, stage)));
  return text;
}

}  // namespace

void check_outputs(const CommonOptions& common, const PlanOptions& options, const ModelFile& model) {
  std::vector<fs::path> inputs = model.files();
  inputs.emplace_back(common.cluster);
  for (const auto* paths : {&common.sources.rules, &common.sources.plugins})
    inputs.insert(inputs.end(), paths->begin(), paths->end());
  // A plan may replace the plan that it starts from.
  for (const std::string& file : options.pin_files) {
    if (!are_same(file, options.output) || !is_plan_text(read_small_file(file))) inputs.emplace_back(file);
  }
  check_output(options.output, inputs, options.emit);
  inputs.insert(inputs.end(), {options.from, options.output});
  check_output(options.report, inputs, options.emit);
  inputs.emplace_back(options.report);
  check_output(options.step, inputs, options.emit);
  if (!options.step.empty() && !options.train && options.from.empty()) refuse("--step needs --train");
}

void write_outputs(const PlanOptions& options, const ModelFile& model, const Plan& plan) {
  // Files are staged before the programs replace earlier ones, unless the programs' folder is new and may hold them.
  const auto emit = [&] { emit_plan(model, plan, options.emit); };
  const auto is_in_new_folder = [](const fs::path& path) {
    return !path.empty() && !fs::exists(resolved(path).parent_path());
  };
  const bool emits_first =
      is_in_new_folder(options.output) || is_in_new_folder(options.report) || is_in_new_folder(options.step);
  const std::string step = options.step.empty() ? "" : steps_text(plan);
  if (!options.emit.empty() && emits_first) emit();
  std::vector<StagedFile> files;
  if (!options.output.empty()) files.push_back(staged_plan(plan, options.output, options.model.path));
  if (!options.report.empty()) files.push_back(staged_report(plan, options.report, options.model.path));
  if (!options.step.empty()) files.emplace_back(options.step, step);
  if (!options.emit.empty() && !emits_first) emit();
  for (const StagedFile& file : files) file.commit();
}

}  // namespace shardwright::cli
