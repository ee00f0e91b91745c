#include <cmath>

#include "core/layout/varying.h"
#include "core/support/refusal.h"
#include "planner/control/nesting.h"
#include "planner/dynamic/emitter.h"
#include "planner/graph/order.h"
#include "planner/lower/program.h"
#include "reshard/emit_move.h"

namespace shardwright {
namespace {

class Instantiation {
 public:
  Instantiation(const Program& program, const BoundGraph& bound, Rank rank, bool for_every_length)
      : program_(program), bound_(bound), rank_(rank), locals_(program.values.size(), kAbsent) {
    if (for_every_length) dynamic_.emplace(builder_, bound, rank);
  }

  RankProgram run() {
    for (const Program::Step& step : program_.steps) {
      builder_.set_moment(step.moment);
      body_ = body_at(bound_, step.moment);
      std::visit([this](const auto& action) { emit(action); }, step.action);
      values_made_.push_back(builder_.program().values.size());
    }
    body_ = kTopLevel;
    check();
    std::vector<ValueId> outputs;
    outputs.reserve(program_.outputs.size());
    for (const ValueId output : program_.outputs) outputs.push_back(locals_[output]);
    RankProgram program = std::move(builder_).finish(std::move(outputs));
    const auto is_split = [&](ValueId id) {
      return cuts_lengths(bound_.types[program_.values[id].tensor], program_.values[id].layout.splits);
    };
    program.splits_ports =
        std::ranges::any_of(program_.inputs, is_split) || std::ranges::any_of(program_.outputs, is_split);
    return program;
  }

  // After run(). A step's working copies are taken to grow as the fastest of its operands and results.
  RankProgram at_longest(RankProgram program) const {
    std::vector<double> growth;
    for (std::size_t i = 0; i < values_made_.size(); ++i) growth.resize(values_made_[i], growth_of(program_.steps[i]));
    for (ValueId id = 0; id < locals_.size(); ++id) {
      if (locals_[id] != kAbsent) growth[locals_[id]] = growth_of(id);
    }
    for (const Instruction& instruction : program.instructions) {
      if (std::holds_alternative<primitive::Constant>(instruction.operation)) growth[instruction.results[0]] = 1;
    }
    for (std::size_t i = 0; i < growth.size(); ++i) {
      Shape& shape = program.values[i].type.shape;
      shape = {std::llround(growth[i] * static_cast<double>(elements(shape)))};
    }
    return program;
  }

 private:
  double growth_of(ValueId id) const {
    if (id == kAbsent) return 1;
    const Program::Value& value = program_.values[id];
    const TensorType& type = bound_.types[value.tensor];
    const std::int64_t typical = elements(local_shape(value.layout, type.shape, 0));
    return typical == 0 ? 1 : static_cast<double>(elements(longest_shard(type, value.layout))) / typical;
  }

  double growth_of(const Program::Step& step) const {
    ValueIds values;
    if (const auto* transfer = std::get_if<Program::Transfer>(&step.action))
      values = {transfer->operand, transfer->result};
    if (const auto* compute = std::get_if<Program::Compute>(&step.action)) {
      values = compute->operands;
      values.insert(values.end(), compute->results.begin(), compute->results.end());
    }
    double most = 1;
    for (const ValueId id : values) most = std::max(most, growth_of(id));
    return most;
  }

  // A guard that arises in a branch need hold only if that is taken.
  void check() {
    const Nesting* nesting = bound_.nesting.get();
    if (dynamic_)
      dynamic_->check([&](NodeId node) { return !nesting || nesting->is_within(body_, nesting->nodes[node].body); });
  }

  void define(ValueId id, ValueId local) {
    const Program::Value& value = program_.values[id];
    locals_[id] = value.named ? builder_.name(local, value.tensor) : local;
    if (dynamic_) dynamic_->observe(value.tensor, locals_[id], value.layout);
  }

  TensorType local_type(ValueId id) const {
    const TensorType& type = bound_.types[program_.values[id].tensor];
    const Shape shape = local_shape(program_.values[id].layout, type.shape, rank_);
    return dynamic_ ? open_type(type, shape) : TensorType{type.dtype, shape};
  }

