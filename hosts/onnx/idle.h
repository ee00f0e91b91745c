// A call that a rank sits out when its piece of a dynamic length is empty. Many kernels refuse empty operands, or
// crash.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "hosts/onnx/operators.h"

namespace shardwright::onnx {

// A primitive::Invoke that has idle fills. An absent operand or result has no name.
struct IdleCall {
  std::string_view op;  // Empty unless it is a standard operator.
  std::vector<Value> operands;
  std::vector<Value> results;
  std::span<const Literal> fills;
};

// `add_call` adds the model's node. It goes into an If, unless its kernel is known to give an empty result by itself.
void add_unless_idle(GraphBuilder& builder, Operators& operators, const IdleCall& call,
                     absl::FunctionRef<void()> add_call);

}  // namespace shardwright::onnx
