// The work of a training step's kernels, and its time under a strategy.
//
// A product's backward pass is one product for each operand that has a gradient. An element-wise node's is one kernel
// for each, which reads the result's gradient and what was saved. A view, or a sum of equal shapes, hands the gradient
// on for nothing.
#pragma once

#include "planner/step/step_program.h"
#include "planner/training/batch.h"

namespace shardwright {

// The part of each node's work, and of each tensor, that one run of a step has.
class Shares {
 public:
  Shares(const Task& task, const StepOptions& options);
  Shares(const Shares&) = delete;  // It may refer to itself.
  Shares& operator=(const Shares&) = delete;

  bool is_chunked(std::int32_t node) const { return chunks_ > 1 && node >= loss_start_; }
  bool has_rows(TensorId tensor) const { return rows_.tensors[tensor].has_value(); }
  double of_node(std::int32_t node) const;
  double of_tensor(TensorId tensor) const;
  // As that node sees it: a chunk of the loss reads a part of a tensor that was made whole.
  double of_operand(std::int32_t node, TensorId tensor) const;

 private:
  const Task& task_;
  Trace traced_;
  const Trace& rows_;
  double microbatches_;
  double chunks_;
  std::int32_t loss_start_;
};

// Of the node with that index.
Work forward_work(const Task& task, const Shares& shares, std::int32_t index);
Work backward_work(const Task& task, const Shares& shares, std::int32_t index);

// Whether the operand's gradient is the result's, with no kernel between them.
bool hands_gradient_on(const Task& task, std::int32_t index, int input);

// The part of a step's work that only makes or sums weights' gradients, and so can be put off.
double share_for_weights(const Task& task, const StepProgram& program, const Step& step);

// Whether the host takes an output there, so that the forward pass is over.
inline bool takes_output(const StepProgram& program, const Step& step) {
  return step.action == Action::load && !step.operands.empty() &&
         program.values[step.operands[0]].content == StepValue::Content::tensor;
}

// What one run of a kernel takes of the device, without its collectives.
struct KernelCost {
  double seconds = 0;
  double launches = 0;
  double workspace_bytes = 0;
};

KernelCost kernel_cost(const Task& task, const Work& work, const CallCost& cost);
// For a step that has no node.
KernelCost kernel_cost(const Task& task, const Work& work, double shard_bytes);

// The collectives that one run makes, with their kinds and bytes as that run has them.
std::vector<InnerCollective> collectives_of(const Task& task, std::int32_t node, const Work& work,
                                            const CallCost& cost);

// How much of a collective of so many `seconds` runs behind its own kernel. That part is taken off `kernel_seconds`.
double hidden_seconds(const Task& task, const InnerCollective& inner, double seconds, double& kernel_seconds);

}  // namespace shardwright
