#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/inlined_vector.h>

namespace shardwright {

// Numbered as ONNX and the plugin ABI number them. `opaque` is a value that is no tensor, such as a sequence.
enum class DType : std::int32_t {
  opaque,
  float32,
  uint8,
  int8,
  uint16,
  int16,
  int32,
  int64,
  string,
  boolean,
  float16,
  float64,
  uint32,
  uint64,
  complex64,
  complex128,
  bfloat16,
  float8e4m3fn,
  float8e4m3fnuz,
  float8e5m2,
  float8e5m2fnuz,
  uint4,
  int4,
  float4e2m1,
  float8e8m0,
  uint2,
  int2,
};

std::string_view name_of(DType dtype);
DType parse_dtype(std::string_view name);
std::optional<DType> find_dtype(std::string_view name);
std::optional<DType> dtype_numbered(std::int64_t number);
int bits_of(DType dtype);
bool is_float(DType dtype);
bool is_integer(DType dtype);
// A float, an integer or a bool: what the primitives can compute with.
inline bool is_number(DType dtype) { return is_float(dtype) || is_integer(dtype) || dtype == DType::boolean; }

using Shape = absl::InlinedVector<std::int64_t, 5>;

// An extent that is not known until run time.
inline constexpr std::int64_t kUnknown = -1;

// An unknown extent counts as 1.
std::int64_t elements(const Shape& shape);
bool is_known(const Shape& shape);
std::string to_text(const Shape& shape);

// Refuses a shape that is negative or past the limits. Every shape from outside passes through here.
void check_shape(const Shape& shape);

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

// A dimension whose extent changes from run to run, and of which the shape gives a typical value. Its digits are
// outer * length * rest * inner, and all but the rest can be split. So batch * seq * 12 has the length batch, and the
// inner digit 12.
struct Varying {
  std::int32_t dim = 0;
  std::int64_t outer = 1;  // These two are fixed, and at most one is above 1.
  std::int64_t inner = 1;
  std::int64_t length = 0;  // Its typical extent, or 0 if there is none that can be split.
  // The extents of the dimension and of its length at which memory is counted.
  std::int64_t longest = 0;
  std::int64_t longest_length = 0;

  bool operator==(const Varying&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const Varying& varying) {
    return H::combine(std::move(state), varying.dim, varying.outer, varying.inner, varying.length, varying.longest);
  }
};

struct TensorType {
  DType dtype = DType::float32;
  Shape shape;
  std::vector<Varying> varying;  // In order of dimension.

  bool operator==(const TensorType&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const TensorType& type) {
    return H::combine(std::move(state), type.dtype, type.shape, type.varying);
  }
};

std::int64_t bytes_of(const TensorType& type);

// "float32[8, 16]"
std::string to_text(const TensorType& type);

// "8x16", "8x16:bool", "scalar"; "?" is an unknown extent.
TensorType parse_tensor_type(std::string_view text);

}  // namespace shardwright
