// Indexing such as x[:, 0] or x[..., None] exports as a StridedSlice with masks. That is a plain slice, from which some
// dimensions are then dropped and into which others are inserted.
#pragma once

#include "core/tensor/tensor_type.h"

namespace shardwright::mindir {

// Bit i of a mask is about entry i of the lists.
struct MaskedSlice {
  Shape begin, end, strides;
  std::uint64_t begin_mask = 0, end_mask = 0, ellipsis_mask = 0, new_axis_mask = 0, shrink_axis_mask = 0;
};

struct PlainSlice {
  Shape begin, end, strides;  // For every dimension of the input.
  Shape dropped;              // Dimensions of the input.
  Shape inserted;             // Dimensions of the result, in ascending order.
};

PlainSlice without_masks(const MaskedSlice& slice, const Shape& input);

}  // namespace shardwright::mindir
