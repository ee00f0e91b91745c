// The tiler of operators that make each element of the output from one of each operand: elementwise, broadcast, fill,
// copy (a transpose or a slice) and gather. The space is the output, in the order it is stored.
#pragma once

#include <vector>

#include "tiling/node.h"
#include "tiling/tiler.h"

namespace shardwright::tiling {

struct PointwisePlan {
  Tiler tiler = Tiler::elementwise;
  // Operands are blocked unlike the output, so they are addressed through their formats, and `strides` is empty.
  bool repacks = false;
  Int copies = 1;              // Of each buffer: 2 when double-buffered.
  Split split;                 // One part a core, one box a tile.
  std::vector<Shape> strides;  // For each operand.
  Shape buffers;               // Bytes: for each operand, then for the output.
  Int offset = 0;              // Of a copy: where its first element lies in the input.
  Int row_stride = 0;          // Of a gather: how far one step of an index moves in the input.
};

PointwisePlan plan_pointwise(const Node& node, const Soc& soc);
RunInfo run_info(const PointwisePlan& plan);
Usage usage(const PointwisePlan& plan, const Soc& soc);
void for_each_tile(const PointwisePlan& plan, Int core, const BoxVisitor& visit);

}  // namespace shardwright::tiling
