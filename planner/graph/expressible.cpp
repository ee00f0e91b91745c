#include "planner/graph/expressible.h"

#include <algorithm>

namespace shardwright {
namespace {

bool is_strided(const Layout& layout) {
  return std::ranges::any_of(layout.splits,
                             [&](const Split& split) { return !is_contiguous(on_dim(layout.splits, split.dim)); });
}

bool uses_ability(const Layout& layout, Ability ability, const Mesh& mesh) {
  switch (ability) {
    case Ability::uneven: return !is_even(layout);
    case Ability::strided: return is_strided(layout);
    case Ability::parts: {
      const auto is_part = [&](Axis axis) { return axis != mesh.axis(axis.index); };
      return std::ranges::any_of(layout.splits, is_part, &Split::axis) || std::ranges::any_of(layout.pending, is_part);
    }
    case Ability::pending: return !layout.pending.empty();
    case Ability::windows: return !layout.windows.empty();
    case Ability::steps: return false;
  }
  return false;
}

}  // namespace

std::optional<Ability> Abilities::missing_for(const Layout& layout, const Mesh& mesh) const {
  const auto found = std::ranges::find_if(lacking, [&](Ability each) { return uses_ability(layout, each, mesh); });
  return found == lacking.end() ? std::nullopt : std::optional(*found);
}

bool Abilities::allow(const Call& call, const FactorMap& map, const Strategy& strategy, const Mesh& mesh) const {
  if (lacking.empty()) return true;
  if (!has(Ability::steps) && decomposition_for(map, strategy)) return false;
  if (!has(Ability::pending) && !strategy.passing.empty()) return false;
  // Any host may split a reduction and finish it at once.
  const auto suits = [&](const Layout& layout) {
    return std::ranges::none_of(
        lacking, [&](Ability each) { return each != Ability::pending && uses_ability(layout, each, mesh); });
  };
  for (int i = 0; i < map.inputs.size(); ++i) {
    if (map.inputs[i].use == Use::tensor && !suits(input_layout(call, map, strategy, i))) return false;
  }
  for (int i = 0; i < map.outputs.size(); ++i) {
    if (map.outputs[i].use == Use::tensor && !suits(output_layout(map, strategy, i))) return false;
  }
  return true;
}

}  // namespace shardwright
