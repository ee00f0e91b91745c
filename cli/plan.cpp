// `plan`: from the arguments to a plan, and from the plan to its outputs.

#include <future>

#include <absl/strings/numbers.h>
#include <spdlog/spdlog.h>

#include "api/files/pins_file.h"
#include "api/planning.h"
#include "api/summary/plan_table.h"
#include "api/summary/summary.h"
#include "api/summary/tile_plan.h"
#include "api/summary/training_figures.h"
#include "cli/list_options.h"
#include "cli/output.h"
#include "cli/plan_outputs.h"
#include "cli/progress.h"
#include "cli/tile.h"
#include "core/support/refusal.h"
#include "core/support/text.h"
#include "hosts/readers/read_model.h"
#include "planner/graph/order.h"

namespace shardwright::cli {
namespace {

std::optional<Recompute> recompute_option(const std::string& text) {
  if (text.empty()) return std::nullopt;
  // It was released as a flag, and those take a yes or no.
  if (bool yes = false; absl::SimpleAtob(text, &yes)) return yes ? Recompute::full : Recompute::none;
  return at_place([] { return "--recompute"; }, [&] { return parse_recompute(text); });
}

Request request_from(const CommonOptions& common, const PlanOptions& options) {
  Lengths lengths = parse_lengths(options.model.dims, options.dynamic);
  Request request{common.load_cluster(), {}, std::move(lengths.dims)};
  for (const std::string& file : options.pin_files)
    std::ranges::move(read_pins(file), std::back_inserter(request.pins));
  std::ranges::move(parse_pins(options.pins), std::back_inserter(request.pins));
  request.dynamic = std::move(lengths.dynamic);
  request.longest = std::move(lengths.longest);
  request.carry = parse_carries(options.carry);
  if (!options.memory.empty())
    request.memory = at_place([] { return "--memory"; }, [&] { return parse_bytes(options.memory); });
  if (options.recipe)
    request.recipe = at_place([] { return "--recipe"; }, [&] { return parse_recipe(*options.recipe); });
  if (options.train) {
    request.training = {parse_optimizer(options.optimizer), options.frozen, recompute_option(options.recompute),
                        options.microbatches, Backward::planned};
  }
  return request;
}

void send_log(LogLevel level, const std::string& message) {
  spdlog::log(level == LogLevel::debug ? spdlog::level::debug : spdlog::level::warn, "{}", message);
}

Job job_from(const CommonOptions& common, const PlanOptions& options) {
  Job job{.devices = options.devices};
  if (!options.mesh.empty()) job.mesh = Mesh::parse(options.mesh);
  if (!options.from.empty()) job.from = options.from;
  if (!job.mesh && !job.devices && !options.recipe && !job.from)
    refuse("give a --mesh such as dp=2,tp=4, a number of --devices, a --recipe, or a plan --from a file");
  job.request = request_from(common, options);
  job.request.log = {send_log};
  job.request.may_stage = true;
  if (!options.emit.empty()) job.request.choices.values["virtual_stages"] = {1};  // No others can be emitted.
  return job;
}

MeshSearch search(Job job, const PlanOptions& options, const ModelFile& model, const Registry& registry) {
  job.request.overhead = overhead_of(model);
  model.constrain(job, registry);
  SearchMonitor monitor;
  job.request.solver = monitor.options(options.seconds);
  return run_job(job, model.graph(), options.model.path, registry);
}

// Freeing a large model and its plan piece by piece would take a tenth as long as planning.
template <typename T>
const T& until_exit(T value) {
  return *new T(std::move(value));
}

}  // namespace

int plan(const CommonOptions& common, const PlanOptions& options) {
  auto reading = std::async(std::launch::async, [&] { return read_model(options.model.path); });
  const Registry registry = common.load_registry();
  Job job = job_from(common, options);
  const ModelFile& model = *until_exit(reading.get());
  spdlog::debug("{} operators have a rule, and the model has {} nodes", registry.entries().size(),
                model.graph().nodes.size());
  check_outputs(common, options, model);
  const auto& [found, trials] = until_exit(search(std::move(job), options, model, registry));
  const Stage& stage = found.whole;
  if (found.request.training && !options.emit.empty()) spdlog::warn("the programs are the forward pass only");
  if (const std::vector<NodeId> nodes = nodes_changed_by_microbatches(found); !nodes.empty())
    spdlog::warn("{} couples the batch's rows, so microbatches change its results", describe(model.graph(), nodes[0]));
  const auto tiling = options.soc ? std::optional(tile_stage(registry, stage, *options.soc)) : std::nullopt;
  write_outputs(options, model, found);
  if (common.json) {
    Json summary = summary_of(found, trials);
    if (tiling) summary["tiling"] = json_of(*tiling);
    print_json(summary);
    return kDone;
  }
  fmt::print("{}", plan_table(options.model.path, found, trials));
  if (tiling) print_stage_tiling(*tiling);
  if (!options.emit.empty() || !options.output.empty() || !options.report.empty() || !options.step.empty())
    fmt::print("\n");
  if (!options.output.empty()) fmt::print("Wrote the plan to {}\n", options.output);
  if (!options.report.empty()) fmt::print("Wrote the report to {}\n", options.report);
  if (!options.step.empty()) fmt::print("Wrote the step's program to {}\n", options.step);
  if (!options.emit.empty())
    fmt::print("Wrote {} programs and their manifest to {}\n",
               stage.task.machine.mesh().devices() * stage.task.pipelining.ranks, options.emit);
  return kDone;
}

}  // namespace shardwright::cli
