// The one table of the operators and functions that expressions may use. The parser looks each up once, so a mistake
// is found when its rule is loaded, and the evaluators dispatch on the entry.
//
// For `mean(x, s)` the entry says that it takes two operands or more, that those from the second on name factors, and
// that it is evaluated as Id::mean. To add a function, add an entry and handle its id in Interpreter if the call
// alone decides it, or else in core/steps/.
#pragma once

#include <cstddef>
#include <limits>
#include <string_view>

#include "core/program/primitives.h"

namespace shardwright {

// An elementwise operator or function in terms of a primitive: `a <= b` is not(less(b, a)).
struct PrimitiveOp {
  Function function = Function::add;
  bool swapped = false;
  bool negated = false;
};

struct Builtin {
  // docs/rules.md says what each does.
  enum class Id : std::uint8_t {
    // clang-format off
    // Syntax: `a if c else b`, `[a, b]`, `a[i]`, `a[i:j]` and `a // b`.
    conditional, list, index, sublist, floor_divide,
    // Known from the call alone.
    rank, shape, dtype, len, given, is_float, truncate, nonzero, range, promoted, floated, real_type, complex_type,
    bits, skipped, size, require, known, gcd,
    // On numbers, lists and tensors alike.
    elementwise, cast, reduce, mean,
    // On a rank's shard.
    call, start, local, shortest, aligned, iota, starts, locals, sizes, once, before, after, collect, take, extend, trim,
    // On whole inputs, giving the outputs.
    reshape, concat, pieces, slice, gather,
    // clang-format on
  };
  static constexpr std::size_t kNoFactors = std::numeric_limits<std::size_t>::max();

  std::string_view name;
  Id id;
  std::size_t min_operands = 0;
  std::size_t max_operands = 0;
  // A bare name from this position on is a factor's, even if an argument has the same name.
  std::size_t first_factor = kNoFactors;
  PrimitiveOp lowering;                  // Of Id::elementwise.
  Reduction reduction = Reduction::sum;  // Of Id::reduce.
  bool is_operator = false;              // It has syntax of its own, and cannot be called by name.

  bool lowers_to(Function function) const { return id == Id::elementwise && lowering.function == function; }
};

// Refuses an unknown function, or one given the wrong number of operands.
const Builtin& function_named(std::string_view name, std::size_t operands);

// `symbol` must be that of one of the table's operators.
const Builtin& operator_named(std::string_view symbol);

// `none`, `all`, `reversed`, `opset`, `inf`, and the dtypes.
bool is_builtin_name(std::string_view name);

}  // namespace shardwright
