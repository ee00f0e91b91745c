#include "planner/step_search/trial.h"

#include <numeric>

#include "core/support/text.h"
#include "planner/pipeline/cut.h"
#include "planner/training/recompute.h"

namespace shardwright {

Trials::Trials(const Task& task, HeldCounts held, std::int64_t limit, const Blocks* blocks)
    : task_(task),
      held_(std::move(held)),
      limit_(limit),
      batch_(trace_batch(task.graph, task.uses, batch_of(task.graph))),
      couples_rows_(shardwright::couples_rows(task.graph, batch_)),
      has_scores_(has_attention_scores(task.graph, *task.load)),
      blocks_(blocks) {}

bool Trials::is_better(const Trial& trial, const Trial& other) const {
  constexpr double kMargin = 1 - 1e-9;
  if (!trial.layouts || !other.layouts) return trial.layouts != nullptr;
  if (fits(trial) && fits(other) &&
      std::min(trial.seconds(), other.seconds()) < kMargin * std::max(trial.seconds(), other.seconds()))
    return trial.seconds() < other.seconds();
  return trial.peak.bytes < other.peak.bytes;
}

void Trials::keep_better(Trial& best, const Trial& trial) const {
  if (is_better(trial, best)) best = trial;
}

const StepProgram& Trials::outline(const StepOptions& options) {
  constexpr std::size_t kMostKept = 6;
  const auto known = std::ranges::find(outlines_, options, &StepProgram::options);
  if (known != outlines_.end()) {
    std::rotate(known, known + 1, outlines_.end());
  } else {
    if (outlines_.size() == kMostKept) outlines_.erase(outlines_.begin());
    outlines_.push_back(outline_step(task_, held_, options));
  }
  return outlines_.back();
}

Trial Trials::run(const std::shared_ptr<const Assignment>& layouts, const StepOptions& options) {
  if (blocks_) return run_stages(layouts, options);
  if (std::exchange(lowered_, layouts) != layouts) lowering_.emplace(task_, *layouts);
  const StepProgram program = lowering_->lower(outline(options));
  Trial trial{layouts, options, simulate(task_, program), step_peak(task_, program)};
  trial.peak.step = program.steps[trial.peak.step].origin;
  task_.log.debug("{} microbatches, recompute={} in {} layers, {} chunks: {} with a peak of {}", options.microbatches,
                  name_of(options.recompute), options.recomputed_layers.value_or(task_.load->layers),
                  options.loss_chunks, seconds_text(trial.seconds()), bytes_text(trial.peak.bytes));
  return trial;
}

Trial Trials::run_stages(const std::shared_ptr<const Assignment>& layouts, const StepOptions& options) {
  if (std::exchange(lowered_, layouts) != layouts) staged_.emplace(task_, *layouts);
  Partition& partition = partitions_[options.virtual_stages];
  if (partition.empty()) {
    const std::int32_t stages = task_.pipelining.ranks * options.virtual_stages;
    partition = partition_at(task_, blocks_->is_anchored, cut_stages(task_, blocks_->blocks, stages));
  }
  const PipelineFigures figures = staged_->run(partition, options);
  const Trial trial{layouts, options, figures.timing, {.bytes = std::ranges::max(figures.peak_bytes)}};
  task_.log.debug("{} microbatches, recompute={}, {} of {} stages: {} with a peak of {}", options.microbatches,
                  name_of(options.recompute), name_of(options.schedule), partition.size(),
                  seconds_text(trial.seconds()), bytes_text(trial.peak.bytes));
  return trial;
}

std::int64_t Trials::rows_per_rank(const Assignment& layouts) const {
  std::int64_t rows = std::max<std::int64_t>(batch_of(task_.graph), 1);
  const auto narrow = [&](const Splits& splits, const Split& batch) {
    for (const Split& split : splits) {
      if (!separate(split, batch))
        rows = std::gcd(rows, batch.end() % split.end() == 0 ? batch.end() / split.end() : 1);
    }
  };
  for (std::size_t node = 0; node < batch_.nodes.size(); ++node) {
    if (batch_.nodes[node]) narrow(layouts.strategies[node].splits, *batch_.nodes[node]);
  }
  for (TensorId id{}; id < batch_.tensors.size(); ++id) {
    if (!batch_.tensors[id]) continue;
    for (const Layout& layout : layouts.held[id]) narrow(layout.splits, *batch_.tensors[id]);
  }
  return rows;
}

}  // namespace shardwright
