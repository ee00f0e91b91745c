#include "hosts/onnx/operators.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "core/support/refusal.h"

namespace shardwright::onnx {
namespace {

using enum DType;
using enum Function;

constexpr std::int64_t kLeastInt64 = std::numeric_limits<std::int64_t>::min();

std::string_view onnx_op(Function function) {
  switch (function) {
    case Function::add: return "Add";
    case Function::subtract: return "Sub";
    case Function::multiply: return "Mul";
    case Function::divide: return "Div";
    case Function::mod: return "Mod";
    case Function::power: return "Pow";
    case Function::minimum: return "Min";
    case Function::maximum: return "Max";
    case Function::negate: return "Neg";
    case Function::abs: return "Abs";
    case Function::exp: return "Exp";
    case Function::log: return "Log";
    case Function::sqrt: return "Sqrt";
    case Function::floor: return "Floor";
    case Function::ceil: return "Ceil";
    case Function::equal: return "Equal";
    case Function::less: return "Less";
    case Function::logical_and: return "And";
    case Function::logical_or: return "Or";
    case Function::logical_not: return "Not";
    case Function::select: return "Where";
  }
  return {};
}

std::string_view onnx_op(Reduction reduction) {
  switch (reduction) {
    case Reduction::sum: return "ReduceSum";
    case Reduction::prod: return "ReduceProd";
    case Reduction::max: return "ReduceMax";
    case Reduction::min: return "ReduceMin";
  }
  return {};
}

bool is_whole(DType dtype) { return is_integer(dtype) || dtype == boolean; }

// The floats of 8 bits and all the packed types, for which there is little but Cast.
bool is_quantized(DType dtype) { return dtype != opaque && bits_of(dtype) <= 8 && !is_whole(dtype); }

// The nearest dtype that has every arithmetic kernel. ONNX Runtime widens float16 by itself.
DType widened(DType dtype) {
  if (dtype == bfloat16 || is_quantized(dtype)) return float32;
  if (!is_whole(dtype)) return dtype;
  return bits_of(dtype) < 32 || dtype == int32 ? int32 : int64;
}

Literal list(const Shape& values) { return Literal::integers({values.begin(), values.end()}); }

Literal progression(std::int64_t start, std::int64_t step, std::int64_t count) {
  std::vector<std::int64_t> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = start + i * step;
  return Literal::integers(std::move(values));
}

Shape padded(Shape shape, std::size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

Shape common_shape(const std::vector<Value>& operands) {
  Shape common;
  for (const Value& operand : operands) {
    common = padded(common, std::max(common.size(), operand.type.shape.size()));
    const Shape shape = padded(operand.type.shape, common.size());
    for (std::size_t i = 0; i < shape.size(); ++i) common[i] = shape[i] == 1 ? common[i] : shape[i];
  }
  return common;
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::int64_t{1}, std::multiplies());
  return strides;
}

}  // namespace

void Operators::require_opset(int least, std::string_view op) const {
  if (opset_ >= least) return;
  refuse("the plan needs {}, which opset {} lacks in its present form; convert the model to opset {} or later", op,
         opset_, least);
}

Value Operators::scalar(std::int64_t value, DType dtype) {
  return builder_.constant(converted(Literal::integer(value), dtype));
}

Value Operators::widened_if_quantized(const Value& x) { return is_quantized(x.type.dtype) ? cast(x, float32) : x; }

Value Operators::copy(const Value& x) {
  if (x.type.dtype == opaque || bits_of(x.type.dtype) >= 8) return builder_.node("Identity", {x}, x.type);
  return cast(widened_if_quantized(x), x.type.dtype);
}

Value Operators::cast(const Value& x, DType dtype) {
  if (x.type.dtype == dtype) return x;
  require_opset(6, "Cast");
  Attributes attributes{{"to", Literal::integer(static_cast<std::int64_t>(dtype))}};
  if (dtype == float8e5m2) attributes["saturate"] = Literal::integer(0);  // Or its infinities would not come back.
  return builder_.node("Cast", {x}, {dtype, x.type.shape}, attributes);
}

Value Operators::iota(std::int64_t start, std::int64_t count) {
  if (opset_ < 11) return builder_.constant(progression(start, 1, count));
  return builder_.node("Range", {scalar(start, int64), scalar(start + count, int64), scalar(1, int64)},
                       {int64, {count}});
}

Value Operators::slice(const Value& x, const primitive::Slice& slice, const Shape& shape) {
  if (shape == x.type.shape && std::ranges::count(slice.steps, 1) == shape.size()) return x;
  Value result = widened_if_quantized(x);
  Shape starts, ends, axes, steps;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t start = slice.starts[axis];
    const std::int64_t step = shape[axis] == 1 ? 1 : slice.steps[axis];
    if (step == 1 && shape[axis] == x.type.shape[axis]) continue;
    if (step != 1 && opset_ < 10) {
      result = take(result, builder_.constant(progression(start, step, shape[axis])), axis);
      continue;
    }
    const std::int64_t end = start + (shape[axis] - 1) * step + (step > 0 ? 1 : -1);
    starts.push_back(start);
    ends.push_back(end < 0 ? kLeastInt64 : end);  // -1 would count from the back.
    axes.push_back(axis);
    steps.push_back(step);
  }
  const TensorType type{result.type.dtype, shape};
  if (!axes.empty() && opset_ < 10) {
    result =
        builder_.node("Slice", {result}, type, {{"starts", list(starts)}, {"ends", list(ends)}, {"axes", list(axes)}});
  } else if (!axes.empty()) {
    std::vector<Value> inputs{result, builder_.integers(starts), builder_.integers(ends), builder_.integers(axes)};
    if (std::ranges::count(steps, 1) != steps.size()) inputs.push_back(builder_.integers(steps));
    result = builder_.node("Slice", inputs, type);
  }
  return cast(result, x.type.dtype);
}

