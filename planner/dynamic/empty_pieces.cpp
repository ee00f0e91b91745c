#include "planner/dynamic/empty_pieces.h"

#include <algorithm>

#include "core/support/refusal.h"
#include "planner/dynamic/merge.h"

namespace shardwright {
namespace {

class IdleRewriter {
 public:
  IdleRewriter(const RankCall& rank_call, Shape pieces, Shape may_be_empty)
      : rank_call_(rank_call), pieces_(std::move(pieces)), may_be_empty_(std::move(may_be_empty)) {}

  RankProgram rewrite(const RankProgram& program) && {
    values_.resize(program.values.size(), kAbsent);
    for (const ValueId input : program.inputs) values_[input] = builder_.input(program.values[input].type);
    for (const Instruction& instruction : program.instructions) add(program, instruction);
    std::vector<ValueId> outputs = program.outputs;
    for (ValueId& output : outputs) output = values_[output];
    return std::move(builder_).finish(std::move(outputs));
  }

 private:
  static bool has_piece(std::int64_t extent, const Shape& pieces) {
    return extent > 0 && std::ranges::any_of(pieces, [&](std::int64_t piece) { return extent % piece == 0; });
  }

  ValueId add_operand(Literal value) {
    values_.push_back(builder_.constant(std::move(value)));
    return static_cast<ValueId>(values_.size() - 1);
  }

  // Steps may also call the kernel on what they have gathered.
  bool may_idle(const RankProgram& program, const Instruction& invoke) const {
    if (!decomposition_for(rank_call_.map, rank_call_.strategy)) return !may_be_empty_.empty();
    const auto is_piece = [&](std::int64_t extent) { return has_piece(extent, may_be_empty_); };
    const auto may_be_empty = [&](ValueId id) {
      return id != kAbsent && std::ranges::any_of(program.values[id].type.shape, is_piece);
    };
    return std::ranges::any_of(invoke.operands, may_be_empty) || std::ranges::any_of(invoke.results, may_be_empty);
  }

  void let_idle(const RankProgram& program, Instruction& instruction) {
    instruction.operands.push_back(add_operand(Literal::integer(elements(may_be_empty_))));
    for (int i = 0; i < instruction.results.size(); ++i) {
      if (instruction.results[i] == kAbsent) continue;
      const TensorType& type = program.values[instruction.results[i]].type;
      const Reduction pending = output_layout(rank_call_.map, rank_call_.strategy, i).reduction;
      std::get<primitive::Invoke>(instruction.operation).idle_fills.push_back(identity_of(pending, type.dtype));
      instruction.operands.push_back(add_operand(Literal::integers({type.shape.begin(), type.shape.end()})));
    }
  }

  // Kernels differ on the maximum of nothing.
  ValueId or_identity(ValueId result, const primitive::Reduce& reduce, const Shape& operand) {
    std::int64_t count = 1;
    for (const std::int64_t axis : reduce.axes) count *= operand[axis];
    if (!has_piece(count, may_be_empty_)) return result;
    const ValueId is_empty = builder_.apply(
        Function::equal, {builder_.constant(Literal::integer(count)), builder_.constant(Literal::integer(0))});
    const ValueId identity = builder_.constant(identity_of(reduce.reduction, builder_.dtype(result)));
    return builder_.apply(Function::select, {is_empty, identity, result});
  }

  void add(const RankProgram& program, Instruction instruction) {
    const Operation& operation = instruction.operation;
    const auto operand = [&] { return program.values[instruction.operands[0]].type.shape; };
    const auto* gather = std::get_if<primitive::Gather>(&operation);
    const auto* collective = std::get_if<primitive::Collective>(&operation);
    const bool joins = collective && collective->kind == CollectiveKind::all_gather;
    if ((gather || joins) && has_piece(operand()[gather ? gather->axis : collective->concat_axis], pieces_))
      unsupported("its steps need pieces of known lengths");
    if (std::holds_alternative<primitive::Invoke>(operation) && may_idle(program, instruction))
      let_idle(program, instruction);
    copy_instruction(builder_, program, instruction, values_);
    if (const auto* reduce = std::get_if<primitive::Reduce>(&operation))
      values_[instruction.results[0]] = or_identity(values_[instruction.results[0]], *reduce, operand());
  }

  const RankCall& rank_call_;
  Shape pieces_;
  Shape may_be_empty_;
  Builder builder_;
  std::vector<ValueId> values_;
};

}  // namespace

RankProgram allowing_empty_pieces(const RankProgram& program, const RankCall& rank_call, Shape pieces,
                                  Shape may_be_empty) {
  return IdleRewriter(rank_call, std::move(pieces), std::move(may_be_empty)).rewrite(program);
}

}  // namespace shardwright
