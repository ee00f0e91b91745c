#include "hosts/onnx/idle.h"

#include <algorithm>
#include <array>

namespace shardwright::onnx {
namespace {

bool takes_empty_operands(const IdleCall& call) {
  constexpr auto kTolerant = std::to_array<std::string_view>(
      {"Abs",      "Add",       "And",  "Cast", "Div",       "Equal",     "Erf",  "Exp", "Greater",
       "Identity", "LeakyRelu", "Less", "Mul",  "Neg",       "Not",       "Or",   "Pow", "Relu",
       "Sigmoid",  "Sqrt",      "Sub",  "Tanh", "Transpose", "Unsqueeze", "Where"});
  // A product leaves its result unset if nothing is summed, and does not broadcast a stack of matrices against none.
  if (call.op == "MatMul") return is_known(call.operands[1].type.shape) && call.operands[1].type.shape.size() <= 2;
  return std::ranges::count(kTolerant, call.op) > 0;
}

// ONNX Runtime infers shapes even in a branch that is not taken. It expands these operators into Reshapes with a -1,
// whose inference fails on an operand that is declared empty.
bool fails_inference_when_empty(const IdleCall& call) {
  constexpr auto kExpanded = std::to_array<std::string_view>(
      {"GroupNormalization", "MeanVarianceNormalization", "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"});
  return std::ranges::count(kExpanded, call.op) > 0;
}

// An unknown width of the values is inferred as 0, and an If allocates its result by that.
bool infers_wrong_result(const IdleCall& call) {
  return call.op == "Attention" && call.operands[2].type.shape.back() == kUnknown;
}

// The same tensor, with a shape that inference cannot follow.
Value with_hidden_shape(GraphBuilder& builder, const Value& x) {
  const TensorType extents{DType::int64, {std::ssize(x.type.shape)}};
  return builder.node("Reshape", {x, builder.node("Abs", {builder.node("Shape", {x}, extents)}, extents)}, x.type);
}

}  // namespace

void add_unless_idle(GraphBuilder& builder, Operators& operators, const IdleCall& call,
                     absl::FunctionRef<void()> add_call) {
  if (takes_empty_operands(call)) return add_call();
  const std::span<const Value> shapes = std::span(call.operands).last(call.fills.size());
  const Value is_idle = operators.is_zero(call.operands[call.operands.size() - shapes.size() - 1]);
  const int first = builder.node_count();
  const Value hidden = fails_inference_when_empty(call) ? with_hidden_shape(builder, call.operands[0]) : Value();
  add_call();
  proto::Node& node = *builder.body().mutable_node(builder.node_count() - 1);
  if (!hidden.name.empty()) node.set_input(0, hidden.name);
  if (infers_wrong_result(call)) {
    node.set_output(0, builder.fresh_name());
    builder.node("Reshape", {{node.output(0), call.results[0].type}, shapes[0]}, call.results[0].type);
    builder.body().mutable_node(builder.node_count() - 1)->set_output(0, call.results[0].name);
  }
  std::vector<Value> results = call.results;
  std::erase_if(results, [](const Value& result) { return result.name.empty(); });
  builder.unless(is_idle, first, results, [&] {
    std::vector<Value> filled;
    filled.reserve(results.size());
    for (std::size_t i = 0; i < results.size(); ++i)
      filled.push_back(operators.broadcast(builder.constant(call.fills[i]), results[i].type.shape, shapes[i]));
    return filled;
  });
}

}  // namespace shardwright::onnx
