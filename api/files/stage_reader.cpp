#include "api/files/stage_reader.h"

#include <algorithm>
#include <map>

#include "api/files/plan_settings.h"
#include "api/json/training_json.h"
#include "core/layout/typed_layout.h"
#include "core/strategy/recover.h"
#include "core/support/refusal.h"
#include "core/support/text.h"
#include "planner/graph/names.h"
#include "planner/graph/order.h"
#include "planner/pipeline/blocks.h"
#include "planner/stages.h"
#include "planner/training/gradient.h"

namespace shardwright {
namespace {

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

}  // namespace

Plan read_stage(const Json& stage, std::int64_t version, const BoundGraph& bound, const Request& request,
                double lower_bound_seconds) {
  return StageReader(stage, bound, version).read(request, lower_bound_seconds);
}

}  // namespace shardwright
