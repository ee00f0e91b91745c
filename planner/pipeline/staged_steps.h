// A training step in stages, for layouts that are chosen. Each stage has a program of its own. Most are alike, and only
// one of each kind is lowered and simulated.
#pragma once

#include <memory>

#include <absl/container/flat_hash_map.h>

#include "planner/pipeline/partition.h"
#include "planner/pipeline/playback.h"
#include "planner/step/lower_step.h"
#include "planner/step/outline.h"

namespace shardwright {

class StagedSteps {
 public:
  // It refers to both, and to each partition that it is given.
  StagedSteps(const Task& task, const Assignment& layouts);

  PipelineFigures run(const Partition& partition, const StepOptions& options);

  // For each stage, the first that is like it.
  std::vector<std::int32_t> likenesses(const Partition& partition);

 private:
  struct Kind {
    Kind(Task stage, const Assignment& layouts);

    Task task;
    HeldCounts held;
    StepLowering lowering;
    std::vector<std::pair<StepOptions, StageFigures>> tried;
  };

  std::vector<std::size_t> signature_of(const StagePart& part) const;
  const std::vector<Kind*>& kinds_of(const Partition& partition);

  const Task& task_;
  const Assignment& layouts_;
  std::vector<std::size_t> looks_;  // By node: a hash of its call, and of the layouts around it.
  absl::flat_hash_map<std::vector<std::size_t>, std::unique_ptr<Kind>> kinds_;
  std::map<const Partition*, std::vector<Kind*>> kinds_by_stage_;
};

// What a rank sends for the whole batch going forward, when that tensor goes to another stage.
double crossing_bytes(const Task& whole, const Assignment& layouts, TensorId tensor);

// For each pipeline rank, the bytes that it receives to sum the gradients of weights that others hold too.
std::vector<double> tied_bytes(const Task& whole, const Assignment& layouts, const Partition& partition);

}  // namespace shardwright
