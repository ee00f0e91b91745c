#pragma once

#include <cstdint>
#include <vector>

#include "core/tensor/tensor_type.h"

namespace shardwright {

// A small tensor whose contents are known: a constant operand, an attribute, or a result of shape arithmetic.
// Its dtype is a float, an integer or bool. Elements are row-major, in `floats` if is_float(dtype), else in `ints`.
struct Literal {
  TensorType type;
  std::vector<std::int64_t> ints;
  std::vector<double> floats;

  static Literal integer(std::int64_t value, DType dtype = DType::int64) { return {{dtype, {}}, {value}, {}}; }
  static Literal real(double value, DType dtype = DType::float32) { return {{dtype, {}}, {}, {value}}; }
  static Literal integers(std::vector<std::int64_t> values, DType dtype = DType::int64);
  static Literal reals(std::vector<double> values, DType dtype = DType::float32);

  std::int64_t size() const { return static_cast<std::int64_t>(ints.size() + floats.size()); }
  double number(std::int64_t index) const { return ints.empty() ? floats[index] : static_cast<double>(ints[index]); }

  // Floats are compared by their bits, so that a call with a NaN equals itself.
  bool operator==(const Literal& other) const;

  template <typename H>
  friend H AbslHashValue(H state, const Literal& literal) {
    return H::combine(std::move(state), literal.type, literal.ints, literal.floats);
  }
};

// As a cast converts: floats are rounded to the dtype's precision or truncated, and integers wrap.
Literal converted(const Literal& literal, DType dtype);

// The scalars at the ends of a dtype's range; infinite for floats.
Literal lowest(DType dtype);
Literal highest(DType dtype);

}  // namespace shardwright
