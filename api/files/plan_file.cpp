#include "api/files/plan_file.h"

#include <fstream>
#include <sstream>

#include "api/files/fingerprint.h"
#include "api/files/plan_settings.h"
#include "api/json/training_json.h"
#include "api/summary/summary.h"
#include "core/layout/layout_text.h"
#include "core/layout/typed_layout.h"
#include "core/strategy/recover.h"
#include "core/support/encoding.h"
#include "core/support/refusal.h"
#include "core/support/text.h"
#include "planner/control/nesting.h"
#include "planner/graph/order.h"
#include "planner/pipeline/blocks.h"
#include "planner/stages.h"
#include "planner/training/gradient.h"

namespace shardwright {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFormat = "shardwright.plan";
constexpr std::int64_t kNewestVersion = 4;
constexpr std::uintmax_t kMaxFileBytes = 1 << 30;

// All that version 1 can say of a step is in its settings.
StepOptions released_step(const Training& training) {
  return {training.microbatches.value_or(1), training.recompute.value_or(Recompute::none)};
}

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

bool starts_as_json(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of("\xEF\xBB\xBF \t\r\n"), text.size())).starts_with('{');
}

Json parse_plan(std::string_view text) {
  Json plan = starts_as_json(text) ? parse_json(text) : Json();
  if (const Json* format = find_field(plan, "format"); !format || *format != kFormat)
    refuse("it is not a plan; `shardwright plan MODEL ... -o FILE` writes one");
  if (const std::int64_t version = integer_field(plan, "version", 0); version < 1 || version > kNewestVersion)
    refuse("the plan is of version {}, and this release reads versions 1 to {}", version, kNewestVersion);
  if (list_from(field(plan, "stages"), "stages").size() != 1)
    refuse("`stages` must have one entry, for the whole graph");
  return plan;
}

class StageReader {
 public:
  StageReader(const Json& stage, const BoundGraph& bound, std::int64_t version)
      : stage_(stage), bound_(bound), version_(version), names_(*bound.graph), mesh_(stored_mesh(stage)) {}

  Plan read(const Request& request, double lower_bound) const {
    Entries nodes, tensors;
    for (const Json& node : list_from(field(stage_, "nodes"), "nodes"))
      nodes[tensor_named(field(node, "result"))] = &node;
    for (const Json& tensor : list_from(field(stage_, "tensors"), "tensors"))
      tensors[tensor_named(field(tensor, "name"))] = &tensor;
    std::vector<TensorId> kept;
    kept.reserve(tensors.size());
    for (const auto& entry : tensors) kept.push_back(entry.first);
    const Json* pipeline = version_ > 2 ? find_field(stage_, "pipeline") : nullptr;
    const Recipe counts = pipeline ? recipe_from(field(*pipeline, "recipe")) : Recipe();
    Task task = make_task(bound_, mesh_, request, kept, static_cast<std::int32_t>(counts.pp.value_or(1)));

    Assignment assignment;
    for (const BoundNode& node : task.graph.nodes) {
      at_place([&] { return describe(*bound_.graph, node.node); },
               [&] { assignment.strategies.push_back(strategy(node, nodes[node.first_output()])); });
    }
    assignment.held.resize(task.uses.size());
    for (TensorId id{}; id < task.uses.size(); ++id) {
      at_place([&] { return "tensor " + in_quotes(bound_.name_of(id)); },
               [&] { hold(task, id, tensors[id], assignment); });
    }
    if (request.training && version_ == 1) assignment.step = released_step(*request.training);
    if (request.training && version_ > 1) read_backward(task, nodes, tensors, assignment);
    assignment.step.schedule = counts.schedule.value_or(Schedule::one_f_one_b);
    assignment.step.virtual_stages = static_cast<std::int32_t>(counts.virtual_stages.value_or(1));
    Plan plan = make_plan(std::move(task), std::move(assignment), request, lower_bound);
    if (pipeline) at_place([] { return "pipeline"; }, [&] { read_pipeline(field(*pipeline, "starts"), plan); });
    return plan;
  }

 private:
  using Entries = std::map<TensorId, const Json*>;

  TensorId tensor_named(const Json& name) const {
    const std::vector<TensorId> found = names_.named(text_from(name, "a name"));
    if (found.size() != 1) refuse("the model has no tensor {}", dump_json(name));
    return found[0];
  }

