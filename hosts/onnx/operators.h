// The engine's primitives as standard ONNX operators.
//
// Two things stand between a primitive and its operator: an old opset may lack the operator or some of its dtypes, and
// ONNX Runtime lacks kernels for some that the standard has. Both are met by computing in a wider dtype, or from
// simpler operators.
#pragma once

#include <vector>

#include "core/program/primitives.h"
#include "hosts/onnx/graph_builder.h"

namespace shardwright::onnx {

// Each function returns the output of the last node that it adds, or a value that was there already.
class Operators {
 public:
  Operators(GraphBuilder& builder, int opset) : builder_(builder), opset_(opset) {}

  Value copy(const Value& x);
  Value iota(std::int64_t start, std::int64_t count);
  Value slice(const Value& x, const primitive::Slice& slice, const Shape& shape);
  Value concat(const std::vector<Value>& parts, int axis);
  Value reshape(const Value& x, const Shape& shape);
  Value transpose(const Value& x, const Shape& permutation);
  Value broadcast(const Value& x, const Shape& shape);
  Value cast(const Value& x, DType dtype);
  Value apply(Function function, const std::vector<Value>& operands);
  Value reduce(const Value& x, Reduction reduction, const Shape& axes);
  Value take(const Value& x, const Value& indices, int axis);
  Value take_along(const Value& x, const Value& indices, int axis);

  // For extents that are known only at run time. `extents` is the result's shape, as an int64 vector.
  Value extent(const Value& x, int dim);
  Value iota(std::int64_t start, const Value& extents);
  Value reshape(const Value& x, const Shape& shape, const Value& extents);
  Value broadcast(const Value& x, const Shape& shape, const Value& extents);
  Value is_zero(const Value& count) { return apply(Function::equal, {count, scalar(0, DType::int64)}); }

 private:
  void require_opset(int least, std::string_view op) const;
  Value scalar(std::int64_t value, DType dtype);
  Value widened_if_quantized(const Value& x);
  Value offsets(const Shape& shape, const Shape& strides);
  DType working_dtype(Function function, DType dtype) const;
  Value apply_directly(Function function, const std::vector<Value>& operands, const Attributes& attributes = {});
  Value select_by_gather(const Value& condition, const Value& chosen, const Value& otherwise);
  Value equal_by_order(const Value& a, const Value& b);
  Value mod_by_remainder(const Value& a, const Value& b);

  GraphBuilder& builder_;
  int opset_;
};

}  // namespace shardwright::onnx
