#pragma once

#include <functional>
#include <vector>

#include "core/program/primitives.h"

namespace shardwright {

struct Nesting;

// What a host's writer adds to a rank's program: constants such as a slice's bounds, and detours through other dtypes.
struct Overhead {
  std::int64_t constant_bytes = 0;
  std::vector<std::int64_t> bytes_by_moment;
};

// The nesting is null unless bodies are inlined.
using OverheadOf = std::function<Overhead(const RankProgram&, const Nesting*)>;

}  // namespace shardwright
