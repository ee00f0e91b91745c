// What training makes of a graph, whatever the layouts: which tensors have gradients, and what each node's backward
// pass reads. For y = Relu(MatMul(x, w)) with an input x, w and both results have gradients; MatMul saves x, which w's
// gradient needs, and Relu saves its result.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cost/call_cost.h"
#include "planner/bind/pins.h"
#include "planner/graph/uses.h"
#include "planner/training/training.h"

namespace shardwright {

// Floats of any width, and complex numbers.
bool can_have_gradient(DType dtype);

// Parameters, and what is computed from parameters and constants alone, as a weight's cast is.
ById<TensorId, bool> find_weights(const BoundGraph& bound);

// The `sources`, and whatever is computed from them by way of tensors whose type `passes`.
ById<TensorId, bool> computed_from(
    const BoundGraph& bound, std::span<const TensorId> sources, bool (*passes)(DType) = [](DType) { return true; });

struct NodeTraining {
  Kernel kernel = Kernel::elementwise;
  bool is_view = false;        // Its result shares its operand's memory.
  bool is_epilogue = false;    // It adds a bias to a product, whose kernel does that on the way out.
  std::int32_t gradients = 0;  // How many of its operands get one from it. With none it has no backward pass.
  Saved saved;
  // The run of nodes that is recomputed as one, if it is in any: a layer, where the graph has repeated ones.
  std::int32_t layer = kAbsent;
  // Nodes of one unit gather their weights, and reduce each microbatch's gradients, together. A bucket is a run of
  // units, for the collectives that come once a step and hold no memory.
  std::int32_t unit = 0;
  std::int32_t bucket = 0;

  bool goes_back() const { return gradients > 0; }
  bool saves(int input) const { return input < 64 && (saved.inputs >> input & 1); }
  bool saves_result(int output) const { return output < 64 && (saved.outputs >> output & 1); }
};

struct TensorTraining {
  bool trained = false;
  bool has_gradient = false;
  bool is_weight = false;  // By find_weights().
  bool is_fused = false;   // It exists only inside a fused kernel.
};

struct Workload {
  Training training;
  std::vector<NodeTraining> nodes;
  ById<TensorId, TensorTraining> tensors;
  std::int32_t layers = 0;
  // The first node of the loss, if that can run in chunks: a product that widens its rows, as to a vocabulary, after
  // which only element-wise work leads to scalars.
  std::int32_t loss_start = kAbsent;

  bool is_mirrored() const { return training.backward == Backward::mirrored; }
  bool has_gradient(TensorId tensor) const { return tensor != kAbsent && tensors[tensor].has_gradient; }
  // In which a weight's gradient is accumulated.
  DType accumulator_dtype(DType weight) const;
  // Of the optimiser's state, for each element of a weight.
  double state_bytes(DType weight) const;
  // Whether a gradient goes back through the node's own collective of that number.
  bool goes_back(std::int32_t node, const CallCost& cost, std::size_t collective) const;
};

Workload describe_workload(const BoundGraph& bound, const ById<TensorId, Uses>& uses, const Training& training);

// The flops of the products and of attention in a whole step, forward and back, with nothing recomputed: the
// numerator of model-flops utilisation.
double model_flops(const BoundGraph& bound, const Workload& load);

}  // namespace shardwright
