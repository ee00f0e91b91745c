#include "core/rules/interpreter.h"

#include <array>
#include <numeric>

#include "core/program/builder.h"
#include "core/program/evaluate.h"
#include "core/rules/tracer.h"
#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

Literal truth(bool holds) { return Literal::integer(holds, DType::boolean); }

bool is_tensor(const RuleValue& term) {
  return std::holds_alternative<InputRange>(term) || std::holds_alternative<LabelledValue>(term);
}
bool is_literal(const RuleValue& term) { return std::holds_alternative<Literal>(term); }
bool is_traced(const RuleValue& term) { return std::holds_alternative<TracedValue>(term); }
bool has_floats(const RuleValue& term) { return is_float(as_literal(term).type.dtype); }

Literal run(const Operation& operation, std::span<const Literal> operands, const TensorType& result) {
  absl::InlinedVector<const Literal*, 3> pointers;
  for (const Literal& operand : operands) pointers.push_back(&operand);
  return evaluate(operation, pointers, result);
}

bool is_one_integer(const RuleValue& term) {
  const Literal& literal = as_literal(term);
  return literal.type.shape.empty() && literal.type.dtype == DType::int64;
}

// Numbers known when binding are all int64 or float64.
Literal elementwise(PrimitiveOp how, std::span<const RuleValue> terms, bool in_floats) {
  const bool compares = how.function == Function::equal || how.function == Function::less;
  // Nearly every rule asks something like `a.rank == 1` at each call.
  if (compares && std::ranges::all_of(terms, is_one_integer)) {
    const std::int64_t a = as_integer(terms[how.swapped]), b = as_integer(terms[!how.swapped]);
    return truth((how.function == Function::equal ? a == b : a < b) != how.negated);
  }
  const DType dtype = in_floats || std::ranges::any_of(terms, has_floats) ? DType::float64 : DType::int64;
  std::vector<Literal> operands;
  Shape shape;
  for (const RuleValue& term : terms) {
    const bool is_condition = how.function == Function::select && operands.empty();
    const Literal& operand = operands.emplace_back(converted(as_literal(term), is_condition ? DType::boolean : dtype));
    const Shape own = operand.type.shape;
    if (broadcast_shape(shape, own) != broadcast_shape(own, shape) ||
        (own.size() != shape.size() && !own.empty() && !shape.empty())) {
      refuse("lists of shapes {} and {} do not go together", to_text(shape), to_text(own));
    }
    shape = broadcast_shape(shape, own);
  }
  if (how.swapped) std::swap(operands[0], operands[1]);
  Literal result = run(primitive::Elementwise{how.function}, operands, {compares ? DType::boolean : dtype, shape});
  for (std::int64_t& value : result.ints) value = how.negated ? !value : value;
  return result;
}

Literal flattened(Literal literal) {
  literal.type.shape = {literal.size()};
  return literal;
}

Literal list_of(std::span<const RuleValue> terms) {
  const DType dtype = std::ranges::any_of(terms, has_floats) ? DType::float64 : DType::int64;
  Literal list{{dtype, {}}, {}, {}};
  for (const RuleValue& term : terms) {
    const Literal part = converted(as_literal(term), dtype);
    list.ints.insert(list.ints.end(), part.ints.begin(), part.ints.end());
    list.floats.insert(list.floats.end(), part.floats.begin(), part.floats.end());
  }
  return flattened(std::move(list));
}

Literal sublist(const Literal& list, const RuleValue& begin, const RuleValue& end) {
  const auto bound = [&](const RuleValue& term, std::int64_t otherwise) {
    const std::int64_t at = is_literal(term) ? as_integer(term) : otherwise;
    return std::clamp<std::int64_t>(at < 0 ? at + list.size() : at, 0, list.size());
  };
  const std::int64_t first = bound(begin, 0), count = std::max<std::int64_t>(bound(end, list.size()) - first, 0);
  return run(primitive::Slice{{first}, {1}}, std::array{flattened(list)}, {list.type.dtype, {count}});
}

Literal floor_divided(std::span<const RuleValue> operands) {
  const std::array<RuleValue, 2> with_remainder{operands[0], elementwise({Function::mod}, operands, false)};
  const std::array<RuleValue, 2> exact{elementwise({Function::subtract}, with_remainder, false), operands[1]};
  return elementwise({Function::divide}, exact, false);
}

Literal nonzero_positions(const Literal& list) {
  std::vector<std::int64_t> positions;
  for (std::int64_t i = 0; i < list.size(); ++i) {
    if (list.number(i) != 0) positions.push_back(i);
  }
  return Literal::integers(std::move(positions));
}

// Defined for the lowest integer too, as std::abs is not.
std::uint64_t magnitude(std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  return value < 0 ? -bits : bits;
}

