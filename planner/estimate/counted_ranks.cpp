#include "planner/estimate/counted_ranks.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "cost/memory.h"
#include "reshard/emit_move.h"

namespace shardwright {
namespace {

// Up to here every rank is looked at.
constexpr int kMostRanksCounted = 32;
// Up to so many steps on all of those together, each one's whole program is counted.
constexpr std::size_t kMostStepsCounted = 30'000;

// Whether the ranks' parts in it differ in more than offsets and groups.
bool ranks_differ(const Program& program, const Program::Transfer& transfer) {
  const Layout* from = &program.values[transfer.operand].layout;
  for (const MoveStep& each : *transfer.move) {
    const bool zeroes = !each.collective && each.result.pending != from->pending;
    if (zeroes || each.collective == CollectiveKind::exchange || !is_even(each.result)) return true;
    from = &each.result;
  }
  return false;
}

// One of each distinct move.
std::vector<const Program::Transfer*> differing_transfers(const Program& program) {
  std::vector<const Program::Transfer*> found;
  absl::flat_hash_set<const Move*> seen;
  for (const Program::Step& step : program.steps) {
    const auto* transfer = std::get_if<Program::Transfer>(&step.action);
    if (transfer && seen.insert(transfer->move.get()).second && ranks_differ(program, *transfer))
      found.push_back(transfer);
  }
  return found;
}

// On a large mesh the first, second and last along each axis stand for the rest.
std::vector<Rank> sample_of(const Mesh& mesh) {
  std::vector<Rank> ranks{0};
  for (const Axis axis : mesh.axes()) {
    const std::size_t before = ranks.size();
    for (std::int32_t coordinate = 1; coordinate < axis.size; ++coordinate) {
      if (mesh.devices() > kMostRanksCounted && coordinate > 1 && coordinate + 1 < axis.size) continue;
      for (std::size_t i = 0; i < before; ++i) ranks.push_back(ranks[i] + coordinate * axis.stride);
    }
  }
  return ranks;
}

// For each transfer: the rank's result, and the most that is live if the operand dies and if it stays.
std::vector<std::int64_t> needs_of(const Task& task, const Program& program,
                                   const std::vector<const Program::Transfer*>& transfers, Rank rank) {
  std::vector<std::int64_t> needs;
  for (const Program::Transfer* transfer : transfers) {
    const Program::Value& from = program.values[transfer->operand];
    const TensorType& type = task.graph.types[from.tensor];
    Builder builder;
    const ValueId operand = builder.input({type.dtype, local_shape(from.layout, type.shape, rank)});
    const ValueId result = emit_move(builder, operand, type.shape, from.layout, *transfer->move, rank);
    needs.push_back(bytes_of(builder.type(result)));
    RankProgram alone = std::move(builder).finish({result});
    needs.push_back(memory_of(alone).live_bytes);
    alone.outputs.push_back(operand);
    needs.push_back(memory_of(alone).live_bytes);
  }
  return needs;
}

}  // namespace

std::vector<Rank> ranks_to_count(const Task& task, const Program& program) {
  const std::vector<const Program::Transfer*> transfers = differing_transfers(program);
  if (transfers.empty()) return {0};
  std::vector<Rank> ranks = sample_of(task.machine.mesh());
  if (ranks.size() * program.steps.size() <= kMostStepsCounted) return ranks;

  // A rank is left out if another needs as much for every move. It may still have a few more bytes of constants.
  using Needs = std::vector<std::int64_t>;
  std::vector<std::pair<Rank, Needs>> kept;
  const auto covers = [](const Needs& a, const Needs& b) { return std::ranges::equal(a, b, std::greater_equal()); };
  for (const Rank rank : ranks) {
    Needs own = needs_of(task, program, transfers, rank);
    if (std::ranges::any_of(kept, [&](const auto& other) { return covers(other.second, own); })) continue;
    std::erase_if(kept, [&](const auto& other) { return other.first != 0 && covers(own, other.second); });
    kept.emplace_back(rank, std::move(own));
  }
  ranks.clear();
  for (const auto& [rank, needs] : kept) ranks.push_back(rank);
  return ranks;
}

}  // namespace shardwright
