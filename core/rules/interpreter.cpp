#include "core/rules/interpreter.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/program/builder.h"
#include "core/rules/literal_functions.h"
#include "core/rules/promotion.h"
#include "core/rules/tracer.h"
#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

bool is_tensor(const RuleValue& term) {
  return std::holds_alternative<InputRange>(term) || std::holds_alternative<LabelledValue>(term);
}
bool is_traced(const RuleValue& term) { return std::holds_alternative<TracedValue>(term); }

// Texts and `none` are equal only to themselves.
bool are_same(const RuleValue& a, const RuleValue& b) {
  const auto *first = std::get_if<std::string>(&a), *second = std::get_if<std::string>(&b);
  return first && second ? *first == *second : is_none(a) && is_none(b);
}

Shape known_sizes(Shape sizes) {
  if (!is_known(sizes)) unsupported("a size is not known until run time");
  return sizes;
}

// A lone tensor counts as a list of one.
std::optional<RuleValue> describe_list(const Call& call, Builtin::Id function, InputRange list,
                                       std::span<const RuleValue> operands) {
  if (function == Builtin::Id::len) return Literal::integer(list.count);
  if (function == Builtin::Id::index) {
    const std::int64_t index = as_integer(operands[1]);
    if (index < -list.count || index >= list.count) refuse("there is no tensor {} of {}", index, list.count);
    return InputRange{list.first + static_cast<int>(index < 0 ? index + list.count : index), 1};
  }
  std::int64_t rank = 0;
  for (const std::optional<Operand>& input : std::span(call.inputs).subspan(list.first, list.count)) {
    rank = std::max<std::int64_t>(rank, std::ssize(input->type.shape));
    if (function == Builtin::Id::dtype && input->type.dtype != call.inputs[list.first]->type.dtype)
      unsupported("its tensors differ in dtype");
  }
  return function == Builtin::Id::rank ? std::optional<RuleValue>(Literal::integer(rank)) : std::nullopt;
}

}  // namespace

bool is_true(const RuleValue& term) {
  if (const auto* literal = std::get_if<Literal>(&term)) {
    return literal->type.shape.empty() ? literal->number(0) != 0 : literal->size() > 0;
  }
  if (const auto* traced = std::get_if<TracedValue>(&term)) {
    if (!traced->type.shape.empty()) return true;
    const std::array<RuleValue, 2> compared{term, Literal::integer(0)};
    return is_true(traced->tracer->apply(operator_named("!="), compared));
  }
  if (const auto* text = std::get_if<std::string>(&term)) return !text->empty();
  if (const auto* factors = std::get_if<FactorIds>(&term)) return !factors->empty();
  return !is_none(term);
}

const Literal& as_literal(const RuleValue& term) {
  if (is_traced(term)) unsupported("a dynamic length stands where a fixed number is needed");
  if (const auto* text = std::get_if<std::string>(&term))
    refuse("{} stands where a number is needed", in_quotes(*text));
  if (!is_literal(term))
    refuse("{} stands where a number is needed", is_none(term) ? "an absent argument" : "a tensor");
  return std::get<Literal>(term);
}

std::vector<std::int64_t> as_integers(const RuleValue& term) {
  const Literal& literal = as_literal(term);
  return literal.floats.empty() ? literal.ints : converted(literal, DType::int64).ints;
}

std::int64_t as_integer(const RuleValue& term) {
  const Literal& literal = as_literal(term);
  if (literal.size() != 1) refuse("a list of {} stands where one number is needed", literal.size());
  return literal.floats.empty() ? literal.ints[0] : converted(literal, DType::int64).ints[0];
}

RuleValue Interpreter::evaluate(const Expression& expression) {
  switch (expression.kind) {
    case Expression::Kind::number: return expression.number;
    case Expression::Kind::text: return expression.word;
    case Expression::Kind::name: return look_up(expression.word);
    default: return apply(expression);
  }
}

RuleValue Interpreter::value_of(const Scope::Argument& argument) {
  RuleValue given;
  if (argument.count > 0 && argument.slot->input >= 0) {
    if (argument.is_tensor) return InputRange{argument.slot->input, argument.count};
    const Operand& operand = *call_.inputs[argument.slot->input];
    if (!operand.value) unsupported("{} is not known until run time", argument.name);
    if (Tracer* tracer = scope_.tracer; tracer && !tracer->inputs[argument.slot->input].elements.empty())
      return tracer->value(operand.value->type, tracer->inputs[argument.slot->input].elements);
    given = *operand.value;
  } else if (argument.count > 0) {
    const Attribute& attribute = call_.attributes.find(argument.slot->attribute)->second;
    if (std::holds_alternative<std::monostate>(attribute))
      unsupported("{} is of a kind that rules cannot read", argument.name);
    std::visit([&](const auto& value) { given = value; }, attribute);
  }
  const bool lacking = is_none(given) || (is_literal(given) && as_literal(given).size() == 0);
  if (!lacking || !argument.fallback) return given;
  if (++depth_ > kMaxNesting) refuse("{} is defined in terms of itself", argument.name);
  RuleValue fallback = evaluate(*argument.fallback);
  --depth_;
  return fallback;
}

