// The search space: the strategies of a call and the layouts of a tensor on a mesh.
//
// MatMul on tp=2 has four strategies: nothing split, or `tp` on m, k or n. An operand that may arrive as a pending sum
// adds one that passes the sum on.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "core/strategy/cuts.h"
#include "core/strategy/strategy.h"

namespace shardwright {

enum class Unevenness : std::uint8_t {
  none,    // For hosts that need every split to divide.
  single,  // One axis on a digit that it does not divide.
  nested,  // Or several, while each still has something to cut.
  useful,  // Or any that make the longest shard shorter, unless a part of the axis does the same evenly.
  any,     // However many shards come out empty.
};

// For each axis of a division: the factor that it splits, or one of the two places below.
using Placement = FactorIds;
inline constexpr FactorId kIdle = -1, kPassing = std::numeric_limits<FactorId>::max();

struct SearchSpace {
  // Each entry divides the mesh into axes or parts of them, which are placed independently.
  std::vector<Axes> divisions;
  Unevenness unevenness = Unevenness::single;
  // Whether axes may share a digit in any order, or only in the mesh's.
  bool any_order = true;
  // Whether an axis that is a multiple of a digit may lend it a part wherever the digit lies, or only on a leading one.
  bool overflows_anywhere = false;
  bool pairs = false;  // Whether the host runs paired strategies.
  // If above 1, a causal ring's factors may also be dealt out to so many ranks, a position at a time.
  std::int64_t stripes = 1;
  // If it is not empty, there is one division, and its axes go only there.
  Placement placement;
};

// Whether any strategy that is listed splits the factor.
bool may_split(const FactorMap& map, FactorId factor);

// The space for a mesh, widened so that it holds the `given` layouts.
SearchSpace search_space(const Mesh& mesh, std::span<const Layout> given);

// The same for a whole graph. It has every split that shortens a shard, so that pins which do add nothing to it.
SearchSpace planning_space(const Mesh& mesh, std::span<const Layout> pinned);

// The valid strategies, the one that splits nothing first. `cuts` has an entry for each factor. Bit i of `may_pend`
// says that input i can arrive as a pending sum.
std::vector<Strategy> enumerate_strategies(const FactorMap& map, std::span<const Cuts> cuts, std::uint64_t may_pend,
                                           const SearchSpace& space);

// The layouts with nothing pending, the replicated one first. `cuts` has an entry for each dimension.
std::vector<Layout> enumerate_layouts(const Shape& shape, std::span<const Cuts> cuts, const SearchSpace& space);

// Every layout that can be written with whole axes alone, as [a*b, _, c] is, however little of them divides.
std::vector<Layout> whole_axis_layouts(const Shape& shape, const Mesh& mesh);

}  // namespace shardwright
