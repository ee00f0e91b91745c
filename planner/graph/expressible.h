// What a host can express. The search offers it nothing else.
#pragma once

#include <array>
#include <optional>
#include <set>
#include <string_view>

#include "core/strategy/strategy.h"

namespace shardwright {

// What a plan may need beyond whole axes that cut dimensions into equal blocks.
enum class Ability : std::uint8_t {
  uneven,   // Shards of unequal lengths.
  strided,  // [3*tp]
  parts,    // [tp/2, tp%2]
  pending,  // A reduction that stays pending beyond the node that makes it.
  windows,  // An operand of which each rank reads an interval of its own, as with a halo.
  steps,    // A rule's steps in place of the operator's own kernel.
};

// In the order of the enumerators.
inline constexpr std::array<std::string_view, 6> kAbilityNames{"uneven",  "strided", "parts",
                                                               "pending", "windows", "steps"};

inline std::string_view name_of(Ability ability) { return kAbilityNames[static_cast<std::size_t>(ability)]; }

// By default a host has every ability.
struct Abilities {
  std::set<Ability> lacking;

  bool has(Ability ability) const { return !lacking.contains(ability); }
  // The first that the layout needs and the host lacks.
  std::optional<Ability> missing_for(const Layout& layout, const Mesh& mesh) const;
  bool allow(const Call& call, const FactorMap& map, const Strategy& strategy, const Mesh& mesh) const;

  bool operator==(const Abilities&) const = default;
};

struct Expressible {
  Abilities boundary;  // For inputs, outputs, stored tensors and an optimiser's state.
  Abilities inside;

  bool operator==(const Expressible&) const = default;

  void forbid(Ability ability) {
    boundary.lacking.insert(ability);
    inside.lacking.insert(ability);
  }
};

}  // namespace shardwright
