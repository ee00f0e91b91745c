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

  // A constant that is stored once, however many instructions read it. Equal ones have equal fingerprints.
  struct Shared {
    std::size_t fingerprint;
    std::int64_t bytes;
  };
  std::vector<Shared> shared;  // The program's own too.
};

// The nesting is null unless bodies are inlined.
using OverheadOf = std::function<Overhead(const RankProgram&, const Nesting*)>;

}  // namespace shardwright
