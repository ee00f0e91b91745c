// The encoding of a native tiling. Its key has four decimal digits:
//
//   1st  The version of the data's layout, 1
//   2nd  The tiler: 1 elementwise, 2 broadcast, 3 fill, 4 reduce, 5 matmul, 6 copy, 7 gather, 8 rows
//   3rd  The variant. For 4 and 5, how cores join a sum: 0 not at all, 1 atomically, 2 through a workspace. For 8, 1 if
//        rows are read twice. For the rest, 1 if the operands are blocked unlike the output, and so are addressed
//        through their formats
//   4th  The copies of each buffer: 2 when double-buffered
//
// Its data is 64-bit little-endian words, which JSON shows as two hex digits a byte. Strides are in elements. A list is
// its length and then its values. A ruler is extent, step and cells. A split is its rank, a ruler for each axis, parts,
// unit and capacity: parts take near-equal runs of `unit` cells, the longer first, and a tile is the largest box at the
// start of what is left that has at most `capacity` points (split.h).
//
//   Elementwise,   split; list of buffer bytes (operands, output); a list of strides for each operand, unless the
//   broadcast,     variant is 1
//   fill
//   Copy, gather   split; list of buffer bytes; the input's offset; its stride for one step of an index; a list of
//                  strides for each operand
//   Rows           split of outer and inner; ruler of the terms; list of buffer bytes (input, widened input, output,
//                  statistics, scale, shift)
//   Reduce         split of the kept axes; split of the reduced axes; list of 1 for each reduced axis and 0 for each
//                  kept; list of the input's strides; list of buffer bytes (input, accumulators, indices, output,
//                  partial values, partial indices); list of slab bytes for each workspace
//   Matmul         rulers of batch, M, N, K; strips of N, runs, parts of K, grain (0 rows, 1 fractals, 2 cubes); m0,
//                  n0, k0, k1; slabs, slab bytes; lists of the batch extents, and of x1 and x2 strides in matrices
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
