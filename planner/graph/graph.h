// A model as a host hands it to the planner. It belongs to no framework.
//
// y = MatMul(x, w) is three tensors, whose roles are input, parameter and computed, and one node, with op
// "onnx.MatMul", inputs {x, w} and outputs {y}. The graph's inputs are {x}, and its outputs {y}.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/program/primitives.h"
#include "core/tensor/call.h"

namespace shardwright {

class Rule;
struct Control;

enum class Role : std::uint8_t {
  input,
  parameter,  // Stored with the model, and trained.
  constant,   // Stored with the model, and not trained.
  computed,
};

inline std::string_view name_of(Role role) {
  switch (role) {
    case Role::input: return "input";
    case Role::parameter: return "parameter";
    case Role::constant: return "constant";
    case Role::computed: return "computed";
  }
  return {};
}

struct Tensor {
  std::string name;
  Role role = Role::computed;
  // What the model declares, if it gives at least a dtype and a rank. Inputs and stored tensors must have it.
  std::optional<TensorType> type;
  // Empty, or for each dimension the name of its extent ("batch"), if it has one. Such an extent is kUnknown in `type`.
  std::vector<std::string> symbols;
  // The contents of a stored tensor, if it is small enough to be a Literal and they are at hand.
  std::shared_ptr<const Literal> value;
  // These two are for graphs with inlined bodies (planner/control/nesting.h).
  std::string local_name;  // What its body calls it, if that is not `name`.
  bool is_link = false;

  bool is_stored() const { return role == Role::parameter || role == Role::constant; }
};

struct Node {
  std::string op;  // With its dialect: "onnx.MatMul".
  int opset = 0;
  std::string name;
  std::string module;                     // The path of the user's module that it came from, if known.
  std::vector<TensorId> inputs;           // kAbsent for an optional one left out; likewise outputs.
  std::vector<TensorId> implicit_inputs;  // What its subgraphs read from outside.
  std::vector<TensorId> outputs;
  Attributes attributes;
  std::shared_ptr<const Rule> rule;        // If set, it gives the factor map, in place of the operator's rule.
  std::shared_ptr<const Control> control;  // If it branches or loops.
};

// The node's inputs, and then its implicit inputs.
inline std::vector<TensorId> all_inputs(const Node& node) {
  std::vector<TensorId> inputs = node.inputs;
  inputs.insert(inputs.end(), node.implicit_inputs.begin(), node.implicit_inputs.end());
  return inputs;
}

// Nodes may come in any order. A tensor that is `computed` but that no node computes is refused by the planner.
struct Graph {
  ById<TensorId, Tensor> tensors;
  ById<NodeId, Node> nodes;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  // Whether the host's programs can slice by extents that they read at run time, and skip a kernel. Only then are
  // dynamic lengths split, and those that depend on the data followed.
  bool computes_extents = false;
};

}  // namespace shardwright
