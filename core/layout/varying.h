// What can be done with a tensor of which some extents change from run to run.
//
// A layout is written for the typical shape. A split of a Varying's length stands for the same axes at any length, even
// or not: rank by rank, each gets ceil(length / size) until nothing is left.
#pragma once

#include "core/layout/layout.h"

namespace shardwright {

// Null if the dimension's extent is fixed.
const Varying* varying_on(const TensorType& type, int dim);

// Whether the split is on a length, and not on a fixed digit.
bool cuts_length(const TensorType& type, const Split& split);
bool cuts_lengths(const TensorType& type, const Splits& splits);
// Those that cut the dimension's length, in order.
Axes length_axes(const TensorType& type, const Splits& splits, int dim);
// The dimension's other splits.
Splits fixed_splits(const TensorType& type, const Splits& splits, int dim);

// Whether the splits mean something at every length: each cuts a fixed digit, or a length into one piece a rank.
bool admits(const TensorType& type, const Splits& splits);

// The largest shard at the longest lengths.
Shape longest_shard(const TensorType& type, const Layout& layout);

}  // namespace shardwright
