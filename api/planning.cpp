#include "api/planning.h"

#include "api/explain/endpoints.h"
#include "api/files/cluster_file.h"
#include "api/files/pins_file.h"
#include "api/files/plan_file.h"
#include "api/files/plan_settings.h"
#include "api/json/training_json.h"
#include "core/support/limits.h"
#include "core/support/text.h"
#include "core/support/yaml_file.h"
#include "planner/search/obstacles.h"
#include "registry/plugin_library.h"

namespace shardwright {
namespace {

std::vector<Pin> pins_from(const Json& json) {
  std::vector<Pin> pins;
  for (const std::string& file : texts_field(json, "pin_files"))
    std::ranges::move(read_pins(file), std::back_inserter(pins));
  for (const auto& [pattern, layout] : object_field(json, "pins"))
    pins.push_back({pattern, text_from(layout, "the pin of " + in_quotes(pattern)), "pins"});
  return pins;
}

std::int64_t memory_from(const Json& value) {
  return at_place([] { return "memory"; },
                  [&] { return parse_bytes(value.is_string() ? value.get<std::string>() : dump_json(value)); });
}

void read_stages(const Json& stages, Job& job) {
  Request& request = job.request;
  if (stages == "search") {
    if (!job.devices) refuse("stages can be searched only for a number of devices");
    request.may_stage = true;
    return;
  }
  if (!stages.is_object()) refuse("stages must be \"search\", or give for each weight the stages that may read it");
  if (!request.recipe || request.recipe->pp.value_or(1) == 1) refuse("weights' stages need a recipe with pp above 1");
  for (const auto& [name, numbers] : stages.items()) {
    std::vector<std::int32_t>& own = request.stage_pins[name];
    for (const std::int64_t stage : integers_from(numbers, "the stages of " + in_quotes(name))) {
      if (stage < 0 || stage >= kMaxNodes) refuse("{} cannot be on stage {}", in_quotes(name), stage);
      own.push_back(static_cast<std::int32_t>(stage));
    }
  }
}

MeshSearch search(const Job& job, const Graph& graph, const Registry& registry) {
  const BoundGraph bound = bind_request(graph, registry, job.request);
  if (job.request.recipe) return plan_for_recipe(bound, job.devices, job.request);
  return job.mesh ? MeshSearch{make_plan(bound, *job.mesh, job.request)}
                  : plan_for_devices(bound, *job.devices, job.request);
}

// A quick test that passes any weight or input which a rule keeps whole: a node reads it whole, or it is first made
// into another tensor, as by a cast or by growing a cache, which a node might.
bool may_be_kept_whole(const Stage& stage, TensorId tensor) {
  const BoundGraph& graph = stage.task.graph;
  const Uses& uses = stage.task.uses[tensor];
  const auto is_stored = [&](TensorId id) { return id == kAbsent || graph.is_constant(id); };
  return std::ranges::any_of(uses.readers, [&](Socket reader) {
    const BoundNode& node = graph.nodes[reader.node];
    const FactorMap& map = graph.binding_of(node).map;
    return uses.carried_with != kAbsent || std::ranges::all_of(node.inputs, is_stored) ||
           splits_of(map, stage.assignment.strategies[reader.node], map.inputs[reader.index]).empty();
  });
}

// Of large weights and inputs that a node cannot take in pieces. Those that a pin keeps whole get no warning.
std::vector<std::string> warnings_of_whole_tensors(const Plan& plan) {
  constexpr std::int64_t kLeastBytes = 64 << 10, kPartsOfPeak = 20;
  const Stage& stage = plan.whole;
  const BoundGraph& graph = stage.task.graph;
  const std::int64_t least = std::max(kLeastBytes, stage.estimate.memory.peak_bytes / kPartsOfPeak);
  std::vector<TensorId> suspects;
  double bytes = 0;
  for (TensorId tensor{}; tensor < stage.task.uses.size(); ++tensor) {
    if (graph.graph->tensors[tensor].role == Role::computed || !may_be_kept_whole(stage, tensor)) continue;
    suspects.push_back(tensor);
    bytes += static_cast<double>(bytes_of(graph.types[tensor]));
  }
  if (bytes < static_cast<double>(least)) return {};

  std::vector<std::string> warnings;
  for (const WholeTensors& each : Obstacles(stage.task, plan.request.pins).whole_among(suspects, stage.assignment)) {
    if (!each.obstacle || each.obstacle->pin || each.bytes < least) continue;
    const bool may_ask = !plan.request.may_inline && model_node(stage, each.obstacle->node).control;
    warnings.push_back(whole_text(graph, each) + (may_ask ? "; ask for 'bodies' to plan inside it" : ""));
  }
  return warnings;
}

void add_warnings(Plan& plan) {
  Stage& stage = plan.whole;
  std::vector<std::string>& warnings = stage.task.graph.warnings;
  std::ranges::move(warnings_of_whole_tensors(plan), std::back_inserter(warnings));
  Cluster cluster = plan.request.cluster;
  if (plan.pipeline) cluster.axis_links.erase("pp");
  std::ranges::move(unused_links(cluster, stage.task.machine.mesh()), std::back_inserter(warnings));
  if (plan.estimate().memory.peak_bytes > plan.request.memory_limit()) {
    warnings.push_back(fmt::format("the plan's peak of {} is above its limit of {}",
                                   bytes_text(plan.estimate().memory.peak_bytes),
                                   bytes_text(plan.request.memory_limit())));
  }
}

}  // namespace

Cluster cluster_from(const Json& value) {
  if (!value.is_object()) return load_cluster(text_from(value, "cluster"), install_prefix());
  return described_cluster(parse_yaml(dump_json(value), "cluster"), install_prefix());
}

Job job_from(const Json& json, const Cluster& cluster) {
  allow_keys(json, "the request", {"mesh",        "devices", "recipe", "from",    "pins",   "pin_files", "dims",
                                   "dynamic",     "longest", "carry",  "cluster", "memory", "training",  "even",
                                   "expressible", "seconds", "stages", "choices", "paired", "bodies"});
  Job job;
  if (const Json* mesh = find_field(json, "mesh")) job.mesh = mesh_from(*mesh);
  if (const Json* devices = find_field(json, "devices")) job.devices = integer_from(*devices, "devices");
  if (const Json* from = find_field(json, "from")) job.from = text_from(*from, "from");
  const bool has_recipe = find_field(json, "recipe") != nullptr;
  if (has_recipe && job.mesh) refuse("a recipe takes the place of a mesh; give only one of them");
  if (job.mesh.has_value() + (job.devices || has_recipe) + job.from.has_value() != 1)
    refuse("give either a mesh such as dp=2,tp=4, a number of devices, a recipe, or a file to take the plan from");
  if (job.from && json.size() > 1) refuse("a plan from a file takes no other settings");

  Request& request = job.request;
  const Json* named = find_field(json, "cluster");
  request.cluster = named ? cluster_from(*named) : cluster;
  request.pins = pins_from(json);
  read_workload(json, request);
  if (const Json* memory = find_field(json, "memory")) request.memory = memory_from(*memory);
  request.may_pair = flag_field(json, "paired", false);
  request.may_inline = flag_field(json, "bodies", true);
  request.choices = choices_from(object_field(json, "choices"));
  if (const Json* stages = find_field(json, "stages")) read_stages(*stages, job);
  if (find_field(json, "seconds")) request.solver.seconds = std::min(number_field(json, "seconds"), 1e7);
  return job;
}

MeshSearch run_job(const Job& job, const Graph& graph, const std::string& name, const Registry& registry) {
  const auto find = [&] { return search(job, graph, registry); };
  MeshSearch found = job.from       ? MeshSearch{PlanFile(*job.from).plan(graph, registry, job.request.overhead)}
                     : name.empty() ? find()
                                    : at_place([&] { return name; }, find);
  add_warnings(found.best);
  for (const std::string& warning : found.best.whole.task.graph.warnings) job.request.log.warn("{}", warning);
  return found;
}

}  // namespace shardwright
