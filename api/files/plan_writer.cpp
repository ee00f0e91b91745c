#include "api/files/plan_writer.h"

#include <algorithm>
#include <map>

#include "api/files/fingerprint.h"
#include "api/files/plan_settings.h"
#include "api/json/training_json.h"
#include "api/summary/summary.h"
#include "core/layout/layout_text.h"
#include "planner/control/nesting.h"
#include "planner/graph/names.h"

namespace shardwright {
namespace {

// The oldest that can hold the plan, so that as many releases as possible read it.
std::int64_t version_for(const Plan& plan) {
  const std::optional<Training>& training = plan.request.training;
  const auto is_paired = [](const Strategy& strategy) { return strategy.paired.has_value(); };
  if (plan.whole.task.graph.nesting) return 4;
  if (plan.pipeline || std::ranges::any_of(plan.whole.assignment.strategies, is_paired)) return 3;
  const bool has_plain_step = !training || plan.whole.assignment.step == released_step(*training);
  return suits_version_1(plan.request) && has_plain_step ? 1 : 2;
}

Json node_to_json(const Stage& stage, std::size_t index, bool with_gradients) {
  const BoundNode& node = stage.task.graph.nodes[index];
  const auto& [call, map] = stage.task.graph.binding_of(node);
  const Strategy& strategy = stage.assignment.strategies[index];
  const auto text = [&](const TensorMap& tensor, Layout layout) {
    layout.windows.clear();
    return tensor.use == Use::tensor ? Json(to_text(layout, tensor.type.shape, stage.task.machine.mesh())) : Json();
  };
  Json inputs = Json::array(), outputs = Json::array();
  for (int i = 0; i < map.inputs.size(); ++i)
    inputs.push_back(text(map.inputs[i], input_layout(call, map, strategy, i)));
  for (int i = 0; i < map.outputs.size(); ++i) outputs.push_back(text(map.outputs[i], output_layout(map, strategy, i)));
  Json json = {{"result", stage.task.graph.name_of(node.first_output())},
               {"op", call.op},
               {"inputs", inputs},
               {"outputs", outputs}};
  if (with_gradients) {
    for (const Axis axis : stage.assignment.equal_gradients[index])
      json["equal_gradients"].push_back(stage.task.machine.mesh().text(axis));
  }
  return json;
}

Json tensor_to_json(const Stage& stage, TensorId id, const std::string* alias, bool with_gradients) {
  const BoundGraph& graph = stage.task.graph;
  const Shape& shape = graph.types[id].shape;
  const Mesh& mesh = stage.task.machine.mesh();
  const auto& held = stage.assignment.held[id];
  Json tensor = {
      {"name", graph.name_of(id)}, {"shape", json_of(shape)}, {"layout", to_text(held.front(), shape, mesh)}};
  const auto* gradients =
      with_gradients && stage.task.load->has_gradient(id) ? &stage.assignment.gradients[id] : nullptr;
  if (gradients) tensor["gradient_layout"] = to_text(gradients->front(), shape, mesh);
  if (held.back() != held.front() || (gradients && gradients->back() != gradients->front())) {
    tensor["shared_layout"] = to_text(held.back(), shape, mesh);
    if (gradients) tensor["shared_gradient_layout"] = to_text(gradients->back(), shape, mesh);
  }
  if (graph.graph->tensors[id].role == Role::parameter) tensor["weight"] = alias ? *alias : graph.name_of(id);
  if (const auto state = stage.assignment.states.find(id); state != stage.assignment.states.end()) {
    tensor["state_layout"] = to_text(state->second, shape, mesh);
    tensor["gradient_collectives"] = traffic_to_json(stage.estimate.updates.at(id), stage);
  }
  return tensor;
}

std::vector<Json> held_tensors_to_json(const Stage& stage, bool with_gradients) {
  const Graph& graph = *stage.task.graph.graph;
  // An alias that two weights share is ambiguous, and is not written.
  const std::multimap<std::string, TensorId> aliases = weight_aliases(graph);
  std::vector<const std::string*> alias_of(graph.tensors.size());
  for (const auto& [alias, id] : aliases) {
    if (aliases.count(alias) == 1) alias_of[id] = &alias;
  }
  std::vector<Json> tensors;
  for (TensorId id{}; id < graph.tensors.size(); ++id) {
    if (!stage.assignment.held[id].empty()) tensors.push_back(tensor_to_json(stage, id, alias_of[id], with_gradients));
  }
  return tensors;
}

Json cuts_to_json(const Plan& plan) {
  const BoundGraph& graph = plan.whole.task.graph;
  const StepOptions& step = plan.whole.assignment.step;
  Recipe counts{.pp = plan.whole.task.pipelining.ranks, .virtual_stages = step.virtual_stages};
  if (plan.whole.step) counts.schedule = step.schedule;
  Json starts = Json::array();
  for (const StagePart& part : plan.pipeline->partition) {
    const bool is_past_end = part.first_node == graph.nodes.size();
    starts.push_back(is_past_end ? Json() : Json(graph.name_of(graph.nodes[part.first_node].first_output())));
  }
  return {{"recipe", json_of(counts)}, {"starts", std::move(starts)}};
}

// One item a line, so that two plans can be compared as text.
void append_list(std::string& text, const char* key, const std::vector<Json>& items) {
  text += fmt::format(",\n\"{}\": [", key);
  for (const Json& item : items) text += fmt::format("{}\n  {}", &item == items.data() ? "" : ",", dump_json(item));
  text += "]";
}

}  // namespace

std::string plan_to_text(const Plan& plan, const std::filesystem::path& model_file) {
  const Stage& stage = plan.whole;
  const Graph& given = model_of(stage.task.graph);
  Json model = {{"fingerprint", fingerprint(given)}, {"nodes", given.nodes.size()}};
  if (!model_file.empty()) model["file"] = model_file.string();
  const std::int64_t version = version_for(plan);
  const bool with_gradients = version > 1 && plan.request.training;
  std::string text = fmt::format(R"({{"format": "{}", "version": {},)", kPlanFormat, version);
  const Json mesh = mesh_fields(stage.task.machine.mesh());
  text +=
      fmt::format("\n\"model\": {},\n\"settings\": {},\n\"summary\": {},\n\"stages\": [{{\"mesh\": {}, \"axes\": {}",
                  dump_json(model), dump_json(settings_to_json(plan.request, version > 1)),
                  dump_json(estimate_to_json(plan)), dump_json(mesh["mesh"]), dump_json(mesh["axes"]));
  if (with_gradients) text += fmt::format(",\n\"step\": {}", dump_json(json_of(stage.assignment.step)));
  if (stage.task.graph.nesting) text += ",\n\"bodies\": true";
  if (plan.pipeline) text += fmt::format(",\n\"pipeline\": {}", dump_json(cuts_to_json(plan)));

  std::vector<Json> nodes;
  nodes.reserve(stage.task.graph.nodes.size());
  for (std::size_t index = 0; index < stage.task.graph.nodes.size(); ++index)
    nodes.push_back(node_to_json(stage, index, with_gradients));
  append_list(text, "tensors", held_tensors_to_json(stage, with_gradients));
  append_list(text, "nodes", nodes);
  return text + "}]}\n";
}

}  // namespace shardwright