Value Operators::concat(const std::vector<Value>& parts, int axis) {
  require_opset(4, "Concat");
  std::vector<Value> inputs;
  Shape shape = parts[0].type.shape;
  shape[axis] = 0;
  for (const Value& part : parts) {
    if (part.type.shape[axis] > 0) inputs.push_back(widened_if_quantized(part));
    shape[axis] += part.type.shape[axis];
  }
  const Value joined =
      builder_.node("Concat", inputs, {inputs[0].type.dtype, shape}, {{"axis", Literal::integer(axis)}});
  return cast(joined, parts[0].type.dtype);
}

Value Operators::reshape(const Value& x, const Shape& shape) {
  if (x.type.shape == shape) return x;
  if (opset_ < 5) return builder_.node("Reshape", {x}, {x.type.dtype, shape}, {{"shape", list(shape)}});
  const Value data = widened_if_quantized(x);
  return cast(builder_.node("Reshape", {data, builder_.integers(shape)}, {data.type.dtype, shape}), x.type.dtype);
}

Value Operators::transpose(const Value& x, const Shape& permutation) {
  if (std::ranges::is_sorted(permutation)) return x;
  const Value data = widened_if_quantized(x);
  TensorType type{data.type.dtype, {}};
  for (const std::int64_t axis : permutation) type.shape.push_back(x.type.shape[axis]);
  return cast(builder_.node("Transpose", {data}, type, {{"perm", list(permutation)}}), x.type.dtype);
}

Value Operators::broadcast(const Value& x, const Shape& shape) {
  if (elements(x.type.shape) == elements(shape)) return reshape(x, shape);
  const Value data = x.type.dtype == bfloat16 ? cast(x, float32) : widened_if_quantized(x);
  const TensorType type{data.type.dtype, shape};
  if (opset_ >= 8) return cast(builder_.node("Expand", {data, builder_.integers(shape)}, type), x.type.dtype);

  require_opset(6, "Tile");
  const Value aligned = reshape(data, padded(x.type.shape, shape.size()));
  Shape repeats = shape;
  for (std::size_t i = 0; i < shape.size(); ++i) repeats[i] /= aligned.type.shape[i];
  return cast(builder_.node("Tile", {aligned, builder_.integers(repeats)}, type), x.type.dtype);
}

Value Operators::extent(const Value& x, int dim) {
  const Value data = widened_if_quantized(x);
  if (opset_ >= 15) {
    const Attributes range{{"start", Literal::integer(dim)}, {"end", Literal::integer(dim + 1)}};
    return builder_.node("Shape", {data}, {int64, {1}}, range);
  }
  return slice(builder_.node("Shape", {data}, {int64, {std::ssize(x.type.shape)}}), {{dim}, {1}}, {1});
}

Value Operators::iota(std::int64_t start, const Value& extents) {
  require_opset(9, "NonZero");
  if (opset_ < 11) {
    const Value ones = broadcast(scalar(1, float32), {kUnknown}, extents);
    const Value places = builder_.node("NonZero", {ones}, {int64, {1, kUnknown}});
    return apply(add, {reshape(places, {kUnknown}, extents), scalar(start, int64)});
  }
  const Value end = apply(add, {reshape(extents, {}), scalar(start, int64)});
  return builder_.node("Range", {scalar(start, int64), end, scalar(1, int64)}, {int64, {kUnknown}});
}

