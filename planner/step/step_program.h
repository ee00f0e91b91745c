// A whole training step as one program, the same for every rank. All of a step's time and memory is derived from it.
//
// It is first built as an outline, which has no layouts and a transfer wherever one could be needed; the search is
// formulated from that. Lowering gives each value its layout, drops the transfers that do nothing, and buckets the
// weights' collectives. For y = MatMul(x, w) with x and w split on dp, a microbatch is then:
//
//   %4 = start %1             w: [dp, _] -> [_, _]
//        wait %4
//   %5 = forward %3 %4        onnx.MatMul
//   %6 = load %5              the gradient of y
//   %7 = backward %6 %3       the gradient of w: [_, _] sum(dp)
//   %8 = start %7             -> [dp, _]
//        wait %8
//   %9 = accumulate %2 %8
#pragma once

#include <memory>
#include <vector>

#include "planner/lower/task.h"
#include "reshard/move.h"

namespace shardwright {

// The choice that gives a value its layout.
struct Place {
  enum class Kind : std::uint8_t {
    operand,  // Node `id`'s, of that `index`.
    result,
    held,   // Tensor `id`'s held layout of that `index`.
    state,  // That of the optimiser's state for weight `id`.
  };

  Kind kind = Kind::held;
  bool of_gradient = false;
  std::int32_t id = 0;
  std::int32_t index = 0;

  Place primal() const { return {kind, false, id, index}; }
  Place gradient() const { return {kind, true, id, index}; }
};

struct StepValue {
  enum class Content : std::uint8_t {
    tensor,
    gradient,
    mask,   // A byte for each element of the tensor, which its producer keeps for the backward pass.
    state,  // All of the optimiser's state for the tensor.
  };

  TensorId tensor;
  Content content = Content::tensor;
  DType dtype = DType::float32;
  bool is_resident = false;  // It lives through the whole step, and from one step to the next.
  Place place;
  // Its bytes over those of the tensor's shard: less for a microbatch's part, and more in a wider dtype.
  double scale = 1;
  ValueId storage = kAbsent;  // The value whose memory it is a view of or overwrites, if any.

  // These two are set by lowering.
  std::int32_t layout = kAbsent;  // An index into StepProgram::layouts.
  std::int64_t bytes = 0;         // On the rank that has most.
};

// What a kernel does, in terms that hold for any layouts.
struct Work {
  double flops = 0;  // As a multiple of the flops of the node's call on the whole batch.
  // How many times it touches the bytes of each of the call's operands and results. A step that has no node touches
  // only its first result's shard, `outputs[0]` times.
  absl::InlinedVector<double, 4> inputs;
  absl::InlinedVector<double, 2> outputs;
  double launches = 0;
  double share = 1;      // The part of the batch that it works on.
  double workspace = 0;  // As a multiple of the bytes of the call's first operand.
  // Whether it makes the collectives of the node's decomposition: all of them, or going back the transposes of its
  // sums.
  enum class Collectives : std::uint8_t { none, forward, backward };
  Collectives collectives = Collectives::none;

  bool operator==(const Work&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const Work& work) {
    return H::combine(std::move(state), work.flops, work.inputs, work.outputs, work.launches, work.share,
                      work.workspace, work.collectives);
  }
};

enum class Action : std::uint8_t {
  // From the host: a weight, its accumulator or its state, or a microbatch's input. With an operand, which is an output
  // that the host takes, the result is that output's gradient, if it has one. A stage hands over the gradient of what
  // it received in the same way.
  load,
  forward,    // Operands and results are the node's, and then its mask if it keeps one.
  recompute,  // The same, again.
  // Operands: a gradient for each of the node's results, then each of its operands, its results and its mask, where
  // saved. Results: a gradient for each of its operands. Whatever is missing or not needed is kAbsent.
  backward,
  transfer,    // A reshard, for which the device waits.
  start,       // A reshard that runs on. Starts that follow each other and have one `bucket` share their collectives.
  wait,        // For a bucket. Its operands are the results of that bucket's starts, which nothing may read before.
  accumulate,  // The sum of two operands.
  update,      // Operands: the gradient and the optimiser's state. Result: the new weight, in the state's layout.
};

// When a step runs. The program lists the steps of the middle two phases together, in their order.
enum class Phase : std::uint8_t {
  setup,            // Before the first training step.
  microbatch,       // For each microbatch.
  last_microbatch,  // Only for the last.
  update,           // Once, after that.
};

// What a transfer is for, which decides how it may be hidden.
enum class Purpose : std::uint8_t {
  activation,  // Or an activation's gradient.
  gather,      // A weight goes to its reader.
  reduce,      // A weight's gradient goes to its accumulator, or from there to the optimiser.
  publish,     // The new weight goes back to where it is stored.
};

std::string_view name_of(Action action);
std::string_view name_of(Phase phase);
std::string_view name_of(StepValue::Content content);

struct Step {
  Action action;
  Phase phase;
  Purpose purpose = Purpose::activation;
  std::int32_t node = kAbsent;  // In BoundGraph::nodes, for forward, recompute and backward.
  ValueIds operands;
  ValueIds results;
  std::int32_t work = kAbsent;  // For a kernel, an index into StepProgram::works.
  // A run of steps with several chunks is a loop: each turn takes a part of the rows through all of them.
  std::int32_t chunks = 1;
  // For node i, i going forward and 2 * nodes - 1 - i going back.
  std::int32_t moment = 0;
  std::int32_t window = 0;       // The visit, forward or back, to a unit's nodes during which it runs.
  std::int32_t node_bucket = 0;  // The bucket that this unit is in.

  // These are set by lowering.
  std::int32_t bucket = kAbsent;  // For start and wait.
  std::int32_t move = kAbsent;    // For transfer and start, an index into StepProgram::moves.
  std::int32_t origin = kAbsent;  // The step of the outline at whose place it runs.

  bool is_transfer() const { return action == Action::transfer || action == Action::start; }
};

// Every value is the result of one step, which comes before those that read it. verify() checks that and more.
struct StepProgram {
  StepOptions options;
  std::vector<StepValue> values;
  std::vector<Step> steps;
  std::vector<Work> works;
  // Of a stage: the last window going forward. Other microbatches run after it, so no bucket is in flight then.
  std::optional<std::int32_t> turning_window;

  // These are set by lowering. A move is that of the whole batch, of which a step makes its value's `scale`.
  std::vector<Layout> layouts;
  std::vector<std::shared_ptr<const Move>> moves;
  std::vector<std::shared_ptr<const CallCost>> costs;  // By node.

  // How many times a training step runs it.
  std::int64_t runs(const Step& step) const {
    return step.phase == Phase::setup ? 0 : step.chunks * (step.phase == Phase::microbatch ? options.microbatches : 1);
  }
};

}  // namespace shardwright
