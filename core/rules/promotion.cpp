#include "core/rules/promotion.h"

#include <algorithm>

namespace shardwright {
namespace {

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

}  // namespace

DType promoted_dtype(const Call& call, std::span<const RuleValue> terms) {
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

DType related_dtype(Builtin::Id function, DType dtype) {
  if (category_of(dtype) < DTypeCategory::real) dtype = DType::float32;
  const bool is_double = dtype == DType::float64 || dtype == DType::complex128;
  if (function == Builtin::Id::complex_type) return is_double ? DType::complex128 : DType::complex64;
  if (function == Builtin::Id::real_type && !is_float(dtype)) return is_double ? DType::float64 : DType::float32;
  return dtype;
}

}  // namespace shardwright
