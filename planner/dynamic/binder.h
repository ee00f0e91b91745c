// The part of binding that follows the dynamic dimensions through the graph: symbolic shape inference. The typical
// lengths are those that the user gave, at which the plan is costed.
//
// For Concat(past_x, x) on [batch, past, 8] and [batch, seq, 8], it asks the rule at other lengths (probe.h), finds
// that the result is [batch, past + seq, 8], and makes a factor map that holds at every length (general_map.h).
#pragma once

#include <optional>
#include <tuple>

#include "planner/dynamic/dynamic_graph.h"
#include "planner/graph/symbols.h"

namespace shardwright {

class Probes;
struct Assumption;

// Nodes must come in order of execution. Once a tensor's producer is bound, the tensor has a formula for each extent,
// or none if all are fixed.
class DynamicBinder {
 public:
  // It adds bindings to `bound`, and sets the types of its inputs. The caller sets those of the nodes' results.
  DynamicBinder(BoundGraph& bound, const Symbols& symbols);

  DynamicGraph& graph() { return *dynamic_; }

  // The tensor's type at the typical lengths, which is what a rule is first asked about.
  TensorType typical_type(TensorId tensor) const;

  // Whether a shape of the node's call, or an argument that its rule reads, is dynamic.
  bool affects(const Node& node, const Call& call) const;

  // Whether a folded tensor's contents depend on a dynamic dimension.
  bool varies(TensorId tensor) const { return !dynamic_->tensors[tensor].elements.empty(); }

  // For a node that affects() holds for: makes a binding that is valid at every length, from `typical`, which is valid
  // at the typical ones. Both index BoundGraph::bindings. None if the rule takes no other lengths.
  std::optional<std::int32_t> bind(const Node& node, const Rule& rule, std::int32_t typical);

  // For a node that runs replicated: marks the outputs' extents in `whole` as dynamic, except those known to be fixed.
  // `guess` is the rule's map for the typical call, if there is one.
  void open_outputs(const Node& node, const Call& call, const FactorMap* guess, FactorMap& whole);

  // Whether the node's value, if it has one, would have to be a formula.
  bool is_symbolic(const BoundNode& node, bool reads_inputs) const;
  // As call_value(). It keeps the results' formulas, and returns their typical values.
  std::optional<std::vector<Literal>> fold(const BoundNode& node, bool reads_inputs,
                                           std::span<const Literal* const> inputs);

 private:
  struct General {
    std::int32_t binding;
    std::vector<FormulaIds> shapes;  // Of the outputs.
  };

  void type_input(TensorId input);
  void set_shape(TensorId tensor, const FormulaIds& shape);
  std::vector<Symbolic> operands_of(const Node& node, const Call& call) const;
  std::optional<General> generalise(const Node& node, const Rule& rule, const Binding& typical,
                                    std::vector<Symbolic> inputs);
  FormulaId output_extent(Probes& probes, TensorId tensor, int output, int dim, std::int64_t typical,
                          DynamicCall& call);
  void require(const Node& node, const Assumption& assumption);
  std::optional<std::int64_t> declared_extent(TensorId id, int dim) const;
  bool inherits_fixed(const Node& node, const FactorMap& guess, int output, int dim) const;
  FormulaId whole_extent(const Node& node, const FactorMap* guess, bool is_affected, int output, int dim,
                         std::int64_t typical);
  std::optional<std::vector<FormulaIds>> from_types(const DynamicCall& call);

  BoundGraph& bound_;
  const Graph& graph_;
  const Symbols& symbols_;
  std::shared_ptr<DynamicGraph> dynamic_ = std::make_shared<DynamicGraph>();
  Formulas& formulas_ = dynamic_->formulas;
  std::vector<bool> is_graph_output_;
  std::map<std::pair<std::string, std::int64_t>, FormulaId> named_;  // By symbol and value.
  // By the typical binding, the operands, and what the graph says of the results.
  using Key = std::tuple<std::int32_t, std::vector<Symbolic>, std::vector<TensorType>, std::vector<Shape>>;
  absl::flat_hash_map<Key, std::optional<General>> known_;
};

}  // namespace shardwright