// None if the function needs a rank, or an operand is not a number or a list.
std::optional<RuleValue> on_literals(const Builtin& function, std::span<const RuleValue> operands) {
  using Id = Builtin::Id;
  if (function.id == Id::sublist && is_literal(operands[0]))
    return sublist(as_literal(operands[0]), operands[1], operands[2]);
  if (!std::ranges::all_of(operands, is_literal)) return std::nullopt;
  switch (function.id) {
    case Id::list: return list_of(operands);
    case Id::elementwise: return elementwise(function.lowering, operands, function.lowers_to(Function::divide));
    case Id::floor_divide: return floor_divided(operands);
    case Id::len: return Literal::integer(as_literal(operands[0]).size());
    case Id::truncate: return converted(as_literal(operands[0]), DType::int64);
    case Id::gcd:
      return Literal::integer(
          static_cast<std::int64_t>(std::gcd(magnitude(as_integer(operands[0])), magnitude(as_integer(operands[1])))));
    case Id::nonzero: return nonzero_positions(as_literal(operands[0]));
    case Id::range: {
      const std::int64_t count = as_integer(operands[0]);
      if (count < 0 || count > kMaxLiteralElements) refuse("a range cannot be {} long", count);
      return run(primitive::Iota{0}, {}, {DType::int64, {count}});
    }
    case Id::index: {
      const Literal list = flattened(as_literal(operands[0]));
      const Literal indices = converted(as_literal(operands[1]), DType::int64);
      return run(primitive::Gather{0}, std::array{list, indices}, {list.type.dtype, indices.type.shape});
    }
    case Id::reduce: {
      if (operands.size() != 1) return std::nullopt;
      const Literal wide = list_of(operands);
      return run(primitive::Reduce{function.reduction, {0}}, std::array{wide}, {wide.type.dtype, {}});
    }
    default: return std::nullopt;
  }
}

// Texts and `none` are equal only to themselves.
bool are_same(const RuleValue& a, const RuleValue& b) {
  const auto *first = std::get_if<std::string>(&a), *second = std::get_if<std::string>(&b);
  return first && second ? *first == *second : is_none(a) && is_none(b);
}

// In the order of promotion: each holds the values of those before it.
enum class DTypeCategory : std::uint8_t { boolean, integer, real, complex };

DTypeCategory category_of(DType dtype) {
  if (dtype == DType::boolean) return DTypeCategory::boolean;
  if (is_integer(dtype)) return DTypeCategory::integer;
  return is_float(dtype) ? DTypeCategory::real : DTypeCategory::complex;
}

DType holding_both(DType a, DType b) {
  if (category_of(a) != category_of(b)) return category_of(a) > category_of(b) ? a : b;
  if (std::minmax(a, b) == std::minmax(DType::uint8, DType::int8)) return DType::int16;
  if (std::minmax(a, b) == std::minmax(DType::float16, DType::bfloat16)) return DType::float32;
  return bits_of(b) > bits_of(a) ? b : a;
}

// As PyTorch promotes: tensors without dimensions, and after them numbers, count only if of a higher category.
DType promoted(const Call& call, std::span<const RuleValue> terms) {
  DType tensors = DType::boolean, scalar_tensors = DType::boolean, numbers = DType::boolean;
  for (const RuleValue& term : terms) {
    if (const auto* number = std::get_if<Literal>(&term)) {
      const DType dtype = number->type.dtype;
      numbers = holding_both(numbers, is_float(dtype) ? DType::float32 : dtype);
    }
    const auto* inputs = std::get_if<InputRange>(&term);
    for (int i = 0; inputs && i < inputs->count; ++i) {
      const TensorType& type = call.inputs[inputs->first + i]->type;
      DType& tier = type.shape.empty() ? scalar_tensors : tensors;
      tier = holding_both(tier, type.dtype);
    }
  }
  return std::ranges::max({tensors, scalar_tensors, numbers}, {}, category_of);
}

// What floated(), real_type() or complex_type() gives. Integers and bools count as float32.
DType related(Builtin::Id function, DType dtype) {
  if (category_of(dtype) < DTypeCategory::real) dtype = DType::float32;
  const bool is_double = dtype == DType::float64 || dtype == DType::complex128;
  if (function == Builtin::Id::complex_type) return is_double ? DType::complex128 : DType::complex64;
  if (function == Builtin::Id::real_type && !is_float(dtype)) return is_double ? DType::float64 : DType::float32;
  return dtype;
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
    case Id::promoted: return std::string(name_of(promoted(call_, operands)));
    case Id::floated:
    case Id::real_type:
    case Id::complex_type: return std::string(name_of(related(function.id, dtype_of(operands[0]))));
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
