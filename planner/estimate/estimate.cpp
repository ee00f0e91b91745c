#include "planner/estimate/estimate.h"

#include <algorithm>

#include "planner/control/nesting.h"
#include "planner/estimate/simulate.h"
#include "planner/estimate/step_memory.h"
#include "planner/step/work.h"

namespace shardwright {
namespace {

using SiteKind = CommunicationSite::Kind;

// A collective in a branch counts in full, and costs that branch's share.
struct Times {
  std::int64_t count;
  double costed = static_cast<double>(count);
};

Traffic traffic_of(CollectiveKind kind, const Axes& group, Cost once, Times times, TensorId tensor) {
  return {kind,   sorted(group), times.count, {times.costed * once.seconds, times.costed * once.bytes},
          tensor, once.bytes};
}

void add(Estimate& estimate, CommunicationSite site, Traffic traffic, bool is_counted = true) {
  add(estimate.sites[site], traffic);
  estimate.communication += traffic.cost;
  if (!is_counted) traffic.count = 0;
  add(estimate.traffic, traffic);
}

void add_inner(Estimate& estimate, const Task& task, std::int32_t node, const InnerCollective& inner, Times times) {
  const Cost once = task.machine.collective(inner.kind, inner.group, inner.received_bytes);
  add(estimate, {SiteKind::steps, node},
      traffic_of(inner.kind, inner.group, once, times, std::ranges::max(task.graph.nodes[node].outputs)));
}

void add_transfers(Estimate& estimate, const Task& task, const StepProgram& program, std::span<const Step> together) {
  for (const Message& message : messages_of(task.machine, program, together)) {
    const Step& step = *message.step;
    const TensorId tensor = program.values[step.results[0]].tensor;
    const Traffic traffic =
        traffic_of(*message.move->collective, message.move->group, message.cost, {program.runs(step)}, tensor);
    add(estimate, {step.phase == Phase::microbatch ? SiteKind::move : SiteKind::update, tensor}, traffic,
        message.leads);
    if (task.load->tensors[tensor].trained && step.purpose != Purpose::gather) add(estimate.updates[tensor], traffic);
  }
}

void sort_traffic(Estimate& estimate) {
  std::ranges::stable_sort(estimate.traffic, std::greater{}, [](const Traffic& each) { return each.cost.seconds; });
}

}  // namespace

void add(std::vector<Traffic>& all, const Traffic& more) {
  const auto entry = std::ranges::find_if(
      all, [&](const Traffic& each) { return each.kind == more.kind && each.group == more.group; });
  if (entry == all.end()) return all.push_back(more);
  entry->count += more.count;
  entry->cost += more.cost;
  if (more.largest_bytes > entry->largest_bytes)
    std::tie(entry->largest, entry->largest_bytes) = std::tie(more.largest, more.largest_bytes);
}

Estimate measure(const Task& task, const Program& program) {
  Estimate estimate{.node_seconds = std::vector<double>(task.graph.nodes.size()),
                    .memory = program_footprint(task, program)};
  for (const auto& [input, group, cost] : length_exchanges(program, task.graph, task.machine))
    add(estimate, {SiteKind::move, input}, traffic_of(CollectiveKind::all_reduce, group, cost, {1}, input));
  for (const Program::Step& step : program.steps) {
    const Times times{rounds_at(task.graph, step.moment), runs_at(task.graph, step.moment)};
    if (const auto* compute = std::get_if<Program::Compute>(&step.action)) {
      estimate.compute_seconds += estimate.node_seconds[compute->node] = times.costed * compute->cost->compute_seconds;
      for (const InnerCollective& inner : compute->cost->collectives)
        add_inner(estimate, task, compute->node, inner, times);
    } else if (const auto* transfer = std::get_if<Program::Transfer>(&step.action)) {
      const TensorId tensor = program.values[transfer->result].tensor;
      for (const MoveStep& each : *transfer->move) {
        if (each.collective)
          add(estimate, {SiteKind::move, tensor}, traffic_of(*each.collective, each.group, each.cost, times, tensor));
        if (!each.collective) estimate.compute_seconds += times.costed * each.cost.seconds;
      }
    }
  }
  sort_traffic(estimate);
  return estimate;
}

Estimate measure(const Task& task, const StepProgram& program) {
  Estimate estimate{.node_seconds = std::vector<double>(task.graph.nodes.size()),
                    .memory = step_footprint(task, program)};
  for (std::span<const Step> rest = program.steps; !rest.empty();) {
    const std::span<const Step> together = take_together(rest);
    const Step& step = together[0];
    if (step.is_transfer()) add_transfers(estimate, task, program, together);
    if (step.action == Action::update) estimate.updates.try_emplace(program.values[step.results[0]].tensor);
    if (step.node == kAbsent) continue;
    const Work& work = program.works[step.work];
    const CallCost& cost = *program.costs[step.node];
    estimate.node_seconds[step.node] += static_cast<double>(program.runs(step)) * kernel_cost(task, work, cost).seconds;
    for (const InnerCollective& inner : collectives_of(task, step.node, work, cost))
      add_inner(estimate, task, step.node, inner, {program.runs(step)});
  }
  sort_traffic(estimate);
  const Timing timing = simulate(task, program, &estimate.timeline);
  estimate.compute_seconds = timing.compute;
  estimate.hidden_seconds = estimate.communication.seconds - timing.exposed;
  if (estimate.hidden_seconds < 1e-9 * timing.exposed) estimate.hidden_seconds = 0;  // Only rounding.
  estimate.launch_seconds = timing.launch;
  return estimate;
}

}  // namespace shardwright
