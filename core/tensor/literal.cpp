#include "core/tensor/literal.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace shardwright {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_unsigned(DType dtype) { return name_of(dtype).starts_with('u'); }

// To the nearest number of `precision` significant bits, in a format whose smallest step is 2^least_exponent.
double rounded(double value, int precision, int least_exponent, double largest) {
  if (!std::isfinite(value) || value == 0) return value;
  const int step = std::max(std::ilogb(value) + 1 - precision, least_exponent);
  const double result = std::ldexp(std::nearbyint(std::ldexp(value, -step)), step);
  return std::abs(result) > largest ? std::copysign(kInfinity, value) : result;
}

double rounded(double value, DType dtype) {
  constexpr double kLargestFloat = std::numeric_limits<float>::max();
  switch (dtype) {
    case DType::float16: return rounded(value, 11, -24, 65504);
    case DType::bfloat16: return rounded(value, 8, -133, kLargestFloat);
    case DType::float32: return rounded(value, 24, -149, kLargestFloat);
    default: return value;
  }
}

std::int64_t wrapped(std::int64_t value, DType dtype) {
  const int spare = 64 - bits_of(dtype);
  const std::uint64_t shifted = static_cast<std::uint64_t>(value) << spare;
  return is_unsigned(dtype) ? static_cast<std::int64_t>(shifted >> spare) : static_cast<std::int64_t>(shifted) >> spare;
}

std::int64_t truncated(double value) {
  if (std::abs(value) < 0x1p63) return static_cast<std::int64_t>(value);
  return value > 0 ? std::numeric_limits<std::int64_t>::max() : std::numeric_limits<std::int64_t>::min();
}

}  // namespace

Literal Literal::integers(std::vector<std::int64_t> values, DType dtype) {
  return {{dtype, {static_cast<std::int64_t>(values.size())}}, std::move(values), {}};
}

Literal Literal::reals(std::vector<double> values, DType dtype) {
  return {{dtype, {static_cast<std::int64_t>(values.size())}}, {}, std::move(values)};
}

bool Literal::operator==(const Literal& other) const {
  const auto bits = [](double value) { return std::bit_cast<std::uint64_t>(value); };
  return type == other.type && ints == other.ints && std::ranges::equal(floats, other.floats, {}, bits, bits);
}

Literal converted(const Literal& literal, DType dtype) {
  Literal result{{dtype, literal.type.shape}, {}, {}};
  for (std::int64_t i = 0; i < literal.size(); ++i) {
    if (is_float(dtype)) {
      result.floats.push_back(rounded(literal.number(i), dtype));
    } else if (dtype == DType::boolean) {
      result.ints.push_back(literal.number(i) != 0);
    } else {
      result.ints.push_back(wrapped(literal.ints.empty() ? truncated(literal.floats[i]) : literal.ints[i], dtype));
    }
  }
  return result;
}

Literal lowest(DType dtype) {
  if (is_float(dtype)) return Literal::real(-kInfinity, dtype);
  if (dtype == DType::boolean || is_unsigned(dtype)) return Literal::integer(0, dtype);
  return Literal::integer(std::numeric_limits<std::int64_t>::min() >> (64 - bits_of(dtype)), dtype);
}

Literal highest(DType dtype) {
  if (is_float(dtype)) return Literal::real(kInfinity, dtype);
  if (dtype == DType::boolean) return Literal::integer(1, dtype);
  return Literal::integer(wrapped(~lowest(dtype).ints[0], dtype), dtype);
}

}  // namespace shardwright
