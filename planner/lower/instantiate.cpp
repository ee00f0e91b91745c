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

  RankProgram run() && {
    for (const Program::Step& step : program_.steps) {
      builder_.set_moment(step.moment);
      std::visit([this](const auto& action) { emit(action); }, step.action);
    }
    std::vector<ValueId> outputs;
    outputs.reserve(program_.outputs.size());
    for (const ValueId output : program_.outputs) outputs.push_back(locals_[output]);
    return std::move(builder_).finish(std::move(outputs));
  }

 private:
  void define(ValueId id, ValueId local) {
    const Program::Value& value = program_.values[id];
    locals_[id] = value.named ? builder_.name(local, value.tensor) : local;
    if (dynamic_) dynamic_->observe(value.tensor, locals_[id]);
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
    if (dynamic_) dynamic_->check();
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
    if (dynamic_) dynamic_->check();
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
  std::optional<DynamicEmitter> dynamic_;
  std::map<const Control*, DynamicEmitter> outer_;  // As it was before each branch or loop.
  std::vector<ValueId> locals_;
};

}  // namespace

RankProgram instantiate(const Program& program, const BoundGraph& bound, Rank rank) {
  return Instantiation(program, bound, rank, bound.dynamic != nullptr).run();
}

RankProgram instantiate_typical(const Program& program, const BoundGraph& bound, Rank rank) {
  return Instantiation(program, bound, rank, false).run();
}

}  // namespace shardwright
