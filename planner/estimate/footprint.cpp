#include "planner/estimate/footprint.h"

#include <future>

#include "core/support/refusal.h"
#include "cost/memory.h"
#include "planner/control/body_spans.h"
#include "planner/estimate/counted_ranks.h"

namespace shardwright {
namespace {

std::vector<Succession> successions_of(const BoundGraph& bound, const RankProgram& program) {
  const auto place = [](const std::vector<TensorId>& ports, TensorId tensor) {
    return std::ranges::find(ports, tensor) - ports.begin();
  };
  std::vector<Succession> all;
  all.reserve(bound.carried.size());
  for (const auto& [output, input] : bound.carried)
    all.push_back({program.inputs[place(bound.inputs, input)], program.outputs[place(bound.outputs, output)]});
  return all;
}

Footprint rank_footprint(const Task& task, const Program& program, Rank rank) {
  const RankProgram own = instantiate_typical(program, task.graph, rank);
  const std::optional<RankProgram> longest = instantiate_longest(program, task.graph, rank);
  Memory memory =
      memory_of(longest ? *longest : own, successions_of(task.graph, own), lives_with_bodies(task.graph, own));
  Overhead overhead = task.overhead ? task.overhead(own, task.graph.nesting.get()) : Overhead();
  memory.weight_bytes += overhead.constant_bytes;
  memory.live_by_moment.resize(task.graph.nodes.size());
  overhead.bytes_by_moment.resize(task.graph.nodes.size());
  for (std::size_t moment = 0; moment < memory.live_by_moment.size(); ++moment) {
    memory.live_by_moment[moment] += overhead.bytes_by_moment[moment];
    memory.live_bytes = std::max(memory.live_bytes, memory.live_by_moment[moment]);
  }
  Footprint footprint{.weight_bytes = memory.weight_bytes, .peak_bytes = memory.peak_bytes(), .rank = rank};
  footprint.live_by_moment = std::move(memory.live_by_moment);
  for (const LocalValue& value : memory.live) footprint.live.push_back({value.tensor, bytes_of(value.type)});
  return footprint;
}

Footprint larger(Footprint a, Footprint b) {
  if (b.peak_bytes > a.peak_bytes) std::swap(a, b);
  a.weight_bytes = std::max(a.weight_bytes, b.weight_bytes);
  std::ranges::transform(a.live_by_moment, b.live_by_moment, a.live_by_moment.begin(), std::ranges::max);
  return a;
}

Footprint largest_footprint(const Task& task, const Program& program, std::span<const Rank> ranks) {
  Footprint largest = rank_footprint(task, program, ranks[0]);
  for (const Rank rank : ranks.subspan(1)) largest = larger(std::move(largest), rank_footprint(task, program, rank));
  return largest;
}

// A collective of flat pieces takes a few instructions for each member of its group, on every rank.
void check_size(const Program& program) {
  constexpr std::int64_t kMostPieces = 1 << 21;
  std::int64_t pieces = 0;
  for (const Program::Step& step : program.steps) {
    const auto* transfer = std::get_if<Program::Transfer>(&step.action);
    if (!transfer) continue;
    for (const MoveStep& each : *transfer->move) {
      if (each.is_flat()) pieces += group_size(each.group);
    }
  }
  if (pieces > kMostPieces) {
    refuse(
        "the plan's reshards would have a device pack {} pieces, which is above the limit of {}; pin the weights, "
        "or allow more memory",
        pieces, kMostPieces);
  }
}

}  // namespace

Footprint program_footprint(const Task& task, const Program& program) {
  check_size(program);
  const std::vector<Rank> ranks = ranks_to_count(task, program);
  const auto count = [&](std::span<const Rank> some) { return largest_footprint(task, program, some); };
  if (ranks.size() == 1) return count(ranks);
  const std::size_t half = ranks.size() / 2;
  std::future<Footprint> later = std::async(std::launch::async, count, std::span(ranks).subspan(half));
  Footprint earlier = count(std::span(ranks).first(half));
  return larger(std::move(earlier), later.get());
}

}  // namespace shardwright
