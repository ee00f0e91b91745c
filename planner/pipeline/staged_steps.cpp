#include "planner/pipeline/staged_steps.h"

#include <set>

namespace shardwright {
namespace {

std::size_t look_of(const Task& task, const Assignment& layouts, std::int32_t index) {
  const BoundNode& node = task.graph.nodes[index];
  const NodeTraining& own = task.load->nodes[index];
  std::size_t look = absl::HashOf(node.binding, layouts.strategies[index], layouts.equal_gradients[index],
                                  own.gradients, own.layer == kAbsent);
  for (const auto* ids : {&node.inputs, &node.outputs}) {
    for (const TensorId id : *ids) {
      if (id == kAbsent) continue;
      look = absl::HashOf(look, layouts.held[id], layouts.gradients[id], task.uses[id].readers.size());
      if (task.load->tensors[id].trained) look = absl::HashOf(look, layouts.states.at(id));
    }
  }
  return look;
}

std::vector<Hop> hops_of(const Task& task, const Assignment& layouts, const Partition& partition,
                         std::int32_t microbatches) {
  const auto& [ranks, link, pins, rows] = task.pipelining;
  std::vector<Hop> hops;
  for (const StagePart& part : partition) {
    const std::size_t first = hops.size();
    for (const auto& [tensor, from, to, has_gradient] : part.received) {
      auto hop = std::find_if(hops.begin() + first, hops.end(), [&](const Hop& each) { return each.from == from; });
      if (hop == hops.end()) hop = hops.insert(hop, {from, to});
      hop->has_gradient |= has_gradient;
      const double bytes = crossing_bytes(task, layouts, tensor) / (rows.tensors[tensor] ? microbatches : 1);
      if (from % ranks != to % ranks) hop->seconds += task.pipelining.seconds(bytes);
    }
  }
  return hops;
}

}  // namespace

StagedSteps::Kind::Kind(Task stage, const Assignment& layouts)
    : task(std::move(stage)), held(held_counts(layouts.held)), lowering(task, layouts) {}

StagedSteps::StagedSteps(const Task& task, const Assignment& layouts) : task_(task), layouts_(layouts) {
  for (std::int32_t node = 0; node < task.graph.nodes.size(); ++node) looks_.push_back(look_of(task, layouts, node));
}

std::vector<std::size_t> StagedSteps::signature_of(const StagePart& part) const {
  std::vector<std::size_t> signature{part.received.size(), part.sent.size(), part.outputs.size(), part.stored.size()};
  const NodeTraining* before = nullptr;
  for (const std::int32_t node : part.nodes) {
    const NodeTraining& own = task_.load->nodes[node];
    const NodeTraining& last = before ? *before : own;
    signature.push_back(looks_[node] + (own.unit != last.unit) + 2 * (own.bucket != last.bucket) +
                        4 * (own.layer != last.layer));
    before = &own;
  }
  for (const Crossing& crossing : part.received)
    signature.push_back(absl::HashOf(crossing_layout(task_, layouts_, crossing.tensor), crossing.has_gradient));
  return signature;
}

const std::vector<StagedSteps::Kind*>& StagedSteps::kinds_of(const Partition& partition) {
  std::vector<Kind*>& kinds = kinds_by_stage_[&partition];
  for (const StagePart& part : std::span(partition).subspan(kinds.size())) {
    std::unique_ptr<Kind>& kind = kinds_[signature_of(part)];
    if (!kind) {
      Task stage = task_of(task_, part);
      const Assignment layouts = assignment_of(task_, layouts_, part, stage);
      kind = std::make_unique<Kind>(std::move(stage), layouts);
    }
    kinds.push_back(kind.get());
  }
  return kinds;
}

std::vector<std::int32_t> StagedSteps::likenesses(const Partition& partition) {
  const std::vector<Kind*>& kinds = kinds_of(partition);
  std::vector<std::int32_t> firsts;
  firsts.reserve(kinds.size());
  for (const Kind* kind : kinds)
    firsts.push_back(static_cast<std::int32_t>(std::ranges::find(kinds, kind) - kinds.begin()));
  return firsts;
}

PipelineFigures StagedSteps::run(const Partition& partition, const StepOptions& options) {
  std::vector<StageFigures> stages;
  for (Kind* kind : kinds_of(partition)) {
    const StepOptions own = options_of(kind->task, options);
    auto known = std::ranges::find(kind->tried, own, [](const auto& each) { return each.first; });
    if (known == kind->tried.end()) {
      const StepProgram program = kind->lowering.lower(outline_step(kind->task, kind->held, own));
      known =
          kind->tried.insert(known, {own, {simulate_stage(kind->task, program), stage_memory(kind->task, program)}});
    }
    stages.push_back(known->second);
  }
  std::vector<double> tied = tied_bytes(task_, layouts_, partition);
  for (double& each : tied) each = each > 0 ? task_.pipelining.seconds(each) : 0;
  return play(stages, hops_of(task_, layouts_, partition, options.microbatches), tied, options);
}

double crossing_bytes(const Task& whole, const Assignment& layouts, TensorId tensor) {
  const TensorType& type = whole.graph.types[tensor];
  return static_cast<double>(
      bytes_of({type.dtype, local_shape(crossing_layout(whole, layouts, tensor), type.shape, 0)}));
}

std::vector<double> tied_bytes(const Task& whole, const Assignment& layouts, const Partition& partition) {
  std::vector<double> bytes(whole.pipelining.ranks);
  std::map<TensorId, std::set<std::size_t>> holders;
  for (std::size_t stage = 0; stage < partition.size(); ++stage) {
    for (const TensorId id : partition[stage].stored) {
      if (whole.load->tensors[id].trained && whole.uses[id].readers.size() > 1)
        holders[id].insert(stage % bytes.size());
    }
  }
  for (const auto& [id, ranks] : holders) {
    const TensorType& type = whole.graph.types[id];
    const auto shard = static_cast<double>(bytes_of({type.dtype, local_shape(layouts.states.at(id), type.shape, 0)}));
    for (const std::size_t rank : ranks) bytes[rank] += 2 * shard * (1 - 1 / static_cast<double>(ranks.size()));
  }
  return bytes;
}

}  // namespace shardwright
