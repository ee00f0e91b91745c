#include "tiling/rows.h"

#include <algorithm>

#include "tiling/failure.h"
#include "tiling/infer.h"

namespace shardwright::tiling {

RowsPlan plan_rows(const Node& node, const Soc& soc) {
  require_row_major(node);
  const TensorDesc& input = node.inputs[0];
  const Shape space = row_space(node);
  const bool has_statistics = node.outputs.size() > 1;
  const Int bytes = input.dtype.bytes, wide = std::max<Int>(bytes, 4);
  const Int parameter_bytes = has_statistics ? node.inputs[1].dtype.bytes + node.inputs[2].dtype.bytes : 0;

  std::vector<Ruler> cells = block_rulers(space, bytes);
  if (has_statistics) {  // There is one of each for a row, and they too are stored in whole blocks.
    const Int step = std::max(cells[0].step, ceil_div(kBlockBytes, node.outputs[1].dtype.bytes));
    cells[0] = ruler(space[0], step, step);
  }
  RowsPlan plan{.rows = {{cells[0], cells[2]}}, .terms = {space[1], std::max<Int>(space[1], 1), 1}};
  Split& rows = plan.rows;
  rows.deal(vector_cores_for(elements(space), soc));

  // Each buffer may take up to a block of padding.
  const auto room = [&](Int copies) { return soc.ub / copies - kBlockBytes * (kRowShift + 1); };
  const Int point_bytes = 2 * bytes + wide, statistics_bytes = 2 * wide;
  const auto whole_rows = [&](Int copies) {
    return (room(copies) - space[1] * parameter_bytes) / (space[1] * point_bytes + statistics_bytes);
  };
  plan.copies = rows.has_whole_parts() && rows.most_points() <= whole_rows(1) ? 1 : 2;
  rows.fit(whole_rows(plan.copies));
  if (rows.points() > 0 && rows.capacity > whole_rows(plan.copies)) {
    const Int most = (room(2) - rows.capacity * statistics_bytes) / (rows.capacity * point_bytes + parameter_bytes);
    const Int shortest = cells[1].step, step = (most - shortest + 1) / shortest * shortest;
    if (step < shortest) refuse("not even a block of each of {} rows fits the unified buffer", rows.capacity);
    plan.terms = ruler(space[1], step, shortest);
  }

  const Int terms = rows.points() == 0 ? 0 : plan.terms.largest(), points = rows.capacity * terms;
  plan.buffers = {points * bytes, points * wide, points * bytes, rows.capacity * statistics_bytes};
  for (const int parameter : {1, 2})
    plan.buffers.push_back(has_statistics ? terms * node.inputs[parameter].dtype.bytes : 0);
  for (Int& buffer : plan.buffers) buffer = whole_blocks(buffer);
  return plan;
}

RunInfo run_info(const RowsPlan& plan) {
  return {plan.rows.parts, tiling_key(Tiler::rows, plan.terms.cells > 1, plan.copies),
          Encoder().split(plan.rows).ruler(plan.terms).list(plan.buffers).take()};
}

Usage usage(const RowsPlan& plan, const Soc& soc) {
  Usage result{fmt::format("the rows in {} runs; tiles of up to {} rows x {} terms{}{}", plan.rows.parts,
                           plan.rows.capacity, plan.terms.largest(), plan.terms.cells > 1 ? ", read twice" : "",
                           plan.copies == 2 ? ", double-buffered" : ""),
               {plan.rows.axes[0].extent, plan.terms.extent, plan.rows.axes[1].extent},
               Shape(soc.vector_cores),
               {unified_buffer_use(plan.buffers, plan.copies, soc)}};
  for (Int core = 0; core < plan.rows.parts; ++core)
    result.core_points[core] = plan.rows.points_of(core) * plan.terms.extent;
  return result;
}

void for_each_tile(const RowsPlan& plan, Int core, const BoxVisitor& visit) {
  plan.rows.for_each_box(core, [&](const Box& rows) {
    for (Int cell = 0; cell < plan.terms.cells; ++cell)
      visit({{rows.start[0], plan.terms.begin(cell), rows.start[1]},
             {rows.size[0], plan.terms.size(cell), rows.size[1]}});
  });
}

}  // namespace shardwright::tiling
