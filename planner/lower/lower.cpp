#include <absl/container/flat_hash_map.h>

#include "core/support/refusal.h"
#include "planner/control/nesting.h"
#include "planner/graph/order.h"
#include "planner/lower/program.h"

namespace shardwright {
namespace {

class Lowering {
 public:
  Lowering(const BoundGraph& bound, const Assignment& assignment, const Machine& machine)
      : bound_(bound),
        assignment_(assignment),
        machine_(machine),
        named_(bound.types.size(), kAbsent),
        current_(bound.types.size(), kAbsent) {}

  Program lower() && {
    program_.values.reserve(2 * bound_.types.size());
    program_.steps.reserve(2 * bound_.types.size());
    for (const TensorId input : bound_.inputs) program_.inputs.push_back(load(input, assignment_.held[input][0]));
    for (const TensorId input : bound_.inputs) name(input);
    for (; moment_ < bound_.nodes.size(); ++moment_) compute();
    moment_ = std::max(moment_ - 1, 0);
    // Constants that are outputs or pinned, and that nothing reads.
    for (TensorId tensor{}; tensor < bound_.types.size(); ++tensor) {
      if (bound_.is_constant(tensor) && !assignment_.held[tensor].empty()) held(tensor);
    }
    for (const TensorId output : bound_.outputs) program_.outputs.push_back(named_[output]);
    return std::move(program_);
  }

 private:
  ValueId add_value(TensorId tensor, Layout layout) {
    program_.values.push_back({tensor, std::move(layout)});
    return static_cast<ValueId>(program_.values.size() - 1);
  }

  ValueId load(TensorId tensor, Layout layout) {
    current_[tensor] = add_value(tensor, std::move(layout));
    program_.steps.push_back({Program::Load{current_[tensor]}, moment_});
    return current_[tensor];
  }

  ValueId moved(ValueId value, const Layout& to, Socket reader = {}) {
    const Program::Value& from = program_.values[value];
    if (from.layout == to) return value;
    if (bound_.graph->tensors[from.tensor].is_link)
      refuse("the two sides of {} differ in layout", describe(*bound_.graph, bound_.nodes[moment_].node));
    std::shared_ptr<const Move>& move = moves_[{bound_.types[from.tensor], from.layout, to}];
    if (!move) move = std::make_shared<const Move>(plan_move(bound_.types[from.tensor], from.layout, to, machine_));
    const ValueId result = add_value(from.tensor, to);
    program_.steps.push_back({Program::Transfer{value, result, move, reader}, moment_});
    return result;
  }

  // A tensor that has just been made goes to the layout that bears its name.
  void name(TensorId tensor) {
    if (!assignment_.held[tensor].empty()) current_[tensor] = moved(current_[tensor], assignment_.held[tensor][0]);
    named_[tensor] = current_[tensor];
    program_.values[named_[tensor]].named = true;
  }

  // As its readers find it.
  ValueId held(TensorId tensor) {
    const auto& layouts = assignment_.held[tensor];
    if (current_[tensor] == kAbsent) {
      load(tensor, {layouts[0].splits});
      name(tensor);
    }
    return layouts.empty() ? current_[tensor] : current_[tensor] = moved(current_[tensor], layouts.back());
  }

  // What a branch or a loop reads from outside gets its held layout before it, since that must outlive any one body.
  void hold_for_bodies() {
    const BodyId outside = body_at(bound_, moment_);
    for (std::int32_t inner = moment_ + 1; body_at(bound_, inner) != outside; ++inner) {
      for (const TensorId input : bound_.nodes[inner].inputs) {
        if (input != kAbsent && bound_.nesting->tensors[input].body == outside && !bound_.graph->tensors[input].is_link)
          held(input);
      }
    }
  }

  void compute() {
    if (const Boundary* boundary = boundary_at(bound_, moment_); boundary && boundary->kind == Boundary::Kind::open)
      hold_for_bodies();
    const BoundNode& node = bound_.nodes[moment_];
    const auto& [call, map] = bound_.binding_of(node);
    const Strategy& strategy = assignment_.strategies[moment_];
    std::shared_ptr<const CallCost>& cost = costs_[{node.binding, strategy}];
    if (!cost) cost = std::make_shared<const CallCost>(call_cost(call, map, strategy, machine_.device()));

    Program::Compute step{moment_, strategy, {}, {}, cost};
    for (int i = 0; i < node.inputs.size(); ++i) {
      step.operands.push_back(node.inputs[i] == kAbsent
                                  ? kAbsent
                                  : moved(held(node.inputs[i]), input_layout(call, map, strategy, i), {moment_, i}));
    }
    for (int i = 0; i < node.outputs.size(); ++i) {
      const TensorId output = node.outputs[i];
      step.results.push_back(output == kAbsent ? kAbsent
                                               : current_[output] = add_value(output, output_layout(map, strategy, i)));
    }
    program_.steps.push_back({std::move(step), moment_});
    for (const TensorId output : node.outputs) {
      if (output != kAbsent) name(output);
    }
  }

  const BoundGraph& bound_;
  const Assignment& assignment_;
  const Machine& machine_;
  Program program_;
  std::int32_t moment_ = 0;
  std::vector<ValueId> named_;  // By tensor.
  std::vector<ValueId> current_;
  absl::flat_hash_map<std::tuple<TensorType, Layout, Layout>, std::shared_ptr<const Move>> moves_;
  absl::flat_hash_map<std::pair<std::int32_t, Strategy>, std::shared_ptr<const CallCost>> costs_;
};

}  // namespace

Program lower(const BoundGraph& bound, const Assignment& assignment, const Machine& machine) {
  return Lowering(bound, assignment, machine).lower();
}

}  // namespace shardwright
