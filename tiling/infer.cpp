#include "tiling/infer.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <span>

#include "tiling/failure.h"

namespace shardwright::tiling {
namespace {

using Operands = std::span<const TensorDesc* const>;

constexpr Int kMaxOutputs = 4096;

std::size_t axis_of(Int axis, const Shape& shape) {
  const Int rank = std::ssize(shape);
  if (axis < -rank || axis >= rank) refuse("the axis {} is outside the shape {}", axis, to_text(shape));
  return axis < 0 ? axis + rank : axis;
}

std::int32_t common_dtype(Operands operands) {
  const TensorDesc& first = *operands[0];
  for (const TensorDesc* other : operands) {
    if (other->dtype != first.dtype) {
      refuse("{} is {} but {} is {}", first.name, first.dtype.name, other->name, other->dtype.name);
    }
  }
  return first.dtype.number;
}

std::int32_t cast_target(const Call& call) {
  for (const char* name : {"dst_type", "dtype", "to"}) {
    const sw_value* value = call.attribute(name);
    if (value != nullptr && value->kind == SW_VALUE_TEXT) return dtype_named(value->text).number;
    if (value != nullptr && value->kind == SW_VALUE_INTS && value->count == 1) {
      return dtype_numbered(value->ints[0]).number;
    }
  }
  refuse("the attribute dst_type must name the dtype to cast to");
}

std::int32_t output_dtype(const Node& node, Operands operands, const Call& call) {
  if (node.signature->tiler == Tiler::matmul) {
    const std::int32_t dtype = common_dtype(operands.first(2));
    return dtype == SW_INT8 ? SW_INT32 : dtype;
  }
  switch (node.signature->dtype) {
    case DTypeRule::same: return common_dtype(operands);
    case DTypeRule::first: return operands[0]->dtype.number;
    case DTypeRule::cast: return cast_target(call);
    case DTypeRule::boolean: common_dtype(operands); return SW_BOOL;
    case DTypeRule::select:
      if (operands[0]->dtype.number != SW_BOOL) refuse("the condition must be bool, not {}", operands[0]->dtype.name);
      return common_dtype(operands.subspan(1));
  }
  throw std::logic_error("unknown dtype rule");
}

Shape same_shape(Operands operands) {
  const TensorDesc& first = *operands[0];
  for (const TensorDesc* other : operands) {
    if (other->origin_shape != first.origin_shape) {
      refuse("{} is {} but {} is {}, and this operator does not broadcast", first.name, to_text(first.origin_shape),
             other->name, to_text(other->origin_shape));
    }
  }
  return first.origin_shape;
}

Shape broadcast_shape(Operands operands) {
  Shape shape = broadcast(operands[0]->origin_shape, operands[1]->origin_shape);
  for (const TensorDesc* other : operands.subspan(2)) shape = broadcast(shape, other->origin_shape);
  return shape;
}

// A -1 keeps the input's extent.
Shape broadcast_to_shape(const Node& node) {
  const Shape& from = node.inputs[0].origin_shape;
  Shape to = constant_integers(node.inputs[1]);
  for (Int back = 1; back <= std::min(std::ssize(from), std::ssize(to)); ++back) {
    if (to.end()[-back] == -1) to.end()[-back] = from.end()[-back];
  }
  if (broadcast(from, to) != to) refuse("the shape {} does not broadcast to {}", to_text(from), to_text(to));
  return to;
}

Shape fill_shape(const Node& node) {
  const Shape& value = node.inputs[1].origin_shape;
  if (elements(value) != 1) refuse("the value must be a scalar, not {}", to_text(value));
  return constant_integers(node.inputs[0]);
}

Shape reduced_shape(const Node& node) {
  const Shape& input = node.inputs[0].origin_shape;
  if (node.is_copy) return input;
  const std::uint64_t reduced = reduced_axes(node);
  const bool keep_dims = node.flag("keep_dims");
  Shape shape;
  shape.reserve(input.size());
  for (std::size_t axis = 0; axis < input.size(); ++axis) {
    const bool is_reduced = (reduced >> axis & 1) != 0;
    if (!is_reduced || keep_dims) shape.push_back(is_reduced ? 1 : input[axis]);
  }
  return shape;
}

Shape arg_reduced_shape(const Node& node) {
  const Shape& input = node.inputs[0].origin_shape;
  const Int length = input[axis_of(node.integer("dimension", 0), input)];
  if (length == 0) refuse("the reduced axis of {} is empty, so there is no index to give", to_text(input));
  if (length > std::numeric_limits<std::int32_t>::max()) refuse("an axis of {} overflows the int32 index", length);
  return reduced_shape(node);
}

Shape product_shape(const Node& node, Operands operands) {
  Product product = product_of(node);
  if (operands.size() > 2) {
    const Shape& bias = operands[2]->origin_shape;
    if (elements(bias) != product.n || (!bias.empty() && bias.back() != product.n)) {
      refuse("the bias is {} but the product has {} columns", to_text(bias), product.n);
    }
  }
  product.batch.insert(product.batch.end(), {product.m, product.n});
  return std::move(product.batch);
}

Shape concat_shape(const Node& node, Operands operands) {
  Shape shape = operands[0]->origin_shape;
  const std::size_t axis = axis_of(node.integer("axis", 0), shape);
  for (const TensorDesc* other : operands.subspan(1)) {
    Shape alike = other->origin_shape;
    if (alike.size() == shape.size()) alike[axis] = shape[axis];
    if (alike != shape) refuse("{} is {}, which does not join the others", other->name, to_text(other->origin_shape));
    shape[axis] = checked_sum(shape[axis], other->origin_shape[axis]);
  }
  return shape;
}

std::vector<OutputType> split_outputs(const Node& node, std::int32_t dtype) {
  Shape shape = node.inputs[0].origin_shape;
  Int& extent = shape[axis_of(node.integer("axis", 0), shape)];
  const Int count = node.integer("output_num", 1);
  if (count < 1 || count > kMaxOutputs) refuse("output_num is {}, outside 1 to {}", count, kMaxOutputs);
  if (extent % count != 0) refuse("an extent of {} does not split into {} equal outputs", extent, count);
  extent /= count;
  return std::vector<OutputType>(count, {dtype, shape});
}

Shape gather_shape(const Node& node) {
  const Shape& table = node.inputs[0].origin_shape;
  const Shape& indices = node.inputs[1].origin_shape;
  const Shape& axes = constant_integers(node.inputs[2]);
  if (axes.size() != 1) refuse("the input axis must hold one integer, not {}", axes.size());
  const Int axis = axis_of(axes[0], table);
  const Int batch_dims = node.integer("batch_dims", 0);
  if (batch_dims < 0 || batch_dims > std::min(axis, std::ssize(indices))) {
    refuse("batch_dims is {}, with the axis {} and indices of {}", batch_dims, axis, to_text(indices));
  }
  Shape shape(table.begin(), table.begin() + axis);
  shape.insert(shape.end(), indices.begin() + batch_dims, indices.end());
  shape.insert(shape.end(), table.begin() + axis + 1, table.end());
  return shape;
}

Shape pad_shape(const Node& node, const Call& call) {
  Shape shape = node.inputs[0].origin_shape;
  const sw_value* paddings = call.attribute("paddings");
  if (paddings == nullptr || paddings->kind != SW_VALUE_INTS || paddings->count != 2 * shape.size()) {
    refuse("the attribute paddings must be a flat list with two integers for each axis of {}", to_text(shape));
  }
  for (Int side = 0; side < paddings->count; ++side) {
    shape[side / 2] = checked_sum(shape[side / 2], paddings->ints[side]);
  }
  return shape;
}

// Strides and dilations end with those of H and W; pads are top, bottom, left, right.
Shape conv2d_shape(const Node& node) {
  const Shape& image = node.inputs[0].origin_shape;
  const Shape& filter = node.inputs[1].origin_shape;
  if (image.size() != 4 || filter.size() != 4 || image[1] != checked_product(filter[1], node.integer("groups", 1))) {
    refuse("the filter {} does not fit the NCHW image {}", to_text(filter), to_text(image));
  }
  const Shape pads = node.integers("pads", {0, 0, 0, 0});
  if (pads.size() != 4) refuse("the attribute pad_list must have four integers, not {}", to_text(pads));
  const auto along = [&](const char* name, Int axis) {
    const Shape values = node.integers(name, {1});
    if (values.empty() || std::ranges::min(values) < 1) refuse("the {} {} must be positive", name, to_text(values));
    return values.size() == 1 ? values[0] : values.end()[axis - 2];
  };
  Shape shape{image[0], filter[0]};
  for (const Int axis : {0, 1}) {
    const Int padded = checked_sum(image[2 + axis], checked_sum(pads[2 * axis], pads[2 * axis + 1]));
    const Int reach = checked_product(std::max<Int>(filter[2 + axis] - 1, 0), along("dilations", axis));
    if (reach >= padded) refuse("the filter {} is larger than the image {}", to_text(filter), to_text(image));
    shape.push_back((padded - reach - 1) / along("strides", axis) + 1);
  }
  return shape;
}

Int elements_between(const Shape& shape, std::size_t begin, std::size_t end) {
  return elements(Shape(shape.begin() + begin, shape.begin() + end));
}

View transposed_view(const Node& node, const Shape& strides) {
  const Shape& input = node.inputs[0].origin_shape;
  const Shape& order = constant_integers(node.inputs[1]);
  View view;
  std::uint64_t seen = 0;
  for (const Int each : order) {
    const std::size_t axis = axis_of(each, input);
    seen |= std::uint64_t{1} << axis;
    view.shape.push_back(input[axis]);
    view.strides.push_back(strides[axis]);
  }
  if (order.size() != input.size() || std::popcount(seen) != std::ssize(input))
    refuse("{} is no order of the axes of {}", to_text(order), to_text(input));
  return view;
}

View sliced_view(const Node& node, const Shape& strides) {
  View view{node.inputs[0].origin_shape, strides};
  const Shape &begin = constant_integers(node.inputs[1]), &size = constant_integers(node.inputs[2]);
  if (begin.size() != strides.size() || size.size() != strides.size())
    refuse("the offsets and the size must have an entry for each axis of {}", to_text(view.shape));
  for (std::size_t axis = 0; axis < begin.size(); ++axis) {
    Int& extent = view.shape[axis];
    if (begin[axis] < 0 || begin[axis] > extent || size[axis] < -1 || size[axis] > extent - begin[axis])
      refuse("{} elements from {} are outside an extent of {}", size[axis], begin[axis], extent);
    extent = size[axis] == -1 ? extent - begin[axis] : size[axis];
    view.offset += begin[axis] * strides[axis];
  }
  return view;
}

// As Python slices, with bounds that count from the end and are clamped.
View strided_view(const Node& node, const Shape& strides) {
  for (const AttributeSpec& mask : node.signature->attributes) {
    if (node.integer(mask.name, 0) != 0) pass_on("a StridedSlice with a {} has no tiler", mask.name);
  }
  View view{node.inputs[0].origin_shape, strides};
  const Shape &begin = constant_integers(node.inputs[1]), &end = constant_integers(node.inputs[2]),
              &steps = constant_integers(node.inputs[3]);
  if (begin.size() > strides.size() || end.size() != begin.size() || steps.size() != begin.size())
    refuse("begin, end and strides must be equally long, and no longer than {}", to_text(view.shape));
  for (std::size_t axis = 0; axis < begin.size(); ++axis) {
    if (steps[axis] == 0) refuse("a stride cannot be 0");
    const Int extent = view.shape[axis], step = std::clamp(steps[axis], -extent - 1, extent + 1), back = step < 0;
    const auto clamped = [&](Int bound) {
      return std::clamp(bound < 0 ? bound + extent : bound, -back, extent - back);
    };
    const Int first = clamped(begin[axis]), span = (clamped(end[axis]) - first) * (step < 0 ? -1 : 1);
    view.shape[axis] = ceil_div(std::max<Int>(span, 0), std::abs(step));
    view.offset += first * strides[axis];
    view.strides[axis] *= step;
  }
  return view;
}

// The axes [begin, end) of a softmax or a normalisation.
std::pair<std::size_t, std::size_t> row_axes(const Node& node) {
  const Shape& input = node.inputs[0].origin_shape;
  if (node.signature->shape == ShapeRule::layer_norm)
    return {axis_of(node.integer("begin_norm_axis", 1), input), input.size()};
  const Shape axes = node.integers("axes", {-1});
  if (axes.size() != 1) pass_on("a softmax over the axes {} has no tiler; it takes one", to_text(axes));
  return {axis_of(axes[0], input), axis_of(axes[0], input) + 1};
}

std::vector<OutputType> normalised_outputs(const Node& node, std::int32_t dtype) {
  const Shape& input = node.inputs[0].origin_shape;
  const Int terms = row_space(node)[1];
  if (node.signature->shape == ShapeRule::softmax) return {{dtype, input}};
  for (const TensorDesc& parameter : std::span(node.inputs).subspan(1, 2)) {
    if (elements(parameter.origin_shape) != terms)
      pass_on("{} is {}, and only one with a value for each of a row's {} terms has a tiler", parameter.name,
              to_text(parameter.origin_shape), terms);
  }
  Shape statistics = input;
  std::fill(statistics.begin() + row_axes(node).first, statistics.end(), 1);
  const std::int32_t wide = dtype == SW_FLOAT64 ? SW_FLOAT64 : SW_FLOAT32;
  return {{dtype, input}, {wide, statistics}, {wide, statistics}};
}

Shape biased_shape(const Node& node) {
  const Shape &input = node.inputs[0].origin_shape, &bias = node.inputs[1].origin_shape;
  const Shape aligned = aligned_shape(node, node.inputs[1]);
  if (bias.size() != 1 || input.size() < 2 || input.end()[-std::ssize(aligned)] != bias[0])
    refuse("the bias {} does not fit the channels of {}", to_text(bias), to_text(input));
  return input;
}

}  // namespace

View view_of(const Node& node) {
  const Shape strides = plain_strides(node.inputs[0].origin_shape, Format::nd);
  if (node.signature->shape == ShapeRule::transpose) return transposed_view(node, strides);
  return node.signature->shape == ShapeRule::slice ? sliced_view(node, strides) : strided_view(node, strides);
}

Lookup lookup_of(const Node& node) {
  const Shape &table = node.inputs[0].origin_shape, &indices = node.inputs[1].origin_shape;
  const std::size_t axis = axis_of(constant_integers(node.inputs[2])[0], table), batch = node.integer("batch_dims", 0);
  if (!std::equal(table.begin(), table.begin() + batch, indices.begin()))
    refuse("the indices {} and the input {} differ in their batch_dims", to_text(indices), to_text(table));
  return {elements_between(table, 0, batch), elements_between(table, batch, axis), table[axis],
          elements_between(indices, batch, indices.size()), elements_between(table, axis + 1, table.size())};
}

Shape row_space(const Node& node) {
  const Shape& input = node.inputs[0].origin_shape;
  const auto [begin, end] = row_axes(node);
  if (elements_between(input, begin, end) == 0) refuse("the rows of {} are empty", to_text(input));
  return {elements_between(input, 0, begin), elements_between(input, begin, end),
          elements_between(input, end, input.size())};
}

Shape aligned_shape(const Node& node, const TensorDesc& operand) {
  Shape shape = operand.origin_shape;
  const std::size_t rank = node.inputs[0].origin_shape.size();
  if (node.signature->shape != ShapeRule::bias_add || operand.slot == 0 || rank < 2) return shape;
  const Value* format = node.attribute("data_format");
  if (format == nullptr || *format != Value(std::string("NHWC"))) shape.resize(rank - 1, 1);
  return shape;
}

std::vector<OutputType> infer_outputs(const Node& node, const Call& call) {
  const std::vector<const TensorDesc*> operands = node.operands();
  const std::int32_t dtype = output_dtype(node, operands, call);
  const auto one = [&](Shape shape) {
    std::vector<OutputType> outputs;
    outputs.push_back({dtype, std::move(shape)});
    return outputs;
  };
  switch (node.signature->shape) {
    case ShapeRule::same: return one(same_shape(operands));
    case ShapeRule::broadcast: return one(broadcast_shape(operands));
    case ShapeRule::broadcast_to: return one(broadcast_to_shape(node));
    case ShapeRule::fill: return one(fill_shape(node));
    case ShapeRule::reduce: return one(reduced_shape(node));
    case ShapeRule::arg_reduce: {
      const Shape shape = arg_reduced_shape(node);
      return {{SW_INT32, shape}, {dtype, shape}};
    }
    case ShapeRule::matmul:
    case ShapeRule::batch_matmul: return one(product_shape(node, operands));
    case ShapeRule::concat: return one(concat_shape(node, operands));
    case ShapeRule::split: return split_outputs(node, dtype);
    case ShapeRule::gather: return one(gather_shape(node));
    case ShapeRule::pad: return one(pad_shape(node, call));
    case ShapeRule::conv2d: return one(conv2d_shape(node));
    case ShapeRule::bias_add: return one(biased_shape(node));
    case ShapeRule::transpose:
    case ShapeRule::slice:
    case ShapeRule::strided_slice: return one(view_of(node).shape);
    case ShapeRule::softmax:
    case ShapeRule::layer_norm: return normalised_outputs(node, dtype);
  }
  throw std::logic_error("unknown shape rule");
}

Shape listed_axes(const Node& node) {
  if (node.signature->shape == ShapeRule::arg_reduce) return {node.integer("dimension", 0)};
  return node.signature->inputs.size() > 1 ? constant_integers(node.inputs[1]) : node.integers("axes", {});
}

std::uint64_t reduced_axes(const Node& node) {
  const Shape& shape = node.inputs[0].origin_shape;
  const Shape axes = listed_axes(node);
  if (axes.empty()) return (std::uint64_t{1} << shape.size()) - 1;
  std::uint64_t reduced = 0;
  for (const Int axis : axes) {
    const std::uint64_t bit = std::uint64_t{1} << axis_of(axis, shape);
    if ((reduced & bit) != 0) refuse("the axes {} name one axis twice", to_text(axes));
    reduced |= bit;
  }
  return reduced;
}

Product product_of(const Node& node) {
  const Shape& a = node.inputs[0].origin_shape;
  const Shape& b = node.inputs[1].origin_shape;
  const bool is_batched = node.signature->shape == ShapeRule::batch_matmul;
  for (const Shape* shape : {&a, &b}) {
    if (shape->size() < 2 || (shape->size() > 2 && !is_batched)) {
      refuse("an operand must have two dimensions{}, not the shape {}", is_batched ? " or more" : "", to_text(*shape));
    }
  }
  Product product{.batch = broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2}),
                  .transpose_a = node.flag(node.signature->attributes[0].name),
                  .transpose_b = node.flag(node.signature->attributes[1].name)};
  product.m = a.end()[product.transpose_a ? -1 : -2];
  product.k = a.end()[product.transpose_a ? -2 : -1];
  product.n = b.end()[product.transpose_b ? -2 : -1];
  const Int k_of_b = b.end()[product.transpose_b ? -1 : -2];
  if (k_of_b != product.k) refuse("K is {} in x1 {} but {} in x2 {}", product.k, to_text(a), k_of_b, to_text(b));
  return product;
}

}  // namespace shardwright::tiling
