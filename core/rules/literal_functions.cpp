#include "core/rules/literal_functions.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/program/builder.h"
#include "core/program/evaluate.h"
#include "core/support/limits.h"
#include "core/support/refusal.h"

namespace shardwright {
namespace {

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

}  // namespace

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

}  // namespace shardwright