  void read_pipeline(const Json& names, Plan& plan) const {
    const Task& task = plan.whole.task;
    std::vector<std::int32_t> starts;
    for (const Json& name : list_from(names, "starts"))
      starts.push_back(name.is_null() ? std::ssize(task.graph.nodes) : task.uses[tensor_named(name)].producer.node);
    const std::int64_t stages = std::int64_t{task.pipelining.ranks} * plan.whole.assignment.step.virtual_stages;
    if (task.pipelining.ranks < 2 || std::ssize(starts) != stages || starts[0] != 0 || !std::ranges::is_sorted(starts))
      refuse("starts must name the first result of each of {} stages, in order, and pp be above 1", stages);
    if (task.load && task.load->is_mirrored()) refuse("it needs whole_step");
    const Blocks blocks = find_blocks(task);
    for (const std::int32_t start : starts) {
      if (blocks.is_closed[start])
        refuse("a stage cannot start at {}", describe(*bound_.graph, task.graph.nodes[start].node));
    }
    add_pipeline(plan, blocks.is_anchored, starts);
  }

  Layout layout(const Json& text, const TensorType& type) const {
    return text.is_null() ? Layout() : layout_for(text_from(text, "a layout"), type, mesh_);
  }

  // A node that the plan lacks was folded when the plan was made, and so runs whole.
  Strategy strategy(const BoundNode& node, const Json* entry) const {
    if (!entry) return {};
    const auto& [call, map] = bound_.binding_of(node);
    const auto layouts = [&](const char* key, const std::vector<TensorMap>& tensors) {
      std::vector<Layout> all;
      for (const Json& text : list_from(field(*entry, key), key)) {
        if (all.size() == tensors.size()) refuse("the plan gives it too many {}", key);
        all.push_back(layout(text, tensors[all.size()].type));
      }
      return all;
    };
    const std::optional<Strategy> found =
        recover_strategy(call, map, layouts("inputs", map.inputs), layouts("outputs", map.outputs));
    if (!found)
      refuse("its rule does not allow the plan's layouts; give the --rules and --plugins that the plan was made with");
    return *found;
  }

  void hold(const Task& task, TensorId id, const Json* entry, Assignment& assignment) const {
    const TensorType& type = bound_.types[id];
    auto& held = assignment.held[id];
    if (entry) held.push_back(layout(field(*entry, "layout"), type));
    if (const Json* shared = entry ? find_field(*entry, "shared_layout") : nullptr)
      held.push_back(layout(*shared, type));
    const bool is_source =
        bound_.graph->tensors[id].role == Role::input || (bound_.is_constant(id) && !task.uses[id].readers.empty());
    if (!entry && (is_source || task.uses[id].is_output)) held.emplace_back();
    if (!task.load || !task.load->tensors[id].trained) return;
    const Json* state = entry ? find_field(*entry, "state_layout") : nullptr;
    assignment.states[id] = state ? layout(*state, type) : held.front();
    if (state && !assignment.states[id].pending.empty()) refuse("its state_layout cannot be pending");
  }

  void read_backward(const Task& task, const Entries& nodes, const Entries& tensors, Assignment& assignment) const {
    const Json& step = field(stage_, "step");
    assignment.step = at_place([] { return "step"; }, [&] { return step_options(task, step); });
    for (std::size_t i = 0; i < task.graph.nodes.size(); ++i) {
      const BoundNode& node = task.graph.nodes[i];
      const Json* entry = nodes.at(node.first_output());
      at_place(
          [&] { return describe(*bound_.graph, node.node); },
          [&] { assignment.equal_gradients.push_back(entry ? equal_axes(*entry, assignment.strategies[i]) : Axes()); });
    }
    assignment.gradients.resize(task.uses.size());
    for (const auto& entry : tensors) {
      if (!entry.second) continue;
      at_place([&] { return "tensor " + in_quotes(bound_.name_of(entry.first)); },
               [&] { hold_gradient(task, entry.first, *entry.second, assignment); });
    }
  }

  static StepOptions step_options(const Task& task, const Json& json) {
    const StepOptions options = step_options_from(json);
    if (options.recomputed_layers > task.load->layers)
      refuse("recomputed_layers is {}, and the model has {} layers", *options.recomputed_layers, task.load->layers);
    if (options.loss_chunks > 1 && task.load->loss_start == kAbsent)
      refuse("loss_chunks is {}, and the model has no loss that can run in chunks", options.loss_chunks);
    return options;
  }

