#include "hosts/onnx/graph_builder.h"

#include "hosts/onnx/encoding.h"

namespace shardwright::onnx {

std::string GraphBuilder::fresh_name() {
  while (true) {
    std::string name = "_" + std::to_string(serial_++);
    if (!taken_.contains(name)) return name;
  }
}

Value GraphBuilder::constant(const Literal& literal) {
  const auto [entry, is_new] = constants_.try_emplace({literal.type, encode(literal)});
  if (is_new) {
    entry->second = fresh_name();
    proto::Tensor& tensor = *graph_.add_initializer();
    tensor.set_name(entry->second);
    set_literal(tensor, literal);
    constant_bytes_ += bytes_of(literal.type);
  }
  return {entry->second, literal.type};
}

Value GraphBuilder::node(std::string_view op, const std::vector<Value>& inputs, TensorType type,
                         const Attributes& attributes) {
  proto::Node& node = *body_->add_node();
  node.set_op_type(std::string(op));
  for (const Value& input : inputs) node.add_input(input.name);
  node.add_output(fresh_name());
  for (const auto& [name, value] : attributes) set_attribute(node, name, value);
  result_bytes_ += bytes_of(type);
  return {node.output(0), std::move(type)};
}

}  // namespace shardwright::onnx
