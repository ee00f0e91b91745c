// Adds nodes to a MindIR graph, each with the type that MindSpore's loader wants declared.
#pragma once

#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/tensor/call.h"
#include "hosts/mindir/schema.pb.h"

namespace shardwright::mindir {

// A value of the graph. `declared` is its type in the form of a node's "shape", and empty for a plain constant.
struct Term {
  std::string name;
  proto::Attribute declared;
};

using Terms = std::vector<Term>;

proto::Attribute declaration_of(const TensorType& type);
proto::Attribute declaration_of(const Terms& items);

// An operator whose arguments are all inputs, and one that has attributes.
proto::Primitive function_named(const std::string& op);
proto::Primitive primitive_named(const std::string& op, const Attributes& attributes = {});

class GraphBuilder {
 public:
  GraphBuilder(proto::Model& model, const std::string& name);

  Term input(const std::string& name, const TensorType& type);
  // The caller gives the tensor its data.
  std::pair<Term, proto::Tensor*> parameter(const std::string& name, const TensorType& type);
  std::pair<Term, proto::Tensor*> constant_tensor(const TensorType& type);

  Term tensor(const Literal& literal);
  Term constant(proto::Attribute value);
  Term constant(const Attribute& value);
  Term tuple(const Terms& items);
  Term item(const Term& tuple, int index);
  // `value`, once `earlier` has been computed.
  Term after(const Term& value, const Term& earlier);
  Term call(proto::Primitive primitive, const Terms& inputs, proto::Attribute declared, const std::string& scope = "");

  // Of the last node's result, which nothing reads yet.
  Term renamed(Term last, const std::string& name);
  void finish(const Term& output);

 private:
  proto::Node& add_node(const std::string& op_type);

  proto::Model& model_;
  proto::Graph& graph_;
  absl::flat_hash_map<std::string, std::string> primitives_, constants_;  // Names, by the serialised message.
};

}  // namespace shardwright::mindir
