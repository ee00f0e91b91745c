// A graph in which every tensor has its type and every node its factor map. planner/bind makes it.
#pragma once

#include <set>

#include "core/strategy/factor_map.h"
#include "planner/graph/symbols.h"

namespace shardwright {

struct DynamicGraph;
struct Nesting;

// A call, and the factor map that its rule gives for it. Nodes that make the same call share one.
struct Binding {
  Call call;
  FactorMap map;
};

struct BoundNode {
  NodeId node;
  std::int32_t binding;          // An index into BoundGraph::bindings.
  std::vector<TensorId> inputs;  // One for each of the map's inputs; kAbsent unless it is used as a tensor.
  std::vector<TensorId> outputs;

  // Plan files and explanations identify a node by this, since many nodes have no name.
  TensorId first_output() const {
    return *std::ranges::find_if(outputs, [](TensorId id) { return id != kAbsent; });
  }
};

// An output, and the input that it feeds at the next call.
struct Carried {
  TensorId output;
  TensorId input;

  bool operator==(const Carried&) const = default;
};

struct BoundGraph {
  const Graph* graph = nullptr;
  // The graph's. A pipeline stage has those that it takes and gives, and what it receives and sends.
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  ById<TensorId, TensorType> types;
  // The results of shape arithmetic. Their nodes are gone, and the programs hold them as constants.
  ById<TensorId, std::shared_ptr<const Literal>> folded;
  std::vector<std::shared_ptr<const Binding>> bindings;
  std::vector<BoundNode> nodes;        // In order of execution.
  std::set<std::string> without_rule;  // The names of the operators that have no rule.
  std::vector<std::string> warnings;
  // Null unless a dimension is dynamic. Then `types` and `folded` hold only at the typical lengths, those that the user
  // gave for costing.
  std::shared_ptr<const DynamicGraph> dynamic;
  std::vector<Carried> carried;
  std::shared_ptr<const Nesting> nesting;  // Null unless bodies are inlined. It then owns `graph`.
  std::vector<Length> lengths;

  const Binding& binding_of(const BoundNode& node) const { return *bindings[node.binding]; }
  const std::string& name_of(TensorId tensor) const { return graph->tensors[tensor].name; }
  // Stored with the model, or folded.
  bool is_constant(TensorId tensor) const { return folded[tensor] || graph->tensors[tensor].is_stored(); }
};

}  // namespace shardwright