DType Interpreter::dtype_of(const RuleValue& term) const {
  const auto* text = std::get_if<std::string>(&term);
  return text ? parse_dtype(*text) : type_of(term).dtype;
}

RuleValue Interpreter::look_up(const std::string& name) {
  if (const Scope::Argument* argument = scope_.argument(name)) return value_of(*argument);
  // Outside ONNX every operator is of its newest version.
  if (name == "opset")
    return Literal::integer(call_.opset > 0 ? call_.opset : std::numeric_limits<std::int32_t>::max());
  if (name == "inf") return highest(DType::float64);
  if (name != "none" && is_builtin_name(name)) return name;
  return {};  // Another dialect's argument.
}

RuleValue Interpreter::apply_to_tensors(const Expression& expression, std::vector<RuleValue> operands) {
  if (std::ranges::none_of(operands, is_tensor)) std::ranges::for_each(operands, as_literal);
  refuse("{} is applied to tensors, which only steps can do", in_quotes(expression.function->name));
}

TensorType Interpreter::type_of(const RuleValue& term) const {
  if (const auto* traced = std::get_if<TracedValue>(&term)) return traced->type;
  const auto* inputs = std::get_if<InputRange>(&term);
  return inputs ? call_.inputs[inputs->first]->type : as_literal(term).type;
}

bool Interpreter::is_known_now(const Expression& expression) {
  const int depth = depth_;
  try {
    evaluate(expression);
    return true;
  } catch (const Refusal& refusal) {
    if (!is_unsupported(refusal)) throw;
    depth_ = depth;
    return false;
  }
}

RuleValue Interpreter::apply(const Expression& expression) {
  const Builtin& function = *expression.function;
  const std::vector<Expression>& written = expression.operands;
  if (function.id == Builtin::Id::conditional) return evaluate(written[is_true(evaluate(written[0])) ? 1 : 2]);
  if (function.id == Builtin::Id::known) return truth(is_known_now(written[0]));
  if (function.id == Builtin::Id::skipped) {
    const Scope::Argument* argument = scope_.argument(written[0].word);
    return Literal::integer(argument ? argument->skipped : 0);
  }
  if (function.id == Builtin::Id::given) {
    const Scope::Argument* argument = scope_.argument(written[0].word);
    if (!argument || argument->count == 0) return truth(false);
    const int input = argument->slot->input;
    return truth(input < 0 || elements(call_.inputs[input]->type.shape) > 0);
  }

  // `and`, `or` and `not` are elementwise on computed tensors, and on anything else ask whether it is true.
  const bool is_logical = function.id == Builtin::Id::elementwise && is_logic(function.lowering.function);
  absl::InlinedVector<RuleValue, 2> operands;
  for (const Expression& operand : written) {
    const bool names_factors = operand.kind == Expression::Kind::name && operands.size() >= function.first_factor;
    operands.push_back(names_factors ? RuleValue(scope_.factors_named(operand.word)) : evaluate(operand));
    if (!is_logical || std::holds_alternative<LabelledValue>(operands[0])) continue;
    const bool holds = is_true(operands[0]);
    if (function.lowers_to(Function::logical_not)) return truth(!holds);
    return holds == function.lowers_to(Function::logical_or) ? operands[0] : evaluate(written[1]);
  }
  if (scope_.tracer)
    return apply_traced(expression, {std::move_iterator(operands.begin()), std::move_iterator(operands.end())});
  if (std::optional<RuleValue> answer = describe(function, operands)) return std::move(*answer);
  if (std::optional<RuleValue> answer = on_literals(function, operands)) return std::move(*answer);
  return apply_to_tensors(expression, {std::move_iterator(operands.begin()), std::move_iterator(operands.end())});
}