Value Operators::reshape(const Value& x, const Shape& shape, const Value& extents) {
  require_opset(5, "Reshape");
  const Value data = widened_if_quantized(x);
  // An extent may turn out to be 0, which without `allowzero` would stand for the operand's own.
  const bool infers = std::ranges::count(shape, kUnknown) == 1 && elements(shape) > 0;
  const Attributes attributes = infers || opset_ < 14 ? Attributes() : Attributes{{"allowzero", Literal::integer(1)}};
  const Value target = infers ? builder_.integers(shape) : extents;
  const bool may_misread = !infers && opset_ >= 8 && opset_ < 14 && is_number(data.type.dtype);
  const Value is_empty = may_misread ? is_zero(builder_.node("Size", {data}, {int64, {}})) : Value();
  const int first = builder_.node_count();
  const Value result = builder_.node("Reshape", {data, target}, {data.type.dtype, shape}, attributes);
  if (may_misread) {
    builder_.unless(is_empty, first, {result},
                    [&] { return std::vector{broadcast(scalar(0, data.type.dtype), shape, extents)}; });
  }
  return cast(result, x.type.dtype);
}

Value Operators::broadcast(const Value& x, const Shape& shape, const Value& extents) {
  require_opset(8, "Expand");
  const Value data = x.type.dtype == bfloat16 ? cast(x, float32) : widened_if_quantized(x);
  return cast(builder_.node("Expand", {data, extents}, {data.type.dtype, shape}), x.type.dtype);
}

Value Operators::take(const Value& x, const Value& indices, int axis) {
  const Value data = widened_if_quantized(x);
  TensorType type = data.type;
  type.shape.insert(type.shape.erase(type.shape.begin() + axis), indices.type.shape.begin(), indices.type.shape.end());
  return cast(builder_.node("Gather", {data, indices}, type, {{"axis", Literal::integer(axis)}}), x.type.dtype);
}

// For each position in `shape`, the sum of its coordinates times `strides`; not broadcast where a stride is 0.
Value Operators::offsets(const Shape& shape, const Shape& strides) {
  Value sum = scalar(0, int64);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1 || strides[axis] == 0) continue;
    Literal term = progression(0, strides[axis], shape[axis]);
    term.type.shape.resize(shape.size() - axis, 1);
    sum = apply(add, {sum, builder_.constant(term)});
  }
  return sum;
}

Value Operators::take_along(const Value& x, const Value& indices, int axis) {
  // NumPy broadcasts the other dimensions, and GatherElements does not.
  Shape shape = common_shape({x, indices});
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (i == axis || indices.type.shape[i] != 1) shape[i] = indices.type.shape[i];
  }
  Shape data_shape = x.type.shape;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (i != axis && data_shape[i] == 1) data_shape[i] = shape[i];
  }
  const Value data = broadcast(widened_if_quantized(x), data_shape);
  const Value positions = broadcast(indices, shape);
  if (opset_ >= 11) {
    const Attributes attributes{{"axis", Literal::integer(axis)}};
    return cast(builder_.node("GatherElements", {data, positions}, {data.type.dtype, shape}, attributes), x.type.dtype);
  }
  Shape strides = strides_of(data_shape);
  const Value wrapped = apply(mod, {positions, scalar(data_shape[axis], int64)});
  const Value along = apply(multiply, {wrapped, scalar(std::exchange(strides[axis], 0), int64)});
  const Value flat = apply(add, {along, offsets(shape, strides)});
  return cast(take(reshape(data, {elements(data_shape)}), flat, 0), x.type.dtype);
}

DType Operators::working_dtype(Function function, DType dtype) const {
  if (!is_whole(dtype)) return widened(dtype);
  const DType keeping_order = dtype == uint64 ? uint64 : widened(dtype);
  switch (function) {
    case logical_and:
    case logical_or:
    case logical_not: return boolean;
    case Function::exp:
    case Function::log:
    case Function::sqrt: return float64;
    case power: return opset_ < 12 ? float64 : widened(dtype);
    case less: return opset_ < 9 ? float64 : keeping_order;  // Which is exact up to 2^53.
    case equal: return dtype == boolean || opset_ >= 11 ? dtype : widened(dtype);
    case negate:
    case Function::select: return widened(dtype);
    default: return keeping_order;
  }
}

Value Operators::apply_directly(Function function, const std::vector<Value>& operands, const Attributes& attributes) {
  const std::string_view op = onnx_op(function);
  if (operands.size() > 1) require_opset(7, op);
  const DType dtype = operands.back().type.dtype;
  const DType working = working_dtype(function, dtype);
  std::vector<Value> inputs = operands;
  for (std::size_t i = function == Function::select ? 1 : 0; i < inputs.size(); ++i)
    inputs[i] = cast(inputs[i], working);
  const Shape shape = common_shape(operands);
  if (function == equal || function == less) return builder_.node(op, inputs, {boolean, shape});
  return cast(builder_.node(op, inputs, {working, shape}, attributes), dtype);
}

