#include "api/summary/summary.h"

#include <algorithm>

#include "api/json/training_json.h"
#include "api/query/by_counts.h"
#include "api/summary/pipeline_figures.h"
#include "api/summary/training_figures.h"
#include "core/layout/layout_text.h"
#include "planner/control/nesting.h"
#include "planner/recipe_meshes.h"

namespace shardwright {
namespace {

Json value_to_json(const Task& task, const Program::Value& value) {
  const TensorType& type = task.graph.types[value.tensor];
  Json entry;
  entry["name"] = task.graph.name_of(value.tensor);
  entry["role"] = name_of(task.graph.graph->tensors[value.tensor].role);
  entry["dtype"] = name_of(type.dtype);
  entry["shape"] = json_of(type.shape);
  entry["layout"] = to_text(value.layout, type.shape, task.machine.mesh());
  entry["local_shape"] = json_of(local_shape(value.layout, type.shape, 0));
  return entry;
}

void add_training_figures(Json& figures, const Plan& plan) {
  const Stage& stage = plan.whole;
  figures["optimizer_bytes"] = plan.estimate().memory.optimizer_bytes;
  Json training = json_of(stage.assignment.step);
  training["layers"] = stage.task.load->layers;
  training["whole_step"] = plan.request.training->backward == Backward::planned;
  training["searched"] = Json::array();
  const Searched searched = searched_in(plan);
  if (searched.microbatches) training["searched"].push_back("microbatches");
  if (searched.recompute) training["searched"].push_back("recompute");
  if (const std::vector<NodeId> nodes = nodes_changed_by_microbatches(plan); !nodes.empty())
    training["coupling_nodes"] = nodes;
  figures["training"] = std::move(training);
  const Throughput throughput = throughput_of(plan);
  figures["rows_per_second"] = throughput.rows_per_second;
  if (throughput.tokens_per_second > 0) figures["tokens_per_second"] = throughput.tokens_per_second;
  figures["utilisation"] = throughput.utilisation;
}

// Whether asking for the recipe gives that mesh. A free search may find one that uses the axis named dp as its tp.
bool gives_mesh(const Recipe& recipe, const Mesh& mesh) {
  const Degrees degrees{.dp = recipe.dp.value_or(1),
                        .cp = recipe.cp.value_or(1),
                        .tp = recipe.tp.value_or(1),
                        .ep = recipe.ep.value_or(1)};
  if (degrees.dp % degrees.ep != 0 && degrees.ep % degrees.cp != 0) return false;  // Only in an edited plan file.
  const Mesh own = mesh_of(degrees);
  return std::ranges::equal(own.axes(), mesh.axes(), [&](Axis first, Axis second) {
    return first.size == second.size && own.text(first) == mesh.text(second);
  });
}

// `best` is the summary of the plan that won.
Json trial_to_json(const MeshTrial& trial, const Json& best) {
  Json entry = mesh_fields(trial.mesh);
  if (trial.pipeline_ranks > 1) entry["pp"] = trial.pipeline_ranks;
  if (!trial.figures) {
    entry["refusal"] = trial.refusal;
    return entry;
  }
  const auto& [recipe, seconds, peak_bytes] = *trial.figures;
  entry.update({{"seconds", seconds}, {"peak_bytes", peak_bytes}});
  if (recipe) entry["recipe"] = json_of(*recipe);
  if (best.contains("utilisation") && seconds > 0)
    entry["utilisation"] = best["utilisation"].get<double>() * best["seconds"].get<double>() / seconds;
  return entry;
}

// Counts do not say which rank holds which block. This says how MindSpore deals them, for a node that reads a weight.
void add_tensor_maps(Json& node, const Binding& binding, const Counts& counts, std::int64_t devices) {
  const auto is_weight = [](const Json& input) { return input.is_object() && input["role"] == "parameter"; };
  if (!binding.call.op.starts_with("mindspore.") || std::ranges::none_of(node["inputs"], is_weight)) return;
  const CountedCall counted = apply_counts(binding.call, binding.map, counts, devices);
  Json matrix = Json::array(), maps = Json::array();
  for (const Mesh::Named& axis : counted.matrix.named()) matrix.push_back(axis.size);
  for (const std::optional<TensorInfo>& input : counted.inputs)
    maps.push_back(input ? json_of(input->tensor_map) : Json());
  node["by_strategy"] = {{"device_matrix", std::move(matrix)}, {"tensor_maps", std::move(maps)}};
}

}  // namespace

std::string held_layout_text(const Stage& stage, TensorId tensor) {
  return to_text(stage.assignment.held[tensor][0], stage.task.graph.types[tensor].shape, stage.task.machine.mesh());
}

Json traffic_to_json(const std::vector<Traffic>& traffic, const Stage& stage) {
  Json list = Json::array();
  for (const Traffic& each : traffic) {
    list.push_back({{"op", name_of(each.kind)},
                    {"over", stage.task.machine.mesh().text(each.group)},
                    {"count", each.count},
                    {"bytes", each.cost.bytes},
                    {"seconds", each.cost.seconds}});
  }
  return list;
}

Json tensors_to_json(const Stage& stage) {
  Json list = Json::array();
  for (const Program::Value& value : stage.program.values) {
    if (!value.named || stage.task.graph.graph->tensors[value.tensor].is_link) continue;
    Json& entry = list.emplace_back(value_to_json(stage.task, value));
    if (const auto state = stage.assignment.states.find(value.tensor); state != stage.assignment.states.end())
      entry["state_layout"] =
          to_text(state->second, stage.task.graph.types[value.tensor].shape, stage.task.machine.mesh());
  }
  return list;
}

Json nodes_to_json(const Stage& stage) {
  const BoundGraph& bound = stage.task.graph;
  const auto values = [&](const ValueIds& ids) {
    Json all = Json::array();
    for (const ValueId id : ids)
      all.push_back(id == kAbsent ? Json() : value_to_json(stage.task, stage.program.values[id]));
    return all;
  };
  Json list = Json::array();
  for (const Program::Step& step : stage.program.steps) {
    const auto* compute = std::get_if<Program::Compute>(&step.action);
    if (!compute) continue;
    const BoundNode& node = bound.nodes[compute->node];
    Json& entry = list.emplace_back();
    entry["node"] = bound.nesting ? bound.nesting->nodes[node.node].origin.id : node.node;
    for (BodyId id = body_at(bound, compute->node); id != kTopLevel; id = bound.nesting->bodies[id].parent) {
      Json& within = entry.emplace("within", Json::array()).first.value();
      within.insert(within.begin(), Json::array({bound.nesting->bodies[id].owner, bound.nesting->bodies[id].index}));
    }
    entry["op"] = bound.graph->nodes[node.node].op;
    entry["name"] = bound.graph->nodes[node.node].name;
    entry["inputs"] = values(compute->operands);
    entry["outputs"] = values(compute->results);
    if (const std::optional<Counts> counts = counts_of(bound.binding_of(node).map, compute->strategy)) {
      entry["strategy"] = counts_json(*counts);
      add_tensor_maps(entry, bound.binding_of(node), *counts, stage.task.machine.mesh().devices());
    }
  }
  return list;
}

Json estimate_to_json(const Plan& plan) {
  const Stage& stage = plan.whole;
  const Estimate& estimate = plan.estimate();
  Json counts = Json::object(), traffic = traffic_to_json(estimate.traffic, stage);
  for (std::size_t i = 0; i < estimate.traffic.size(); ++i) {
    const std::string kind(name_of(estimate.traffic[i].kind));
    counts[kind] = counts.value(kind, std::int64_t{0}) + estimate.traffic[i].count;
    traffic[i]["largest"] = stage.task.graph.name_of(estimate.traffic[i].largest);
  }
  Json result = {{"nodes", model_of(stage.task.graph).nodes.size()},
                 {"seconds", estimate.seconds()},
                 {"compute_seconds", estimate.compute_seconds},
                 {"exposed_seconds", estimate.exposed_seconds()},
                 {"hidden_seconds", estimate.hidden_seconds},
                 {"launch_seconds", estimate.launch_seconds},
                 {"lower_bound_seconds", plan.lower_bound_seconds},
                 {"without_rule", stage.task.graph.without_rule},
                 {"collectives", std::move(counts)},
                 {"traffic", std::move(traffic)},
                 {"received_bytes", estimate.communication.bytes},
                 {"weight_bytes", estimate.memory.weight_bytes},
                 {"peak_bytes", estimate.memory.peak_bytes}};
  if (plan.pipeline) result["bubble_seconds"] = estimate.bubble_seconds;
  if (plan.request.training) add_training_figures(result, plan);
  if (plan.recipe) result["recipe"] = json_of(*plan.recipe);
  if (plan.best_recipe) result["best_recipe"] = baseline_to_json(*plan.best_recipe, plan.request.memory_limit());
  if (plan.one_device) result["one_device"] = baseline_to_json(*plan.one_device, plan.request.memory_limit());
  return result;
}

Json summary_of(const Plan& plan, const std::vector<MeshTrial>& trials) {
  const Stage& stage = plan.whole;
  const BoundGraph& bound = stage.task.graph;
  const Mesh& mesh = stage.task.machine.mesh();
  Json summary = estimate_to_json(plan);
  summary["memory_bytes"] = plan.request.memory_limit();
  summary.update(mesh_fields(mesh));
  if (plan.recipe) summary["recipe_gives_mesh"] = gives_mesh(*plan.recipe, mesh);
  if (plan.pipeline) summary["pipeline"] = pipeline_to_json(plan);
  summary["cluster"] = plan.request.cluster.name;
  for (const auto& [key, tensors] : {std::pair{"inputs", &bound.inputs}, std::pair{"outputs", &bound.outputs}}) {
    Json& layouts = summary[key] = Json::object();
    for (const TensorId tensor : *tensors) layouts[bound.name_of(tensor)] = held_layout_text(stage, tensor);
  }
  for (const auto& [name, typical, longest, origin] : bound.lengths) {
    const char* from = origin == Length::Origin::given     ? "given"
                       : origin == Length::Origin::derived ? "derived"
                                                           : "data";
    summary["lengths"][name] = {{"typical", typical}, {"longest", longest}, {"from", from}};
  }
  for (const auto& [weight, state] : stage.assignment.states) {
    const Shape& shape = bound.types[weight].shape;
    summary["gradients"].push_back({{"weight", bound.name_of(weight)},
                                    {"layout", held_layout_text(stage, weight)},
                                    {"gradient_layout", to_text(stage.assignment.gradients[weight][0], shape, mesh)},
                                    {"state_layout", to_text(state, shape, mesh)},
                                    {"collectives", traffic_to_json(stage.estimate.updates.at(weight), stage)}});
  }
  for (const MeshTrial& trial : trials) {
    Json entry = trial_to_json(trial, summary);
    summary["meshes"].push_back(std::move(entry));
  }
  summary["warnings"] = bound.warnings;
  return summary;
}

}  // namespace shardwright
