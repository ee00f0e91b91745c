// What a user asks of a training step, and what the search settles about it besides the layouts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/training/recipe.h"

namespace shardwright {

enum class Optimizer : std::uint8_t { adam, sgd };

std::string_view name_of(Optimizer optimizer);
Optimizer parse_optimizer(std::string_view name);

// Who makes the backward pass.
enum class Backward : std::uint8_t {
  // The host differentiates the forward program, as version 1 of rank programs has it. Every collective is transposed,
  // so a gradient is pending wherever its tensor is replicated, and nothing is bucketed, overlapped or fused.
  mirrored,
  // The host runs the whole step's program, in which gradients have layouts of their own.
  planned,
};

// What the host does with a step. It is a fact about the host, and is never searched.
struct Execution {
  bool overlap_dp = true;   // Weights' gathers and their gradients' reductions run behind compute.
  bool overlap_tp = false;  // Activations' collectives are pipelined with the products beside them.
  bool fused = false;       // Chains of element-wise nodes run as one kernel.
  bool loops = true;        // It can run a step's loops, and so a loss in chunks.
};

struct Training {
  Optimizer optimizer = Optimizer::adam;
  std::vector<std::string> frozen;  // Globs of the weights that are not trained.
  // Each of these two is searched if it is unset.
  std::optional<Recompute> recompute = Recompute::none;
  std::optional<std::int32_t> microbatches = 1;  // Into how many parts the batch is cut, to be run in turn.
  Backward backward = Backward::mirrored;
  Execution execution;  // Of a planned backward pass.
};

struct StepOptions {
  std::int32_t microbatches = 1;
  Recompute recompute = Recompute::none;
  // If set, only the first so many layers recompute that much. The others recompute selectively if that is `full`,
  // and otherwise nothing.
  std::optional<std::int32_t> recomputed_layers;
  std::int32_t loss_chunks = 1;  // In how many pieces the last product and the loss run, forward and back.
  bool buckets = false;          // Whether weights' collectives go in buckets, and overlap compute if the host can.
  // These two are of a pipeline.
  Schedule schedule = Schedule::one_f_one_b;
  std::int32_t virtual_stages = 1;

  bool operator==(const StepOptions&) const = default;
};

}  // namespace shardwright
