#include "planner/stages.h"

#include <numeric>

#include "planner/pipeline/staged_steps.h"
#include "planner/search/search.h"

namespace shardwright {
namespace {

// Of all ranks together. Gradients go back the way that their tensors came.
Cost crossings_of(const Stage& whole, const Partition& partition) {
  const Pipelining& pipelining = whole.task.pipelining;
  Cost cost;
  for (const StagePart& part : partition) {
    for (const auto& [tensor, from, to, has_gradient] : part.received) {
      if (from % pipelining.ranks == to % pipelining.ranks) continue;
      const double microbatches = whole.assignment.step.microbatches, times = microbatches * (1 + has_gradient);
      const bool has_rows = whole.task.load && pipelining.rows.tensors[tensor];
      const double bytes = crossing_bytes(whole.task, whole.assignment, tensor) / (has_rows ? microbatches : 1);
      cost += {times * pipelining.seconds(bytes), times * bytes};
    }
  }
  return cost;
}

// What the stages' own estimates add up to, for each rank and over all of them.
struct Totals {
  Estimate estimate;
  std::vector<Footprint> memory;
};

Totals totals_of(Plan& plan, const std::vector<std::int32_t>& likenesses) {
  Totals totals{.memory = std::vector<Footprint>(plan.whole.task.pipelining.ranks)};
  std::map<std::int32_t, Estimate> measured;
  for (std::int32_t stage = 0; stage < likenesses.size(); ++stage) {
    if (likenesses[stage] == stage) measured[stage] = stage_of(plan, stage).estimate;
    const Estimate& own = measured.at(likenesses[stage]);
    plan.pipeline->stage_seconds.push_back(own.seconds());
    totals.estimate.compute_seconds += own.compute_seconds;
    totals.estimate.communication += own.communication;
    for (const Traffic& traffic : own.traffic) add(totals.estimate.traffic, traffic);
    Footprint& memory = totals.memory[stage % totals.memory.size()];
    const std::int64_t live = std::max(memory.peak_bytes - memory.weight_bytes - memory.optimizer_bytes,
                                       own.memory.peak_bytes - own.memory.weight_bytes - own.memory.optimizer_bytes);
    memory.weight_bytes += own.memory.weight_bytes;
    memory.optimizer_bytes += own.memory.optimizer_bytes;
    memory.peak_bytes = memory.weight_bytes + memory.optimizer_bytes + live;
  }
  totals.estimate.communication += crossings_of(plan.whole, plan.pipeline->partition);
  return totals;
}

// The stages run at once, so every figure is a rank's mean.
Totals training_totals(Plan& plan) {
  const auto& [task, assignment, program, step, unstaged] = plan.whole;
  const Partition& partition = plan.pipeline->partition;
  StagedSteps steps(task, assignment);
  const PipelineFigures figures = steps.run(partition, assignment.step);
  Totals totals = totals_of(plan, steps.likenesses(partition));
  for (std::size_t rank = 0; rank < totals.memory.size(); ++rank)
    totals.memory[rank].peak_bytes = figures.peak_bytes[rank];

  Estimate& estimate = totals.estimate;
  for (const double bytes : tied_bytes(task, assignment, partition))
    estimate.communication += {bytes > 0 ? task.pipelining.seconds(bytes) : 0, bytes};
  estimate.communication.seconds /= task.pipelining.ranks;
  for (Traffic& traffic : estimate.traffic) traffic.cost.seconds /= task.pipelining.ranks;
  estimate.compute_seconds = figures.timing.compute;
  estimate.hidden_seconds = estimate.communication.seconds - figures.timing.exposed;
  estimate.launch_seconds = figures.timing.launch;
  estimate.bubble_seconds = figures.timing.bubble;
  return totals;
}

// The batch goes through the stages in turn, so their times add up.
Totals inference_totals(Plan& plan) {
  std::vector<std::int32_t> stages(plan.pipeline->partition.size());
  std::iota(stages.begin(), stages.end(), 0);
  return totals_of(plan, stages);
}

}  // namespace

void add_pipeline(Plan& plan, const std::vector<bool>& is_anchored, const std::vector<std::int32_t>& starts) {
  const std::int32_t ranks = plan.whole.task.pipelining.ranks;
  Pipeline& pipeline = plan.pipeline.emplace(Pipeline{partition_at(plan.whole.task, is_anchored, starts)});
  auto [estimate, memory] = plan.whole.step ? training_totals(plan) : inference_totals(plan);
  estimate.communication.bytes /= ranks;
  for (Traffic& traffic : estimate.traffic) {
    traffic.cost.bytes /= ranks;
    traffic.count = ceil_div(traffic.count, ranks);
  }
  std::ranges::stable_sort(estimate.traffic, std::greater{}, [](const Traffic& each) { return each.cost.seconds; });
  estimate.memory = std::ranges::max(memory, {}, &Footprint::peak_bytes);
  for (const Footprint& own : memory) {
    pipeline.peak_bytes.push_back(own.peak_bytes);
    estimate.memory.weight_bytes = std::max(estimate.memory.weight_bytes, own.weight_bytes);
  }
  pipeline.estimate = std::move(estimate);
}

Stage stage_of(const Plan& plan, std::int32_t stage) {
  const StagePart& part = plan.pipeline->partition[stage];
  Task task = task_of(plan.whole.task, part);
  SearchResult found = realise(task, assignment_of(plan.whole.task, plan.whole.assignment, part, task));
  return {std::move(task), std::move(found.assignment), std::move(found.program), std::move(found.step),
          std::move(found.estimate)};
}

}  // namespace shardwright
