#include "core/rules/functions.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/support/refusal.h"
#include "core/support/text.h"
#include "core/tensor/tensor_type.h"

namespace shardwright {
namespace {

constexpr std::size_t kMany = 64;

constexpr Builtin syntax(std::string_view symbol, Builtin::Id id) {
  return {.name = symbol, .id = id, .is_operator = true};
}

constexpr Builtin elementwise_operator(std::string_view symbol, PrimitiveOp lowering) {
  return {.name = symbol, .id = Builtin::Id::elementwise, .lowering = lowering, .is_operator = true};
}

constexpr Builtin elementwise_function(std::string_view name, Function function, std::size_t least, std::size_t most) {
  return {name, Builtin::Id::elementwise, least, most, Builtin::kNoFactors, {function}};
}

constexpr Builtin reducing_function(std::string_view name, Reduction reduction) {
  return {name, Builtin::Id::reduce, 1, kMany, 1, {}, reduction};
}

constexpr auto kBuiltins = std::to_array<Builtin>({
    syntax("if", Builtin::Id::conditional),
    syntax("[]", Builtin::Id::list),
    syntax("[i]", Builtin::Id::index),
    syntax("[i:j]", Builtin::Id::sublist),
    syntax("//", Builtin::Id::floor_divide),
    elementwise_operator("+", {Function::add}),
    elementwise_operator("-", {Function::subtract}),
    elementwise_operator("*", {Function::multiply}),
    elementwise_operator("/", {Function::divide}),
    elementwise_operator("%", {Function::mod}),
    elementwise_operator("negate", {Function::negate}),
    elementwise_operator("==", {Function::equal}),
    elementwise_operator("!=", {.function = Function::equal, .negated = true}),
    elementwise_operator("<", {Function::less}),
    elementwise_operator(">", {.function = Function::less, .swapped = true}),
    elementwise_operator("<=", {.function = Function::less, .swapped = true, .negated = true}),
    elementwise_operator(">=", {.function = Function::less, .negated = true}),
    elementwise_operator("and", {Function::logical_and}),
    elementwise_operator("or", {Function::logical_or}),
    elementwise_operator("not", {Function::logical_not}),
    // On what is known when binding.
    {".rank", Builtin::Id::rank, 1, 1},
    {".shape", Builtin::Id::shape, 1, 1},
    {".dtype", Builtin::Id::dtype, 1, 1},
    {"len", Builtin::Id::len, 1, 1},
    {"given", Builtin::Id::given, 1, 1},
    {"is_float", Builtin::Id::is_float, 1, 1},
    {"int", Builtin::Id::truncate, 1, 1},
    {"nonzero", Builtin::Id::nonzero, 1, 1},
    {"range", Builtin::Id::range, 1, 1},
    {"promoted", Builtin::Id::promoted, 1, kMany},
    {"floated", Builtin::Id::floated, 1, 1},
    {"real_type", Builtin::Id::real_type, 1, 1},
    {"complex_type", Builtin::Id::complex_type, 1, 1},
    {"bits", Builtin::Id::bits, 1, 1},
    {"skipped", Builtin::Id::skipped, 1, 1},
    {"size", Builtin::Id::size, 1, kMany, 0},
    {"require", Builtin::Id::require, 1, 1},
    {"known", Builtin::Id::known, 1, 1},
    {"gcd", Builtin::Id::gcd, 2, 2},
    // On numbers, lists and tensors alike.
    elementwise_function("abs", Function::abs, 1, 1),
    elementwise_function("exp", Function::exp, 1, 1),
    elementwise_function("log", Function::log, 1, 1),
    elementwise_function("sqrt", Function::sqrt, 1, 1),
    elementwise_function("floor", Function::floor, 1, 1),
    elementwise_function("ceil", Function::ceil, 1, 1),
    elementwise_function("pow", Function::power, 2, 2),
    elementwise_function("maximum", Function::maximum, 1, 2),
    elementwise_function("minimum", Function::minimum, 1, 2),
    elementwise_function("select", Function::select, 3, 3),
    {"cast", Builtin::Id::cast, 2, 2},
    reducing_function("sum", Reduction::sum),
    reducing_function("prod", Reduction::prod),
    reducing_function("max", Reduction::max),
    reducing_function("min", Reduction::min),
    {"mean", Builtin::Id::mean, 2, kMany, 1},
    // On a rank's shard.
    {"call", Builtin::Id::call, 0, kMany},
    {"start", Builtin::Id::start, 1, 1, 0},
    {"local", Builtin::Id::local, 1, 1, 0},
    {"shortest", Builtin::Id::shortest, 1, kMany, 0},
    {"aligned", Builtin::Id::aligned, 1, 1, 0},
    {"iota", Builtin::Id::iota, 1, 1, 0},
    {"starts", Builtin::Id::starts, 2, 2, 0},
    {"locals", Builtin::Id::locals, 2, 2, 0},
    {"sizes", Builtin::Id::sizes, 2, 2, 0},
    {"once", Builtin::Id::once, 2, kMany, 1},
    {"before", Builtin::Id::before, 2, 2, 1},
    {"after", Builtin::Id::after, 2, 2, 1},
    {"collect", Builtin::Id::collect, 3, 3, 1},
    {"take", Builtin::Id::take, 3, 3, 2},
    {"extend", Builtin::Id::extend, 2, 2, 1},
    {"trim", Builtin::Id::trim, 2, 2, 1},
    // On whole operands, giving the outputs.
    {"reshape", Builtin::Id::reshape, 1, 1},
    {"concat", Builtin::Id::concat, 2, 2},
    {"pieces", Builtin::Id::pieces, 2, 2},
    {"slice", Builtin::Id::slice, 3, 3},
    {"gather", Builtin::Id::gather, 3, 3},
});

}  // namespace

const Builtin& function_named(std::string_view name, std::size_t operands) {
  const auto* function = std::ranges::find(kBuiltins, name, &Builtin::name);
  if (function == kBuiltins.end() || function->is_operator) {
    std::vector<std::string> names;
    for (const Builtin& each : kBuiltins) {
      if (!each.is_operator) names.emplace_back(each.name);
    }
    refuse("there is no function {}{}", in_quotes(name), suggestion(name, names));
  }
  if (operands < function->min_operands || operands > function->max_operands)
    refuse("{} cannot take {} operands", name, operands);
  return *function;
}

const Builtin& operator_named(std::string_view symbol) { return *std::ranges::find(kBuiltins, symbol, &Builtin::name); }

bool is_builtin_name(std::string_view name) {
  return name == "none" || name == "all" || name == "reversed" || name == "opset" || name == "inf" || find_dtype(name);
}

}  // namespace shardwright