  Axes equal_axes(const Json& entry, const Strategy& strategy) const {
    const Axes idle = idle_axes(strategy, mesh_);
    Axes equal;
    for (const std::string& text : texts_field(entry, "equal_gradients")) {
      const Axis axis = at_place([] { return "equal_gradients"; }, [&] { return mesh_.parse_axis(text); });
      const auto covers = [&](Axis whole) {
        return axis.stride % whole.stride == 0 && whole.span() % axis.span() == 0;
      };
      if (!std::ranges::any_of(idle, covers))
        refuse("equal_gradients has {}, along which the ranks do not make the same call", in_quotes(text));
      if (!independent(axis, equal)) refuse("equal_gradients has {} twice, or a part of it", in_quotes(text));
      equal.push_back(axis);
    }
    return sorted(std::move(equal));
  }

  void hold_gradient(const Task& task, TensorId id, const Json& entry, Assignment& assignment) const {
    const bool is_shared = assignment.held[id].size() > 1;
    if (!is_shared && find_field(entry, "shared_gradient_layout")) refuse("shared_gradient_layout needs shared_layout");
    if (!find_field(entry, "gradient_layout")) return;
    if (!task.load->has_gradient(id)) refuse("it has no gradient, and so no gradient_layout");
    const auto add_gradient = [&](const char* key) {
      const Json& text = field(entry, key);
      assignment.gradients[id].push_back(at_place([&] { return key; }, [&] { return layout(text, bound_.types[id]); }));
    };
    add_gradient("gradient_layout");
    if (is_shared) add_gradient("shared_gradient_layout");
  }

  const Json& stage_;
  const BoundGraph& bound_;
  std::int64_t version_;
  TensorNames names_;
  Mesh mesh_;
};

std::string plan_to_text(const Plan& plan, const fs::path& model_file) {
  const Stage& stage = plan.whole;
  const Graph& graph = *stage.task.graph.graph;
  const Graph& given = model_of(stage.task.graph);
  Json model = {{"fingerprint", fingerprint(given)}, {"nodes", given.nodes.size()}};
  if (!model_file.empty()) model["file"] = model_file.string();
  const std::int64_t version = version_for(plan);
  const bool with_gradients = version > 1 && plan.request.training;
  std::string text = fmt::format(R"({{"format": "{}", "version": {},)", kFormat, version);
  const Json mesh = mesh_fields(stage.task.machine.mesh());
  text +=
      fmt::format("\n\"model\": {},\n\"settings\": {},\n\"summary\": {},\n\"stages\": [{{\"mesh\": {}, \"axes\": {}",
                  dump_json(model), dump_json(settings_to_json(plan.request, version > 1)),
                  dump_json(estimate_to_json(plan)), dump_json(mesh["mesh"]), dump_json(mesh["axes"]));
  if (with_gradients) text += fmt::format(",\n\"step\": {}", dump_json(json_of(stage.assignment.step)));
  if (stage.task.graph.nesting) text += ",\n\"bodies\": true";
  if (plan.pipeline) text += fmt::format(",\n\"pipeline\": {}", dump_json(cuts_to_json(plan)));

  // An alias that two weights share is ambiguous, and is not written.
  const std::multimap<std::string, TensorId> aliases = weight_aliases(graph);
  std::vector<const std::string*> alias_of(graph.tensors.size());
  for (const auto& [alias, id] : aliases) {
    if (aliases.count(alias) == 1) alias_of[id] = &alias;
  }
  std::vector<Json> tensors, nodes;
  for (TensorId id{}; id < graph.tensors.size(); ++id) {
    if (!stage.assignment.held[id].empty()) tensors.push_back(tensor_to_json(stage, id, alias_of[id], with_gradients));
  }
  nodes.reserve(stage.task.graph.nodes.size());
  for (std::size_t index = 0; index < stage.task.graph.nodes.size(); ++index)
    nodes.push_back(node_to_json(stage, index, with_gradients));
  append_list(text, "tensors", tensors);
  append_list(text, "nodes", nodes);
  return text + "}]}\n";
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
  Plan read =
      StageReader(plan["stages"][0], bound, version).read(request, number_field(summary, "lower_bound_seconds"));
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
  return starts_as_json(text) && text.find(fmt::format("\"{}\"", kFormat)) != std::string_view::npos;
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