  void emit(const Program::Load& load) {
    const auto& [tensor, layout, named] = program_.values[load.result];
    const TensorType& type = bound_.types[tensor];
    if (!bound_.is_constant(tensor)) return define(load.result, builder_.input(local_type(load.result)));
    if (!bound_.folded[tensor])
      return define(load.result, builder_.stored(tensor, type.dtype, local_indices(layout, type.shape, rank_)));
    check();
    const ValueId whole = dynamic_ ? dynamic_->folded(tensor) : builder_.constant(*bound_.folded[tensor]);
    define(load.result, take_slice(builder_, whole, type.shape, layout, rank_));
  }

  void emit(const Program::Transfer& transfer) {
    const Program::Value& from = program_.values[transfer.operand];
    const TensorType& type = bound_.types[from.tensor];
    const ValueId operand = locals_[transfer.operand];
    define(transfer.result, dynamic_ && !type.varying.empty()
                                ? dynamic_->move(from.tensor, operand, from.layout, *transfer.move)
                                : emit_move(builder_, operand, type.shape, from.layout, *transfer.move, rank_));
  }

  void emit(const Program::Compute& compute) {
    const BoundNode& node = bound_.nodes[compute.node];
    const Binding& binding = bound_.binding_of(node);
    ValueIds operands;
    for (const ValueId operand : compute.operands) operands.push_back(operand == kAbsent ? kAbsent : locals_[operand]);
    check();
    if (const Boundary* boundary = boundary_at(bound_, compute.node)) return emit(*boundary, compute, operands);
    const ValueIds results = at_place(
        [&] { return describe(*bound_.graph, node.node); },
        [&] {
          if (dynamic_ && dynamic_->covers(node)) return dynamic_->call(node, compute.strategy, operands);
          return emit_call(builder_, {binding.call, binding.map, compute.strategy, rank_, node.node}, operands);
        });
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (compute.results[i] != kAbsent) define(compute.results[i], results[i]);
    }
  }

  // A boundary is invoked even on an empty shard. The lengths that a body has worked out end with it.
  void emit(const Boundary& boundary, const Program::Compute& compute, const ValueIds& operands) {
    const ValueId result = compute.results[0];
    define(result, builder_.invoke({bound_.nodes[compute.node].node}, operands, {local_type(result)})[0]);
    if (!dynamic_) return;
    const Nesting::Body& body = bound_.nesting->bodies[boundary.body];
    if (boundary.kind == Boundary::Kind::open) outer_.emplace(body.control, *dynamic_);
    if (boundary.kind == Boundary::Kind::close) dynamic_.emplace(outer_.at(body.control));
  }

  const Program& program_;
  const BoundGraph& bound_;
  Rank rank_;
  Builder builder_;
  BodyId body_ = kTopLevel;
  std::optional<DynamicEmitter> dynamic_;
  std::map<const Control*, DynamicEmitter> outer_;  // As it was before each branch or loop.
  std::vector<ValueId> locals_;
  std::vector<std::size_t> values_made_;  // By step: how many local values there were after it.
};

}  // namespace

RankProgram instantiate(const Program& program, const BoundGraph& bound, Rank rank) {
  return Instantiation(program, bound, rank, bound.dynamic != nullptr).run();
}

RankProgram instantiate_typical(const Program& program, const BoundGraph& bound, Rank rank) {
  return Instantiation(program, bound, rank, false).run();
}

std::optional<RankProgram> instantiate_longest(const Program& program, const BoundGraph& bound, Rank rank) {
  if (std::ranges::none_of(bound.lengths, [](const Length& length) { return length.longest > length.typical; }))
    return std::nullopt;
  Instantiation instantiation(program, bound, rank, false);
  return instantiation.at_longest(instantiation.run());
}

Cost length_exchange_cost(const Axes& group, const Machine& machine) {
  if (group.empty()) return {};
  return machine.collective(CollectiveKind::all_reduce, group, all_reduce_bytes(sizeof(std::int64_t), group));
}

std::vector<LengthExchange> length_exchanges(const Program& program, const BoundGraph& bound, const Machine& machine) {
  std::vector<LengthExchange> all;
  for (const auto [tensor, dim] : length_sources(bound)) {
    const ValueId input = program.inputs[std::ranges::find(bound.inputs, tensor) - bound.inputs.begin()];
    const Axes group = sorted(axes_of(on_dim(program.values[input].layout.splits, dim)));
    if (!group.empty()) all.push_back({tensor, group, length_exchange_cost(group, machine)});
  }
  return all;
}

}  // namespace shardwright
