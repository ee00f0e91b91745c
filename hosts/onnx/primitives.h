// Which of the Operators computes each of a program's local primitives.
#pragma once

#include <vector>

#include "hosts/onnx/operators.h"

namespace shardwright::onnx {

// `x` are the instruction's operands. A primitive whose result has dynamic extents takes them as its last.
inline Value translate_primitive(Operators& operators, const primitive::Iota& iota, const std::vector<Value>& x,
                                 const TensorType& result) {
  return x.empty() ? operators.iota(iota.start, elements(result.shape)) : operators.iota(iota.start, x[0]);
}

inline Value translate_primitive(Operators& operators, const primitive::Extent& extent, const std::vector<Value>& x,
                                 const TensorType&) {
  return operators.extent(x[0], extent.dim);
}

inline Value translate_primitive(Operators& operators, const primitive::Slice& slice, const std::vector<Value>& x,
                                 const TensorType& result) {
  return operators.slice(x[0], slice, result.shape);
}

inline Value translate_primitive(Operators& operators, const primitive::Concat& concat, const std::vector<Value>& x,
                                 const TensorType&) {
  return operators.concat(x, concat.axis);
}

inline Value translate_primitive(Operators& operators, const primitive::Reshape&, const std::vector<Value>& x,
                                 const TensorType& result) {
  return x.size() == 1 ? operators.reshape(x[0], result.shape) : operators.reshape(x[0], result.shape, x[1]);
}

inline Value translate_primitive(Operators& operators, const primitive::Transpose& transpose,
                                 const std::vector<Value>& x, const TensorType&) {
  return operators.transpose(x[0], transpose.permutation);
}

inline Value translate_primitive(Operators& operators, const primitive::Broadcast&, const std::vector<Value>& x,
                                 const TensorType& result) {
  return x.size() == 1 ? operators.broadcast(x[0], result.shape) : operators.broadcast(x[0], result.shape, x[1]);
}

inline Value translate_primitive(Operators& operators, const primitive::Cast&, const std::vector<Value>& x,
                                 const TensorType& result) {
  return operators.cast(x[0], result.dtype);
}

inline Value translate_primitive(Operators& operators, const primitive::Elementwise& elementwise,
                                 const std::vector<Value>& x, const TensorType&) {
  return operators.apply(elementwise.function, x);
}

inline Value translate_primitive(Operators& operators, const primitive::Reduce& reduce, const std::vector<Value>& x,
                                 const TensorType&) {
  return operators.reduce(x[0], reduce.reduction, reduce.axes);
}

inline Value translate_primitive(Operators& operators, const primitive::Gather& gather, const std::vector<Value>& x,
                                 const TensorType&) {
  return gather.along ? operators.take_along(x[0], x[1], gather.axis) : operators.take(x[0], x[1], gather.axis);
}

}  // namespace shardwright::onnx
