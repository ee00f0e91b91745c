#include "planner/pipeline/schedule.h"

#include <algorithm>

#include "core/support/refusal.h"
#include "core/tensor/tensor_type.h"

namespace shardwright {
namespace {

// A rank takes a round of microbatches through each of its stages in turn. A round of fewer than there are ranks would
// leave them idle.
std::int32_t round_count(std::int32_t ranks, std::int32_t microbatches) { return std::max(microbatches / ranks, 1); }

std::vector<Turn> turns_one_way(Pass pass, std::int32_t rank, std::int32_t ranks, std::int32_t virtual_stages,
                                std::int32_t microbatches) {
  std::vector<Turn> turns;
  const std::int64_t rounds = round_count(ranks, microbatches);
  for (std::int64_t round = 0; round < rounds; ++round) {
    for (std::int32_t i = 0; i < virtual_stages; ++i) {
      const std::int32_t stage = rank + ranks * (pass == Pass::forward ? i : virtual_stages - 1 - i);
      for (std::int64_t each = round * microbatches / rounds; each < (round + 1) * microbatches / rounds; ++each)
        turns.push_back({stage, static_cast<std::int32_t>(each), pass});
    }
  }
  return turns;
}

}  // namespace

std::string_view name_of(Pass pass) {
  return pass == Pass::forward ? "forward" : pass == Pass::backward ? "backward" : "weights";
}

std::vector<std::vector<Turn>> turns_of(Schedule schedule, std::int32_t ranks, std::int32_t virtual_stages,
                                        std::int32_t microbatches) {
  if (virtual_stages > 1 && schedule != Schedule::interleaved)
    refuse("virtual_stages={} needs schedule=interleaved, not {}", virtual_stages, name_of(schedule));
  if (3.0 * ranks * virtual_stages * microbatches > kMostTurns)
    refuse("{} stages and {} microbatches are above the limit of {} turns", std::int64_t{ranks} * virtual_stages,
           microbatches, kMostTurns);
  const std::int64_t longest_round = ceil_div(microbatches, round_count(ranks, microbatches));
  const bool is_2p = schedule == Schedule::zero_bubble_2p;  // No rank then holds more than 2p microbatches.
  const std::int64_t depth = virtual_stages > 1 || is_2p ? 2 : 1;

  std::vector<std::vector<Turn>> all(ranks);
  for (std::int32_t rank = 0; rank < ranks; ++rank) {
    const std::vector<Turn> forward = turns_one_way(Pass::forward, rank, ranks, virtual_stages, microbatches);
    const std::vector<Turn> backward = turns_one_way(Pass::backward, rank, ranks, virtual_stages, microbatches);
    // Each backward turn comes so many after its forward one, and its weights' so many after that.
    const std::int64_t warm_up = (virtual_stages - 1) * longest_round + depth * (ranks - 1 - rank);
    const std::int64_t delay = is_2p ? std::int64_t{2} * ranks * rank / std::max(ranks - 1, 1) : rank,
                       count = std::ssize(forward);
    for (std::int64_t i = 0; i < count + warm_up + delay; ++i) {
      const auto has = [&](std::int64_t index) { return index >= 0 && index < count; };
      if (has(i)) all[rank].push_back(forward[i]);
      if (has(i - warm_up)) all[rank].push_back(backward[i - warm_up]);
      if (defers_weights(schedule) && has(i - warm_up - delay))
        all[rank].push_back({rank, backward[i - warm_up - delay].microbatch, Pass::weights});
    }
  }
  return all;
}

}  // namespace shardwright
