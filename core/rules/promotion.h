// The functions of expressions that give a dtype.
#pragma once

#include <span>

#include "core/rules/interpreter.h"

namespace shardwright {

// As PyTorch promotes: tensors without dimensions, and after them numbers, count only if of a higher category.
DType promoted_dtype(const Call& call, std::span<const RuleValue> terms);

// What floated(), real_type() or complex_type() gives. Integers and bools count as float32.
DType related_dtype(Builtin::Id function, DType dtype);

}  // namespace shardwright
