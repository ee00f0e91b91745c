// The functions of expressions on numbers and lists. tracer.cpp has the same on formulas.
#pragma once

#include <optional>
#include <span>

#include "core/rules/interpreter.h"

namespace shardwright {

inline bool is_literal(const RuleValue& term) { return std::holds_alternative<Literal>(term); }
inline Literal truth(bool holds) { return Literal::integer(holds, DType::boolean); }

// None if the function needs a rank, or an operand is not a number or a list.
std::optional<RuleValue> on_literals(const Builtin& function, std::span<const RuleValue> operands);

}  // namespace shardwright
