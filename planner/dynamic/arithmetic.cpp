#include "planner/dynamic/arithmetic.h"

#include <numeric>

#include "core/program/evaluate.h"
#include "core/steps/run_steps.h"
#include "core/support/limits.h"
#include "core/support/refusal.h"

namespace shardwright {
namespace {

// A tensor of formulas is a literal of their ids, so that whatever only rearranges elements is evaluated as usual.
Literal tensor_of(const FormulaIds& ids, const Shape& shape) {
  return {{DType::int64, shape}, {ids.begin(), ids.end()}, {}};
}

FormulaIds ids_in(const Literal& tensor) { return {tensor.ints.begin(), tensor.ints.end()}; }

Literal rearranged(const Operation& operation, const std::vector<const Literal*>& operands, const Shape& shape) {
  return evaluate(operation, operands, {DType::int64, shape});
}

FormulaIds broadcast(const Literal& tensor, const Shape& shape) {
  return ids_in(rearranged(primitive::Broadcast{}, {&tensor}, shape));
}

struct Evaluator {
  Formulas& formulas;
  const Operation& operation;
  std::vector<const Literal*> operands;
  const TensorType& result;

  FormulaIds operator()(const primitive::Constant& constant) const { return formulas.elements_of(constant.value); }
  FormulaIds operator()(const primitive::Iota&) const { return formulas.elements_of(evaluate(operation, {}, result)); }

  FormulaIds operator()(const primitive::Cast&) const {
    FormulaIds ids = ids_in(*operands[0]);
    for (FormulaId& id : ids) id = formulas.cast(id, result.dtype);
    return ids;
  }

  FormulaIds operator()(const primitive::Elementwise& elementwise) const {
    std::vector<FormulaIds> by_element(elements(result.shape));
    for (const Literal* operand : operands) {
      const FormulaIds spread = broadcast(*operand, result.shape);
      for (std::size_t i = 0; i < spread.size(); ++i) by_element[i].push_back(spread[i]);
    }
    FormulaIds ids;
    for (FormulaIds& own : by_element) ids.push_back(formulas.apply(elementwise.function, std::move(own)));
    return ids;
  }

  FormulaIds operator()(const primitive::Reduce& reduce) const {
    FormulaIds ids(elements(result.shape));
    std::iota(ids.begin(), ids.end(), 0);
    const FormulaIds places = broadcast(tensor_of(ids, result.shape), operands[0]->type.shape);
    std::ranges::fill(ids, kAbsent);
    for (std::size_t i = 0; i < places.size(); ++i) {
      FormulaId& total = ids[places[i]];
      const auto next = static_cast<FormulaId>(operands[0]->ints[i]);
      total = total == kAbsent ? next : formulas.reduce(reduce.reduction, total, next);
    }
    return ids;
  }

  FormulaIds operator()(const primitive::Gather&) const {
    const FormulaIds places = ids_in(*operands[1]);
    if (!formulas.are_constant(places)) unsupported("the indices are dynamic");
    const Literal indices = formulas.typical(places, operands[1]->type);
    return ids_in(rearranged(operation, {operands[0], &indices}, result.shape));
  }

  template <typename Rearranging>
  FormulaIds operator()(const Rearranging&) const {
    return ids_in(rearranged(operation, operands, result.shape));
  }
};

std::vector<FormulaIds> run(const RankProgram& program, const std::vector<FormulaIds>& inputs, Formulas& formulas) {
  std::vector<Literal> values(program.values.size());
  for (std::size_t i = 0; i < inputs.size(); ++i)
    values[program.inputs[i]] = tensor_of(inputs[i], program.values[program.inputs[i]].type.shape);
  for (const Instruction& instruction : program.instructions) {
    if (std::holds_alternative<primitive::Invoke>(instruction.operation)) unsupported("it calls the kernel");
    Evaluator evaluator{formulas, instruction.operation, {}, program.values[instruction.results[0]].type};
    for (const ValueId operand : instruction.operands) evaluator.operands.push_back(&values[operand]);
    values[instruction.results[0]] = tensor_of(std::visit(evaluator, instruction.operation), evaluator.result.shape);
  }
  std::vector<FormulaIds> outputs;
  outputs.reserve(program.outputs.size());
  for (const ValueId output : program.outputs) outputs.push_back(ids_in(values[output]));
  return outputs;
}

}  // namespace

std::optional<std::vector<FormulaIds>> symbolic_value(const Call& call, const FactorMap& map,
                                                      std::span<const FormulaIds> inputs, Formulas& formulas) {
  const auto is_small = [](const TensorMap& output) {
    return is_number(output.type.dtype) && elements(output.type.shape) <= kMaxLiteralElements;
  };
  if (!map.value || !std::ranges::all_of(map.outputs, is_small)) return std::nullopt;
  Builder builder;
  ValueIds operands;
  std::vector<FormulaIds> given;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const bool is_tensor = map.inputs[i].use == Use::tensor;
    operands.push_back(is_tensor ? builder.input(map.inputs[i].type) : kAbsent);
    if (is_tensor) given.push_back(inputs[i]);
  }
  try {
    const Strategy whole;
    const ValueIds results = run_steps(builder, {call, map, whole}, *map.value, operands);
    return run(std::move(builder).finish({results.begin(), results.end()}), given, formulas);
  } catch (const Refusal& refusal) {
    if (!is_unsupported(refusal)) throw;
    return std::nullopt;
  }
}

}  // namespace shardwright
