// The part of binding that follows the dynamic dimensions through the graph: symbolic shape inference. The typical
// lengths are those that the user gave, at which the plan is costed.
//
// For Concat(past_x, x) on [batch, past, 8] and [batch, seq, 8], it finds that the result is [batch, past + seq, 8]
// (general_call.h), and makes a factor map that holds at every length (general_map.h). An extent that depends on the
// data, as that of NonZero's result does, is a new dynamic length, whose typical value is a guess.
#pragma once

#include <optional>
#include <tuple>

#include "planner/dynamic/dynamic_graph.h"
#include "planner/graph/symbols.h"

namespace shardwright {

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
  // Whether one of those depends on the data. The rule may then refuse a typical call that no run would make.
  bool guesses_for(const Node& node, const Call& call) const;
  bool is_guessed(TensorId tensor) const { return is_guessed(dynamic_->tensors[tensor]); }

  // Whether a folded tensor's contents depend on a dynamic dimension.
  bool varies(TensorId tensor) const { return !dynamic_->tensors[tensor].elements.empty(); }

  // Makes a binding that is valid at every length, and returns its index in BoundGraph::bindings. `typical` is the
  // rule's map for `call`, if it gave one. None if the rule takes no other lengths.
  std::optional<std::int32_t> bind(NodeId id, const Node& node, const Rule& rule, const Call& call,
                                   const FactorMap* typical);

  // For a node that runs replicated: marks the outputs' extents in `whole` as dynamic, except those known to be fixed.
  // `guess` is the rule's map for the typical call, if there is one.
  void open_outputs(NodeId id, const Node& node, const Call& call, const FactorMap* guess, FactorMap& whole);

  // Whether the node's value, if it has one, would have to be a formula.
  bool is_symbolic(const BoundNode& node, bool reads_inputs) const;
  // As call_value(). It keeps the results' formulas, and returns their typical values.
  std::optional<std::vector<Literal>> fold(const BoundNode& node, bool reads_inputs,
                                           std::span<const Literal* const> inputs);

 private:
  struct General {
    std::int32_t binding;
    std::vector<Symbolic> outputs;
    std::vector<Guard> guards;
    bool is_measured = false;  // An extent is read from this node's result, so no other can share the binding.
  };

  // What is known of an extent that has no formula. Either may be kUnknown.
  struct Estimate {
    std::int64_t typical;
    std::int64_t longest;
  };

  bool is_guessed(const Symbolic& symbolic) const;
  void type_input(TensorId input);
  Symbolic with_lengths(FormulaIds shape) const;
  void set_shape(TensorId tensor, const Symbolic& symbolic);
  std::vector<Symbolic> operands_of(const Node& node, const Call& call) const;
  std::optional<General> generalise(const Node& node, const Rule& rule, const Call& call, const FactorMap* typical);
  std::optional<std::int64_t> declared_extent(TensorId id, int dim) const;
  FormulaId measured(const Node& node, const Call& call, TensorId id, int dim, Estimate estimate, std::int64_t guess);
  bool inherits_fixed(const Node& node, const FactorMap& guess, int output, int dim) const;
  FormulaId whole_extent(NodeId id, const Node& node, const Call& call, const FactorMap* guess, int output, int dim,
                         std::int64_t typical);
  std::optional<std::vector<FormulaIds>> from_types(const DynamicCall& call);

  BoundGraph& bound_;
  const Graph& graph_;
  const Symbols& symbols_;
  std::shared_ptr<DynamicGraph> dynamic_ = std::make_shared<DynamicGraph>();
  Formulas& formulas_ = dynamic_->formulas;
  std::vector<bool> is_graph_output_;
  std::map<std::pair<std::string, std::int64_t>, FormulaId> named_;  // By symbol and value.
  // By the rule, the typical call, the operands, and what the graph says of the results.
  using Key = std::tuple<const Rule*, Call, std::vector<Symbolic>, std::vector<TensorType>, std::vector<Shape>>;
  absl::flat_hash_map<Key, std::optional<General>> known_;
};

}  // namespace shardwright
