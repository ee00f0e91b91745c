#include "planner/step/lower_step.h"

#include <cmath>

#include "core/support/refusal.h"
#include "core/support/text.h"
#include "planner/graph/order.h"
#include "planner/step/buckets.h"
#include "planner/step/outline.h"
#include "planner/training/gradient.h"

namespace shardwright {

StepLowering::StepLowering(const Task& task, const Assignment& assignment)
    : task_(task), held_(task.uses.size()), states_(task.uses.size(), kAbsent) {
  absl::flat_hash_map<std::tuple<std::int32_t, Strategy, Axes>, std::int32_t> call_ids;
  for (std::size_t index = 0; index < task.graph.nodes.size(); ++index) {
    const BoundNode& node = task.graph.nodes[index];
    const Strategy& strategy = assignment.strategies[index];
    const Axes& equal = assignment.equal_gradients[index];
    const auto [entry, is_new] = call_ids.try_emplace({node.binding, strategy, equal}, calls_.size());
    if (is_new) calls_.push_back(call_layouts(task.graph.binding_of(node), strategy, equal));
    call_of_.push_back(entry->second);
  }
  absl::flat_hash_map<TensorType, std::int32_t> type_ids;
  for (TensorId id{}; id < held_.size(); ++id) {
    // A stage has few of the graph's tensors.
    const bool is_used = task.uses[id].producer.node != kAbsent || !assignment.held[id].empty();
    type_of_.push_back(is_used ? type_ids.try_emplace(task.graph.types[id], type_ids.size()).first->second : -1);
    for (const Layout& layout : assignment.held[id]) held_[id].tensors.push_back(intern(layout));
    for (const Layout& layout : assignment.gradients[id]) held_[id].gradients.push_back(intern(layout));
  }
  for (const auto& [weight, layout] : assignment.states) states_[weight] = intern(layout);
  bytes_.assign(type_ids.size(), std::vector<std::int64_t>(layouts_.size(), -1));
}

std::int32_t StepLowering::intern(const Layout& layout) {
  const auto [entry, is_new] = layout_ids_.try_emplace(layout, layouts_.size());
  if (is_new) layouts_.push_back(layout);
  return entry->second;
}

StepLowering::CallLayouts StepLowering::call_layouts(const Binding& binding, const Strategy& strategy,
                                                     const Axes& equal) {
  const auto& [call, map] = binding;
  CallLayouts own{.cost = std::make_shared<const CallCost>(call_cost(call, map, strategy, task_.machine.device()))};
  const auto add = [&](Sockets& sockets, const Layout& layout, const Axes& axes) {
    sockets.tensors.push_back(intern(layout));
    sockets.gradients.push_back(intern(gradient_layout(layout, task_.machine.mesh(), axes)));
  };
  for (int i = 0; i < map.inputs.size(); ++i)
    add(own.operands, map.inputs[i].use == Use::tensor ? input_layout(call, map, strategy, i) : Layout(), equal);
  const Axes for_results = equal_for_results(map, strategy, equal, task_.load->is_mirrored());
  for (int i = 0; i < map.outputs.size(); ++i) add(own.results, output_layout(map, strategy, i), for_results);
  return own;
}

std::int32_t StepLowering::layout_at(Place place) const {
  if (place.kind == Place::Kind::state) return states_[TensorId{place.id}];
  const Sockets& sockets = place.kind == Place::Kind::held      ? held_[TensorId{place.id}]
                           : place.kind == Place::Kind::operand ? calls_[call_of_[place.id]].operands
                                                                : calls_[call_of_[place.id]].results;
  return (place.of_gradient ? sockets.gradients : sockets.tensors)[place.index];
}

std::int64_t StepLowering::shard_bytes(TensorId tensor, std::int32_t layout) {
  std::int64_t& bytes = bytes_[type_of_[tensor]][layout];
  const TensorType& type = task_.graph.types[tensor];
  return bytes >= 0 ? bytes : bytes = bytes_of({type.dtype, local_shape(layouts_[layout], type.shape, 0)});
}

std::int32_t StepLowering::move_between(TensorId tensor, Place from, Place to) {
  const bool goes_back = from.of_gradient && to.of_gradient;
  const std::array key{type_of_[tensor], layout_at(from), layout_at(to), goes_back ? layout_at(from.primal()) : -1,
                       goes_back ? layout_at(to.primal()) : -1};
  const auto [entry, is_new] = move_ids_.try_emplace(key, moves_.size());
  if (!is_new) return entry->second;
  const TensorType& type = task_.graph.types[tensor];
  const auto [type_id, source, target, source_tensor, target_tensor] = key;
  moves_.push_back(std::make_shared<const Move>(
      goes_back ? gradient_move(type, {layouts_[source_tensor], layouts_[source]},
                                {layouts_[target_tensor], layouts_[target]}, task_.machine, task_.load->is_mirrored())
                : plan_move(type, layouts_[source], layouts_[target], task_.machine)));
  return entry->second;
}

StepProgram StepLowering::lower(const StepProgram& outline) {
  StepProgram program{.options = outline.options,
                      .works = outline.works,
                      .turning_window = outline.turning_window,
                      .layouts = layouts_};
  program.values.reserve(outline.values.size() / 2);
  program.steps.reserve(outline.steps.size() / 2);
  std::vector<ValueId> renamed(outline.values.size(), kAbsent);
  const auto define = [&](ValueId id) {
    StepValue value = outline.values[id];
    value.layout = layout_at(value.place);
    value.bytes = std::llround(value.scale * static_cast<double>(shard_bytes(value.tensor, value.layout)));
    if (value.storage != kAbsent) value.storage = renamed[value.storage];
    if (value.storage != kAbsent && value.bytes > program.values[value.storage].bytes) value.storage = kAbsent;
    program.values.push_back(value);
    return renamed[id] = static_cast<ValueId>(program.values.size() - 1);
  };
  for (std::int32_t origin = 0; origin < outline.steps.size(); ++origin) {
    const Step& old = outline.steps[origin];
    std::int32_t move = kAbsent;
    if (old.is_transfer()) {
      const StepValue &from = outline.values[old.operands[0]], &to = outline.values[old.results[0]];
      if (layout_at(from.place) == layout_at(to.place)) {
        renamed[old.results[0]] = renamed[old.operands[0]];
        continue;
      }
      move = move_between(to.tensor, from.place, to.place);
    }
    Step& step = program.steps.emplace_back(old);
    step.move = move;
    step.origin = origin;
    for (ValueId& id : step.operands) id = id == kAbsent ? id : renamed[id];
    for (ValueId& id : step.results) id = id == kAbsent ? id : define(id);
  }
  program.moves = moves_;
  program.costs.reserve(call_of_.size());
  for (const std::int32_t call : call_of_) program.costs.push_back(calls_[call].cost);
  if (program.options.buckets) bucket_weights(program, task_.load->training.execution.overlap_dp);
  return program;
}

StepProgram lower_step(const Task& task, const Assignment& assignment) {
  return StepLowering(task, assignment).lower(outline_step(task, held_counts(assignment.held), assignment.step));
}

void complete_gradients(const Task& task, Assignment& assignment) {
  const Mesh& mesh = task.machine.mesh();
  assignment.equal_gradients.resize(task.graph.nodes.size());
  for (std::size_t node = 0; node < task.graph.nodes.size(); ++node) {
    const Axes& equal = assignment.equal_gradients[node];
    if (!without(equal, idle_axes(assignment.strategies[node], mesh)).empty()) {
      refuse("{} works along {}, so its gradients cannot be equal there",
             describe(*task.graph.graph, task.graph.nodes[node].node), mesh.text(equal));
    }
  }
  assignment.gradients.resize(task.uses.size());
  for (TensorId id{}; id < task.uses.size(); ++id) {
    const auto& held = assignment.held[id];
    auto& gradients = assignment.gradients[id];
    const std::size_t given = std::min(gradients.size(), held.size());
    gradients.resize(task.load->has_gradient(id) ? held.size() : 0);
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (i >= given) gradients[i] = gradient_layout(held[i], mesh);
      const bool suits = gradients[i].reduction == Reduction::sum &&
                         (task.load->tensors[id].trained || gradients[i].splits == held[i].splits);
      if (!suits)
        refuse("the layout of the gradient of {} does not suit the tensor's", in_quotes(task.graph.name_of(id)));
    }
  }
}

}  // namespace shardwright