// Select by Gather, since multiplying by a mask would turn an infinity that is not chosen into NaN.
Value Operators::select_by_gather(const Value& condition, const Value& chosen, const Value& otherwise) {
  const Shape shape = common_shape({condition, chosen, otherwise});
  const std::int64_t count = elements(shape);
  const Value both =
      concat({reshape(broadcast(otherwise, shape), {count}), reshape(broadcast(chosen, shape), {count})}, 0);
  const Value half = apply(multiply, {cast(condition, int64), scalar(count, int64)});
  return take(both, broadcast(apply(add, {half, offsets(shape, strides_of(shape))}), shape), 0);
}

Value Operators::equal_by_order(const Value& a, const Value& b) {
  const auto is_number = [&](const Value& x) {
    const Value below = apply(less, {x, scalar(1, x.type.dtype)});
    return apply(logical_or, {below, apply(less, {scalar(0, x.type.dtype), x})});
  };
  const Value differ = apply(logical_or, {apply(less, {a, b}), apply(less, {b, a})});
  return apply(logical_and, {apply(logical_not, {differ}), apply(logical_and, {is_number(a), is_number(b)})});
}

// From a remainder of either sign.
Value Operators::mod_by_remainder(const Value& a, const Value& b) {
  const DType dtype = a.type.dtype;
  const auto by_division = [&] {
    const Value quotient = apply(Function::floor, {apply(divide, {a, b})});
    return apply(subtract, {a, apply(multiply, {quotient, b})});
  };
  const Value remainder = opset_ < 10 ? by_division() : apply_directly(mod, {a, b}, {{"fmod", Literal::integer(1)}});
  const Value zero = scalar(0, dtype);
  const auto straddle = [&](const Value& low, const Value& high) {
    return apply(logical_and, {apply(less, {low, zero}), apply(less, {zero, high})});
  };
  const Value wrong_sign = apply(logical_or, {straddle(remainder, b), straddle(b, remainder)});
  return apply(Function::select, {wrong_sign, apply(add, {remainder, b}), remainder});
}

Value Operators::apply(Function function, const std::vector<Value>& operands) {
  const Value& a = operands.front();
  const Value& b = operands.back();
  const DType dtype = b.type.dtype;
  if (dtype == boolean && (function == add || function == maximum)) return apply_directly(logical_or, operands);
  if (dtype == boolean && (function == multiply || function == minimum)) return apply_directly(logical_and, operands);
  if (is_whole(dtype) && (function == Function::floor || function == Function::ceil)) return a;
  if (function == Function::select && opset_ < 9) return select_by_gather(a, operands[1], b);
  if (function == equal && is_float(dtype) && opset_ < 11) return equal_by_order(a, b);
  if (function == mod && (is_float(dtype) || opset_ < 10)) return mod_by_remainder(a, b);
  // On int64, ONNX Runtime 1.24's Min and Max compare the low 32 bits as if they had a sign.
  if ((function == minimum || function == maximum) &&
      (opset_ < (is_whole(dtype) ? 12 : 8) || widened(dtype) == int64)) {
    const Value second_wins = function == minimum ? apply(less, {b, a}) : apply(less, {a, b});
    return apply(Function::select, {second_wins, b, a});
  }
  return apply_directly(function, operands);
}

Value Operators::reduce(const Value& x, Reduction reduction, const Shape& axes) {
  const DType dtype = x.type.dtype;
  Shape shape = x.type.shape;
  for (const std::int64_t axis : axes) shape[axis] = 1;
  if (shape == x.type.shape) return x;
  if (elements(x.type.shape) == 0) return broadcast(builder_.constant(identity_of(reduction, dtype)), shape);

  reduction = reduction_for(reduction, dtype);
  const bool orders = reduction == Reduction::max || reduction == Reduction::min;
  const DType working = orders && dtype == uint32 ? float64 : widened(dtype);
  // With its top bit flipped, a uint64 keeps its order as an int64.
  const bool flips = orders && dtype == uint64;
  const auto flipped = [&](const Value& value) {
    return flips ? apply(add, {value, scalar(kLeastInt64, uint64)}) : value;
  };

  std::vector<Value> inputs{cast(flipped(x), working)};
  Attributes attributes;
  if (opset_ < (reduction == Reduction::sum ? 13 : 18)) {
    attributes["axes"] = list(axes);
  } else {
    inputs.push_back(builder_.integers(axes));
  }
  const std::string_view op = onnx_op(reduction);
  return flipped(cast(builder_.node(op, inputs, {working, shape}, attributes), dtype));
}

}  // namespace shardwright::onnx
