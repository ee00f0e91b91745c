// The tiler of softmax and layer normalisation. The space is [outer, terms, inner], and a row is all the terms at one
// outer and one inner position. Every result depends on its whole row, so a row stays on one core.
#pragma once

#include "tiling/node.h"
#include "tiling/tiler.h"

namespace shardwright::tiling {

enum RowBuffer { kRowInput, kRowWork, kRowOutput, kRowStatistics, kRowScale, kRowShift };

struct RowsPlan {
  Int copies = 1;  // Of each buffer: 2 when double-buffered.
  Split rows;      // Of [outer, inner]. One part a core.
  // A row in several cells is read twice: for its statistics, and then for its results.
  Ruler terms;
  Shape buffers;  // Bytes, by RowBuffer.
};

RowsPlan plan_rows(const Node& node, const Soc& soc);
RunInfo run_info(const RowsPlan& plan);
Usage usage(const RowsPlan& plan, const Soc& soc);
void for_each_tile(const RowsPlan& plan, Int core, const BoxVisitor& visit);

}  // namespace shardwright::tiling
