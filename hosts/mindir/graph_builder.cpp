#include "hosts/mindir/graph_builder.h"

#include <stdexcept>

#include <fmt/core.h>

#include "core/support/refusal.h"
#include "hosts/common/raw_data.h"
#include "hosts/mindir/values.h"

namespace shardwright::mindir {

proto::Attribute declaration_of(const TensorType& type) {
  if (!is_known(type.shape))
    refuse("the shape {} is known only at run time, and so cannot be written", to_text(type.shape));
  proto::Attribute declared;
  declared.set_type(proto::Attribute::TENSORS);
  set_type(*declared.add_tensors(), type);
  return declared;
}

proto::Attribute declaration_of(const Terms& items) {
  proto::Attribute declared;
  declared.set_type(proto::Attribute::TUPLE);
  for (const Term& item : items) *declared.add_values() = item.declared;
  return declared;
}

proto::Primitive function_named(const std::string& op) {
  proto::Primitive primitive;
  primitive.set_op_type(op);
  primitive.set_kind(proto::Primitive::FUNCTION);
  return primitive;
}

proto::Primitive primitive_named(const std::string& op, const Attributes& attributes) {
  proto::Primitive primitive;
  primitive.set_op_type(op);
  primitive.set_kind(proto::Primitive::WITH_ATTRIBUTES);
  for (const auto& [name, value] : attributes) (*primitive.add_attribute() = stored_form(value)).set_name(name);
  return primitive;
}

GraphBuilder::GraphBuilder(proto::Model& model, const std::string& name)
    : model_(model), graph_(*model.mutable_graph()) {
  graph_.set_name(name);
}

proto::Node& GraphBuilder::add_node(const std::string& op_type) {
  proto::Node& node = *graph_.add_node();
  node.set_name(fmt::format("{}:%{}", graph_.name(), graph_.node_size()));
  node.add_output(node.name());
  node.set_op_type(op_type);
  return node;
}

Term GraphBuilder::input(const std::string& name, const TensorType& type) {
  proto::ValueInfo& info = *graph_.add_input();
  info.set_name(graph_.name() + ":" + name);
  set_type(*info.add_tensor(), type);
  return {info.name(), declaration_of(type)};
}

std::pair<Term, proto::Tensor*> GraphBuilder::parameter(const std::string& name, const TensorType& type) {
  proto::Tensor* const tensor = graph_.add_parameter();
  tensor->set_name(graph_.name() + ":" + name);
  tensor->set_ref_key(name);
  set_type(*tensor, type);
  return {{tensor->name(), declaration_of(type)}, tensor};
}

std::pair<Term, proto::Tensor*> GraphBuilder::constant_tensor(const TensorType& type) {
  proto::Node& node = add_node("Constant");
  proto::Attribute& value = *node.add_attribute() = declaration_of(type);
  value.set_name("value");
  return {{node.name(), declaration_of(type)}, value.mutable_tensors(0)};
}

Term GraphBuilder::tensor(const Literal& literal) {
  const auto [term, tensor] = constant_tensor(literal.type);
  tensor->set_raw_data(literal.size() == 0 ? "" : encode(literal));
  return term;
}

Term GraphBuilder::constant(proto::Attribute value) {
  value.set_name("value");
  const auto [entry, is_new] = constants_.try_emplace(value.SerializeAsString());
  if (is_new) {
    proto::Node& node = add_node("Constant");
    *node.add_attribute() = std::move(value);
    entry->second = node.name();
  }
  return {entry->second};
}

Term GraphBuilder::constant(const Attribute& value) { return constant(stored_form(value)); }

Term GraphBuilder::tuple(const Terms& items) {
  return call(primitive_named("MakeTuple"), items, declaration_of(items));
}

Term GraphBuilder::item(const Term& tuple, int index) {
  return call(primitive_named("TupleGetItem"), {tuple, constant(Literal::integer(index))},
              tuple.declared.values(index));
}

Term GraphBuilder::after(const Term& value, const Term& earlier) {
  return call(primitive_named("Depend", {{"side_effect_propagate", Literal::integer(1)}}), {value, earlier},
              value.declared);
}

Term GraphBuilder::call(proto::Primitive primitive, const Terms& inputs, proto::Attribute declared,
                        const std::string& scope) {
  const std::string op = primitive.op_type();
  primitive.clear_name();
  const auto [entry, is_new] = primitives_.try_emplace(primitive.SerializeAsString());
  if (is_new) {
    entry->second = fmt::format("{}:{}", op, primitives_.size());
    (*model_.add_primitives() = std::move(primitive)).set_name(entry->second);
  }
  proto::Node& node = add_node("REF::" + entry->second);
  for (const Term& input : inputs) node.add_input(input.name);
  (*node.add_attribute() = declared).set_name("shape");
  node.set_scope(scope.empty() ? fmt::format("Default/shardwright/{}-op{}", op, graph_.node_size()) : scope);
  return {node.name(), std::move(declared)};
}

Term GraphBuilder::renamed(Term last, const std::string& name) {
  proto::Node& node = *graph_.mutable_node(graph_.node_size() - 1);
  if (node.name() != last.name) throw std::logic_error("only the last node can be renamed");
  last.name = graph_.name() + ":" + name;
  node.set_name(last.name);
  node.set_output(0, last.name);
  return last;
}

void GraphBuilder::finish(const Term& output) {
  proto::ValueInfo& info = *graph_.add_output();
  info.set_name(output.name);
  if (is_sequence(output.declared)) {
    *info.mutable_structure() = output.declared;
  } else {
    *info.add_tensor() = output.declared.tensors(0);
  }
}

}  // namespace shardwright::mindir
