#include "api/explain/explanation.h"
#include "api/files/plan_file.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "hosts/readers/read_model.h"

namespace shardwright::cli {

int explain(const CommonOptions& common, const ExplainOptions& options) {
  PlanFile file(options.plan);
  const std::string path = options.model.empty() ? file.model().string() : options.model;
  const auto model = read_model(path);
  const Registry registry = common.load_registry();
  const Plan plan = file.plan(model->graph(), registry, overhead_of(*model));
  const Explanation explanation = explanation_of(plan, options.name);
  common.json ? print_json(json_of(explanation)) : fmt::print("{}", explanation_text(explanation));
  return kDone;
}

}  // namespace shardwright::cli
