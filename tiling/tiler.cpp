#include "tiling/tiler.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>

#include "tiling/failure.h"

namespace shardwright::tiling {
namespace {

constexpr int kLayoutVersion = 1;
// A guess at the least work that repays starting a core.
constexpr Int kPointsPerCore = 2048;

void append(std::vector<std::uint8_t>& bytes, std::span<const Int> words) {
  static_assert(std::endian::native == std::endian::little);
  const auto* first = reinterpret_cast<const std::uint8_t*>(words.data());
  bytes.insert(bytes.end(), first, first + words.size_bytes());
}

}  // namespace

std::string_view to_text(Join join) {
  if (join == Join::none) return "";
  return join == Join::atomic ? ", joined by atomic add" : ", joined through a workspace";
}

std::uint64_t tiling_key(Tiler tiler, int variant, Int copies) {
  return 1000 * kLayoutVersion + 100 * static_cast<int>(tiler) + 10 * variant + copies;
}

void require_row_major(const Node& node) {
  for (const TensorDesc* operand : node.operands()) {
    if (operand->format != Format::nd && operand->format != Format::nchw)
      refuse("{} is tiled only in the formats ND and NCHW, and {} has another", node.signature->type, operand->name);
  }
}

Int vector_cores_for(Int points, const Soc& soc) {
  return std::clamp<Int>(points / kPointsPerCore, 1, soc.vector_cores);
}

sw_buffer_use unified_buffer_use(const Shape& buffers, Int copies, const Soc& soc) {
  return {"UB", copies * std::reduce(buffers.begin(), buffers.end()), soc.ub};
}

Encoder& Encoder::words(std::initializer_list<Int> values) {
  append(bytes_, values);
  return *this;
}

Encoder& Encoder::list(const Shape& values) {
  words({std::ssize(values)});
  append(bytes_, values);
  return *this;
}

Encoder& Encoder::ruler(const Ruler& axis) { return words({axis.extent, axis.step, axis.cells}); }

Encoder& Encoder::split(const Split& split) {
  words({std::ssize(split.axes)});
  for (const Ruler& axis : split.axes) ruler(axis);
  return words({split.parts, split.unit, split.capacity});
}

}  // namespace shardwright::tiling
