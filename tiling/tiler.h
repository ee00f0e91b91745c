// What the native tilers have in common: their answers, and the encoding of their data.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "shardwright/tile.h"
#include "tiling/catalogue.h"
#include "tiling/node.h"
#include "tiling/split.h"

namespace shardwright::tiling {

// A space of at least this many points must be shared evenly among the cores.
inline constexpr Int kLargeSpace = Int{1} << 20;

struct RunInfo {
  Int block_dim = 1;
  std::uint64_t key = 0;
  std::vector<std::uint8_t> data;
  Shape workspaces;
  bool clear_atomic = false;
};

struct Usage {
  std::string split;
  Shape space;
  Shape core_points;  // One for each core of the chip.
  std::vector<sw_buffer_use> buffers;
};

// How the partial results of cores that share a reduction become one.
enum class Join { none, atomic, workspace };
std::string_view to_text(Join join);

// In decimal: the version of the data's layout, then one digit for each argument.
std::uint64_t tiling_key(Tiler tiler, int variant, Int copies);

// For the tilers that count positions in the logical shape.
void require_row_major(const Node& node);

// How many vector cores are worth starting.
Int vector_cores_for(Int points, const Soc& soc);

// The unified buffer, holding `copies` of each of `buffers`.
sw_buffer_use unified_buffer_use(const Shape& buffers, Int copies, const Soc& soc);

// Writes tiling data: 64-bit little-endian words.
class Encoder {
 public:
  Encoder() { bytes_.reserve(kUsualBytes); }
  Encoder& words(std::initializer_list<Int> values);
  Encoder& list(const Shape& values);  // Its length comes first.
  Encoder& ruler(const Ruler& axis);
  Encoder& split(const Split& split);
  std::vector<std::uint8_t> take() { return std::move(bytes_); }

 private:
  static constexpr std::size_t kUsualBytes = 384;
  std::vector<std::uint8_t> bytes_;
};

}  // namespace shardwright::tiling
