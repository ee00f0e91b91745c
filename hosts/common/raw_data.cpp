#include "hosts/common/raw_data.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/support/limits.h"

namespace shardwright {
namespace {

static_assert(std::endian::native == std::endian::little, "raw data is copied as it lies in memory");

// Floats matter to a plan only as scalars and scale factors; longer ones are weights.
constexpr std::int64_t kMaxFloatLiteralElements = 64;

double from_half(std::uint64_t bits) {
  const int exponent = bits >> 10 & 31;
  const double fraction = bits & 1023;
  const double finite = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  const double magnitude = exponent < 31 ? finite : fraction == 0 ? INFINITY : NAN;
  return bits >> 15 ? -magnitude : magnitude;
}

// `value` is one that float16 holds exactly.
std::uint64_t to_half(double value) {
  const std::uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  const int exponent = value == 0 ? -14 : std::max(std::ilogb(value), -14);
  // The leading bit of a normal number carries into the exponent's field, which makes its bias 15.
  return sign | (((exponent + 14) << 10) + static_cast<int>(std::ldexp(std::abs(value), 10 - exponent)));
}

double float_from(std::uint64_t bits, DType dtype) {
  switch (dtype) {
    case DType::float16: return from_half(bits);
    case DType::bfloat16: return std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16));
    case DType::float32: return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    default: return std::bit_cast<double>(bits);
  }
}

std::uint64_t float_bits(double value, DType dtype) {
  switch (dtype) {
    case DType::float16: return to_half(value);
    case DType::bfloat16: return std::bit_cast<std::uint32_t>(static_cast<float>(value)) >> 16;
    case DType::float32: return std::bit_cast<std::uint32_t>(static_cast<float>(value));
    default: return std::bit_cast<std::uint64_t>(value);
  }
}

}  // namespace

bool fits_literal(const TensorType& type) {
  if (is_float(type.dtype)) return elements(type.shape) <= kMaxFloatLiteralElements;
  return (is_integer(type.dtype) || type.dtype == DType::boolean) && elements(type.shape) <= kMaxLiteralElements;
}

Literal decode(const TensorType& type, std::string_view bytes) {
  const std::size_t width = bits_of(type.dtype) / 8;
  Literal literal{type, {}, {}};
  for (std::size_t at = 0; at < bytes.size(); at += width) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, bytes.data() + at, width);
    if (is_float(type.dtype)) {
      literal.floats.push_back(float_from(bits, type.dtype));
    } else {
      literal.ints.push_back(static_cast<std::int64_t>(bits));
    }
  }
  return is_float(type.dtype) ? literal : converted(literal, type.dtype);  // Extends the sign.
}

std::string encode(const Literal& literal) {
  const DType dtype = literal.type.dtype;
  const Literal exact = converted(literal, dtype);
  std::string bytes;
  for (std::int64_t i = 0; i < exact.size(); ++i) {
    const std::uint64_t bits = is_float(dtype) ? float_bits(exact.floats[i], dtype) : exact.ints[i];
    bytes.append(reinterpret_cast<const char*>(&bits), bits_of(dtype) / 8);
  }
  return bytes;
}

}  // namespace shardwright
