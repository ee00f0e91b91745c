#include "tiling/pointwise.h"

#include <algorithm>
#include <span>

#include "tiling/failure.h"
#include "tiling/infer.h"
#include "tiling/strided.h"

namespace shardwright::tiling {
namespace {

using Operands = std::span<const TensorDesc* const>;

bool is_scalar(const TensorDesc& tensor) { return elements(tensor.origin_shape) == 1; }

StridedSpace plain_space(const Node& node, Operands operands, const TensorDesc& output) {
  StridedSpace space{output.origin_shape, {}};
  space.strides.reserve(operands.size());
  for (const TensorDesc* operand : operands) {
    const Shape shape = aligned_shape(node, *operand);
    Shape strides = plain_strides(operand->origin_shape, operand->format);
    strides.resize(shape.size());
    space.strides.push_back(broadcast_strides(shape, std::move(strides), space.extents.size()));
  }
  return merged(space, storage_order(space.extents, plain_strides(space.extents, output.format)));
}

// The output's device shape, padding and all. It has no strides if some operand is stored in another way.
StridedSpace blocked_space(Operands operands, const TensorDesc& output) {
  StridedSpace space{{elements(output.shape)}, {}};
  bool alike = true;
  for (const TensorDesc* operand : operands) {
    space.strides.push_back({is_scalar(*operand) ? 0 : 1});
    if (is_scalar(*operand)) continue;
    if (operand->origin_shape != output.origin_shape) {
      refuse("cannot broadcast {} from {} to {} among blocked formats; use ND", operand->name,
             to_text(operand->origin_shape), to_text(output.origin_shape));
    }
    alike = alike && operand->format == output.format && operand->shape == output.shape;
  }
  if (!alike) space.strides.clear();
  return space;
}

// That of a copy or a gather, whose offset or row stride it sets.
StridedSpace moved_space(const Node& node, PointwisePlan& plan) {
  require_row_major(node);
  StridedSpace space;
  if (plan.tiler == Tiler::copy) {
    View view = view_of(node);
    plan.offset = view.offset;
    space = {std::move(view.shape), {std::move(view.strides)}};
  } else {
    const auto [batch, outer, rows, picks, inner] = lookup_of(node);
    plan.row_stride = inner;
    space = {{batch, outer, picks, inner}, {{outer * rows * inner, rows * inner, 0, 1}, {picks, 0, 1, 0}}};
  }
  return merged(space, storage_order(space.extents, plain_strides(space.extents, Format::nd)));
}

bool moves(Tiler tiler) { return tiler == Tiler::copy || tiler == Tiler::gather; }

}  // namespace

PointwisePlan plan_pointwise(const Node& node, const Soc& soc) {
  const std::vector<const TensorDesc*> operands = node.operands();
  const TensorDesc& output = node.outputs[0];
  bool blocked = is_blocked(output.format);
  Int narrowest = output.dtype.bytes;
  Int point_bytes = output.dtype.bytes;
  for (const TensorDesc* operand : operands) {
    blocked = blocked || is_blocked(operand->format);
    if (is_scalar(*operand)) continue;
    narrowest = std::min<Int>(narrowest, operand->dtype.bytes);
    point_bytes += operand->dtype.bytes;
  }

  PointwisePlan plan{.tiler = node.signature->tiler};
  StridedSpace space = moves(plan.tiler) ? moved_space(node, plan)
                       : blocked         ? blocked_space(operands, output)
                                         : plain_space(node, operands, output);
  plan.repacks = space.strides.empty();
  plan.strides = std::move(space.strides);
  Split& split = plan.split = {block_rulers(space.extents, narrowest)};
  split.deal(vector_cores_for(split.points(), soc));

  // Each buffer may take up to a block of padding, and a scalar's takes just that.
  const auto room = [&](Int copies) {
    return (soc.ub / copies - kBlockBytes * (std::ssize(operands) + 1)) / point_bytes;
  };
  plan.copies = split.has_whole_parts() && split.most_points() <= room(1) ? 1 : 2;
  if (room(plan.copies) < split.largest_cell()) {
    refuse("{} inputs do not fit the {} bytes of the unified buffer together", operands.size(), soc.ub);
  }
  split.fit(room(plan.copies));

  plan.buffers.reserve(operands.size() + 1);
  for (const TensorDesc* operand : operands) {
    plan.buffers.push_back(whole_blocks((is_scalar(*operand) ? 1 : split.capacity) * operand->dtype.bytes));
  }
  plan.buffers.push_back(whole_blocks(split.capacity * output.dtype.bytes));
  return plan;
}

RunInfo run_info(const PointwisePlan& plan) {
  Encoder data;
  data.split(plan.split).list(plan.buffers);
  if (moves(plan.tiler)) data.words({plan.offset, plan.row_stride});
  for (const Shape& strides : plan.strides) data.list(strides);
  return {plan.split.parts, tiling_key(plan.tiler, plan.repacks, plan.copies), data.take()};
}

Usage usage(const PointwisePlan& plan, const Soc& soc) {
  Usage result{fmt::format("the output in {} runs; tiles of up to {} elements{}", plan.split.parts, plan.split.capacity,
                           plan.copies == 2 ? ", double-buffered" : ""),
               plan.split.extents(),
               Shape(soc.vector_cores),
               {unified_buffer_use(plan.buffers, plan.copies, soc)}};
  for (Int core = 0; core < plan.split.parts; ++core) result.core_points[core] = plan.split.points_of(core);
  return result;
}

void for_each_tile(const PointwisePlan& plan, Int core, const BoxVisitor& visit) {
  plan.split.for_each_box(core, visit);
}

}  // namespace shardwright::tiling
