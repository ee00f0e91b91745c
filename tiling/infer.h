// What a node computes, as far as shapes and dtypes go.
#pragma once

#include <cstdint>
#include <vector>

#include "tiling/call.h"
#include "tiling/node.h"

namespace shardwright::tiling {

struct OutputType {
  std::int32_t dtype;
  Shape shape;
};

// From a node that has its inputs and attributes. The call gives those attributes that no kernel is told.
std::vector<OutputType> infer_outputs(const Node& node, const Call& call);

// A reduction's axes as the node gives them, and then as one bit for each axis of its input.
Shape listed_axes(const Node& node);
std::uint64_t reduced_axes(const Node& node);

// Which elements of its input a transpose or a slice takes: for each axis of the output a stride, in elements.
struct View {
  Shape shape, strides;
  Int offset = 0;
};

View view_of(const Node& node);

// A gather's input as [batch, outer, rows, inner], and its indices as [batch, picks].
struct Lookup {
  Int batch = 1, outer = 1, rows = 0, picks = 1, inner = 1;
};

Lookup lookup_of(const Node& node);

// The input of a softmax or a normalisation as [outer, terms, inner].
Shape row_space(const Node& node);

// The shape in which an operand broadcasts: a bias stands along the channels.
Shape aligned_shape(const Node& node, const TensorDesc& operand);

struct Product {
  Shape batch;
  Int m = 0, n = 0, k = 0;
  bool transpose_a = false, transpose_b = false;
};

Product product_of(const Node& node);

}  // namespace shardwright::tiling
