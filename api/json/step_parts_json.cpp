#include "api/json/step_parts_json.h"

#include <absl/container/flat_hash_map.h>

#include "api/json/program_json.h"
#include "api/json/step_json.h"
#include "core/steps/emit_call.h"
#include "reshard/emit_move.h"

namespace shardwright {
namespace {

class PartWriter {
 public:
  PartWriter(const Stage& stage, Rank rank)
      : stage_(stage), program_(step_program_of(stage)), bound_(stage.task.graph), rank_(rank) {}

  Json write() && {
    Json parts = Json::array();
    for (const Step& step : program_.steps) parts.push_back(part_of(step));
    Json whole = {{"format", "shardwright.step_parts"}, {"version", 1}, {"rank", rank_}};
    whole["programs"] = std::move(programs_);
    whole["parts"] = std::move(parts);
    return whole;
  }

 private:
  Json part_of(const Step& step) {
    if (step.action == Action::forward || step.action == Action::recompute) return call_part(step);
    if (step.is_transfer()) return move_part(step);
    const bool loads = step.action == Action::load && step.operands.empty();
    return loads && bound_.folded[program_.values[step.results[0]].tensor] ? constant_part(step.results[0]) : Json();
  }

  const Layout& layout_of(ValueId id) const { return program_.layouts[program_.values[id].layout]; }
  const TensorType& type_of(ValueId id) const { return bound_.types[program_.values[id].tensor]; }

  std::size_t add(Builder builder, std::vector<ValueId> outputs) {
    programs_.push_back(program_to_json(std::move(builder).finish(std::move(outputs)), *bound_.graph,
                                        stage_.task.machine.mesh(), rank_));
    return programs_.size() - 1;
  }

  Json constant_part(ValueId id) {
    Builder builder;
    const ValueId whole = builder.constant(*bound_.folded[program_.values[id].tensor]);
    const ValueId own = take_slice(builder, whole, type_of(id).shape, layout_of(id), rank_);
    return add(std::move(builder), {own});
  }

  // The way back over a halo adds into the neighbours' borders, which no primitive does.
  Json move_part(const Step& step) {
    const ValueId from = step.operands[0];
    if (!layout_of(from).windows.empty()) return {};
    const auto [entry, is_new] = moves_.try_emplace(step.move, programs_.size());
    if (is_new) {
      programs_.push_back(
          move_to_json(type_of(from), layout_of(from), *program_.moves[step.move], stage_.task.machine.mesh(), rank_));
    }
    return entry->second;
  }

  Json call_part(const Step& step) {
    const BoundNode& node = bound_.nodes[step.node];
    std::vector<std::int32_t> layouts;
    for (const ValueId id : step.operands) layouts.push_back(id == kAbsent ? -1 : program_.values[id].layout);
    for (const TensorId id : node.outputs) layouts.push_back(id != kAbsent);
    // Nodes that share a cost have one binding and one strategy.
    const bool goes_back = stage_.task.load->nodes[step.node].goes_back();
    const auto [entry, is_new] =
        calls_.try_emplace({program_.costs[step.node].get(), std::move(layouts), goes_back}, programs_.size());
    if (is_new) add_call(step);
    return entry->second;
  }

  void add_call(const Step& step) {
    const BoundNode& node = bound_.nodes[step.node];
    const Binding& binding = bound_.binding_of(node);
    Builder builder;
    ValueIds operands;
    for (const ValueId id : step.operands) {
      operands.push_back(
          id == kAbsent ? kAbsent
                        : builder.input({type_of(id).dtype, local_shape(layout_of(id), type_of(id).shape, rank_)}));
    }
    const ValueIds results = emit_call(
        builder, {binding.call, binding.map, stage_.assignment.strategies[step.node], rank_, node.node}, operands);
    std::vector<ValueId> outputs;
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != kAbsent) outputs.push_back(results[i]);
    }
    std::size_t collective = 0;
    for (Json& instruction : programs_[add(std::move(builder), std::move(outputs))]["instructions"]) {
      if (instruction.contains("group"))
        instruction["backward"] = stage_.task.load->goes_back(step.node, *program_.costs[step.node], collective++);
    }
  }

  const Stage& stage_;
  const StepProgram& program_;
  const BoundGraph& bound_;
  Rank rank_;
  Json programs_ = Json::array();
  absl::flat_hash_map<std::int32_t, std::size_t> moves_;
  absl::flat_hash_map<std::tuple<const CallCost*, std::vector<std::int32_t>, bool>, std::size_t> calls_;
};

}  // namespace

Json step_parts_to_json(const Stage& stage, Rank rank) { return PartWriter(stage, rank).write(); }

}  // namespace shardwright
