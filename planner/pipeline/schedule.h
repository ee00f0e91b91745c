// A pipeline's schedule, as data: the order in which each rank takes its stages' microbatches.
//
// Stage s runs on rank s % ranks. Under 1F1B on two ranks, with three microbatches:
//
//   rank 0   F0 F1 B0 F2 B1 B2
//   rank 1   F0 B0 F1 B1 F2 B2
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "planner/training/recipe.h"

namespace shardwright {

// Of all the ranks' turns together.
inline constexpr std::int64_t kMostTurns = 1 << 22;

enum class Pass : std::uint8_t {
  forward,
  backward,
  weights,  // The weights' gradients, which a zero-bubble schedule leaves out of `backward`.
};

std::string_view name_of(Pass pass);

struct Turn {
  std::int32_t stage;
  std::int32_t microbatch;
  Pass pass;
};

inline bool defers_weights(Schedule schedule) {
  return schedule == Schedule::zero_bubble_1p || schedule == Schedule::zero_bubble_2p;
}

// By rank. The order cannot deadlock if sends do not block. Only `interleaved` takes more than one virtual stage.
std::vector<std::vector<Turn>> turns_of(Schedule schedule, std::int32_t ranks, std::int32_t virtual_stages,
                                        std::int32_t microbatches);

}  // namespace shardwright
