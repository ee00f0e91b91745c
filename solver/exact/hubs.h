// Minimising around hubs: variables, such as an attention mask, that every block of a chain is linked to. Those links,
// the spokes, give the blocks' variables too many neighbours to be eliminated, so they are taken out of the graph and
// accounted for separately.
#pragma once

#include <vector>

#include "solver/exact/minimiser.h"

namespace shardwright::solver {

class HubMinimiser {
 public:
  HubMinimiser(Tables& tables, const Graph& graph);

  bool has_hubs() const { return !spokes_.empty(); }
  // The variables that elimination leaves.
  std::size_t core_size() const { return rest_.order().core.size(); }

  // For the bound, each spoke is charged as if its hub made the choice that is cheapest for that spoke. For the
  // choices, it alternates between choosing the hubs given the rest, and the rest given the hubs.
  Minimum minimise(const Unaries& unaries, int passes);

 private:
  // Adds each spoke's cost to its other end, at the hub's cheapest choice for that spoke.
  Unaries with_free_hubs(Unaries unaries);
  // Adds each spoke's cost to its hub, at the other end's given choice.
  Unaries with_votes_for_hubs(Unaries unaries, const Choices& choices);
  // Holds the hubs to their given choices, and adds each spoke's cost at that choice to its other end.
  Unaries with_fixed_hubs(Unaries unaries, const Choices& choices);

  Tables& tables_;
  std::vector<Link> spokes_;  // In each, `first` is the hub.
  std::vector<VariableId> hubs_;
  Minimiser rest_;
};

}  // namespace shardwright::solver
