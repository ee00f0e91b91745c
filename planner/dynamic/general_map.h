// The factor map of a dynamic call: the structure that holds at every length, with the extents at which it is costed.
//
// The rule's own map for the typical call would not do: at seq = 1 it takes the sequence for a broadcast dimension.
//
// A dynamic factor has the digits of a Varying. One of them can be split only if every tensor with the factor has that
// digit too, so a Reshape of [batch, seq, 8] to [batch * seq, 8] keeps the batch split, but not the sequence.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "planner/dynamic/dynamic_graph.h"

namespace shardwright {

struct GeneralOutput {
  Symbolic formulas;             // Each length is at first the whole dimension, unless the host cannot split any.
  bool is_graph_output = false;  // If so it gets no other digits, which its layout's text could not name.
};

// `inputs` are the operands' types in the graph. It fills in what `call` says of factors and outputs, and the outputs'
// lengths. The map refers to `call`.
Binding general_binding(const Call& typical, std::span<const TensorType> inputs, std::span<GeneralOutput> outputs,
                        Formulas& formulas, const std::shared_ptr<DynamicCall>& call);

// A FactorMap::veto of the strategies that cut a dynamic dimension other than at its digits.
std::optional<std::string> objection_of_tensors(const FactorMap& map, const Strategy& strategy);

// With the nominal extents, and no fixed digits.
TensorType type_of(DType dtype, const Symbolic& symbolic, const Formulas& formulas);

}  // namespace shardwright