// As the end of apply(), but no dynamic length gets into an expression as a plain number.
RuleValue Interpreter::apply_traced(const Expression& expression, std::vector<RuleValue> operands) {
  const Builtin& function = *expression.function;
  Tracer& tracer = *scope_.tracer;
  if (std::optional<RuleValue> answer = traced_sizes(function, operands)) return std::move(*answer);
  if (std::optional<RuleValue> answer = describe(function, operands)) return std::move(*answer);
  if (std::ranges::any_of(operands, is_traced)) {
    const bool meets_tensor = function.id == Builtin::Id::elementwise && std::ranges::any_of(operands, is_tensor);
    if (!meets_tensor && function.id != Builtin::Id::call) return tracer.apply(function, operands);
    for (RuleValue& operand : operands) {
      if (is_traced(operand)) operand = tracer.stand_in(std::get<TracedValue>(operand));
    }
  } else if (std::optional<RuleValue> answer = on_literals(function, operands)) {
    return std::move(*answer);
  }
  FactorId dynamic = kAbsent;
  for (const RuleValue& operand : function.first_factor == 0 ? std::span(operands) : std::span<RuleValue>()) {
    const auto* factors = std::get_if<FactorIds>(&operand);
    for (const FactorId factor : factors ? *factors : FactorIds()) {
      if (tracer.sizes.contains(factor)) dynamic = factor;
    }
  }
  RuleValue result = apply_to_tensors(expression, std::move(operands));
  return dynamic != kAbsent && is_literal(result) ? tracer.of_shard(function, dynamic) : result;
}

std::optional<RuleValue> Interpreter::traced_sizes(const Builtin& function, std::span<const RuleValue> operands) const {
  Tracer& tracer = *scope_.tracer;
  if (function.id == Builtin::Id::shape) {
    if (std::holds_alternative<LabelledValue>(operands[0])) unsupported("a step's result may have a dynamic shape");
    const auto* inputs = std::get_if<InputRange>(operands.data());
    if (!inputs || tracer.inputs[inputs->first].shape.empty()) return std::nullopt;
    const FormulaIds& shape = tracer.inputs[inputs->first].shape;
    return tracer.value({DType::int64, {std::ssize(shape)}}, shape);
  }
  if (function.id != Builtin::Id::size) return std::nullopt;
  FormulaId product = tracer.formulas.integer(1);
  for (const RuleValue& operand : operands) {
    if (!std::holds_alternative<FactorIds>(operand)) return std::nullopt;
    for (const FactorId factor : std::get<FactorIds>(operand)) {
      const auto found = tracer.sizes.find(factor);
      const FormulaId size =
          found == tracer.sizes.end() ? tracer.formulas.integer(factors_[factor].size) : found->second;
      if (size == kAbsent) unsupported("a size is not known until run time");
      product = tracer.formulas.apply(Function::multiply, {product, size});
    }
  }
  return tracer.value({DType::int64, {}}, {product});
}

std::optional<RuleValue> Interpreter::describe(const Builtin& function, std::span<const RuleValue> operands) const {
  using Id = Builtin::Id;
  if (const auto* inputs = operands.empty() ? nullptr : std::get_if<InputRange>(operands.data())) {
    if (std::optional<RuleValue> answer = describe_list(call_, function.id, *inputs, operands)) return answer;
  }
  const auto is_word = [](const RuleValue& term) { return is_none(term) || std::holds_alternative<std::string>(term); };
  if (function.lowers_to(Function::equal) && std::ranges::any_of(operands, is_word))
    return truth(are_same(operands[0], operands[1]) != function.lowering.negated);
  switch (function.id) {
    case Id::rank: return Literal::integer(static_cast<std::int64_t>(type_of(operands[0]).shape.size()));
    case Id::dtype: return std::string(name_of(type_of(operands[0]).dtype));
    case Id::is_float: return truth(is_float(dtype_of(operands[0])));
    case Id::bits: return Literal::integer(bits_of(dtype_of(operands[0])));
    case Id::promoted: return std::string(name_of(promoted_dtype(call_, operands)));
    case Id::floated:
    case Id::real_type:
    case Id::complex_type: return std::string(name_of(related_dtype(function.id, dtype_of(operands[0]))));
    case Id::shape: {
      const Shape shape = known_sizes(type_of(operands[0]).shape);
      return Literal::integers({shape.begin(), shape.end()});
    }
    case Id::size: {
      Shape sizes;
      for (const RuleValue& operand : operands) {
        if (!std::holds_alternative<FactorIds>(operand)) refuse("size takes the names of factors");
        for (const FactorId factor : std::get<FactorIds>(operand)) sizes.push_back(factors_[factor].size);
      }
      return Literal::integer(elements(known_sizes(sizes)));
    }
    case Id::require:
      if (!is_true(operands[0])) unsupported("a requirement does not hold");
      return RuleValue();
    default: return std::nullopt;
  }
}

}  // namespace shardwright
