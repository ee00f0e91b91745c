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

// Takes the nodes out of the graph. Their results get new names, since the If bears the old ones.
proto::Graph GraphBuilder::branch_of(int first, const std::vector<Value>& results) {
  proto::Graph branch;
  branch.set_name(fresh_name());
  for (int i = first; i < body_->node_size(); ++i) *branch.add_node() = body_->node(i);
  body_->mutable_node()->DeleteSubrange(first, body_->node_size() - first);
  for (const Value& result : results) {
    const std::string inner = fresh_name();
    for_each_name(branch, [&](std::string& name) {
      if (name == result.name) name = inner;
    });
    proto::ValueInfo& output = *branch.add_output();
    output.set_name(inner);
    output.mutable_type()->mutable_tensor_type()->set_elem_type(static_cast<std::int32_t>(result.type.dtype));
  }
  return branch;
}

void GraphBuilder::unless(const Value& condition, int first, const std::vector<Value>& results,
                          absl::FunctionRef<std::vector<Value>()> instead) {
  constexpr std::int32_t kGraphAttribute = 5;
  const proto::Graph usual = branch_of(first, results);
  const proto::Graph other = branch_of(first, instead());
  proto::Node& node = *body_->add_node();
  node.set_op_type("If");
  node.add_input(condition.name);
  for (const Value& result : results) node.add_output(result.name);
  for (const auto& [name, branch] : {std::pair{"then_branch", &other}, std::pair{"else_branch", &usual}}) {
    proto::Attribute& attribute = *node.add_attribute();
    attribute.set_name(name);
    attribute.set_type(kGraphAttribute);
    *attribute.mutable_g() = *branch;
  }
}

}  // namespace shardwright::onnx
