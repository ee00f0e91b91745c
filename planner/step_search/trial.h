// Trying a point of the search space: lowering it, and simulating it.
#pragma once

#include <limits>

#include "planner/estimate/simulate.h"
#include "planner/estimate/step_memory.h"
#include "planner/pipeline/blocks.h"
#include "planner/pipeline/staged_steps.h"
#include "planner/step/lower_step.h"
#include "planner/step/outline.h"
#include "planner/training/batch.h"

namespace shardwright {

struct Trial {
  std::shared_ptr<const Assignment> layouts;  // Null if nothing was tried. Its own step options are not used.
  StepOptions options;
  Timing timing;
  StepPeak peak;  // Its step is the outline's. A pipeline's has only its bytes.

  double seconds() const { return timing.seconds(); }
};

// What all the trials of one task share.
class Trials {
 public:
  // It refers to `task`, and to `blocks`, which are given if that has a pipeline.
  Trials(const Task& task, HeldCounts held, std::int64_t limit, const Blocks* blocks = nullptr);

  const Task& task() const { return task_; }
  std::int64_t limit() const { return limit_; }
  bool fits(const Trial& trial) const { return trial.layouts && trial.peak.bytes <= limit_; }
  // Of those that fit the faster, and of equally fast ones the smaller. If neither fits, the smaller.
  bool is_better(const Trial& trial, const Trial& other) const;
  void keep_better(Trial& best, const Trial& trial) const;

  // It is valid until the next call of this or of run().
  const StepProgram& outline(const StepOptions& options);
  Trial run(const std::shared_ptr<const Assignment>& layouts, const StepOptions& options);

  // The fewest rows of the batch that the layouts leave a rank anywhere. Microbatches must divide them.
  std::int64_t rows_per_rank(const Assignment& layouts) const;
  bool couples_rows() const { return couples_rows_; }
  bool has_scores() const { return has_scores_; }
  std::int64_t most_virtual_stages() const { return std::ssize(blocks_->blocks) / task_.pipelining.ranks; }

 private:
  Trial run_stages(const std::shared_ptr<const Assignment>& layouts, const StepOptions& options);

  const Task& task_;
  HeldCounts held_;
  std::int64_t limit_;
  Trace batch_;
  bool couples_rows_;
  bool has_scores_;
  std::vector<StepProgram> outlines_;  // The latest used is last.
  std::shared_ptr<const Assignment> lowered_;
  std::optional<StepLowering> lowering_;
  const Blocks* blocks_;
  std::map<std::int32_t, Partition> partitions_;  // By the count of virtual stages.
  std::optional<StagedSteps> staged_;
};

}  // namespace shardwright
