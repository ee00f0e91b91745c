#pragma once

#include <span>
#include <vector>

#include "core/program/primitives.h"

namespace shardwright {

struct Memory {
  std::int64_t weight_bytes = 0;  // Stored slices and constants.
  // The most that is live at any instruction, its operands and results included. An input lives until its last use,
  // and an output to the end.
  std::int64_t live_bytes = 0;
  std::vector<LocalValue> live;              // The values that make it up.
  std::vector<std::int64_t> live_by_moment;  // The most at any instruction of each moment.

  std::int64_t peak_bytes() const { return weight_bytes + live_bytes; }
};

// An output that takes an input's place.
struct Succession {
  ValueId input;
  ValueId output;
};

// For each value, the instructions at which it is live. Stored slices and constants have none.
std::vector<Interval> lives_of(const RankProgram& program);

// Of the two in a succession, only the larger counts while both are live.
Memory memory_of(const RankProgram& program, std::span<const Succession> successions = {});
Memory memory_of(const RankProgram& program, std::span<const Succession> successions, std::vector<Interval> lives);

}  // namespace shardwright
