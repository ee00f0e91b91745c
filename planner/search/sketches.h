// The search space of a wide mesh, whose tables would be too large to fill, seen from afar.
//
// Strategies and layouts with the same sketches (reshard/move_floor.h) become one choice, which costs and holds no more
// than any of them. That relaxation is small. Its minimum is a bound for the whole space, and its solution shows
// which few candidates are worth their true costs.
#pragma once

#include <set>
#include <vector>

#include "planner/search/choices.h"

namespace shardwright {

// Whether the tables of these candidates are too large.
bool is_wide(const Task& task, const Candidates& candidates);

// Some of the candidates.
struct Shortlist {
  std::vector<std::vector<bool>> strategies;  // By class, then by choice.
  // For each set of layouts in which tensors are held, those to keep though no strategy on the list has them.
  std::set<std::pair<ChoicesId, std::int32_t>> held;

  // At first it has only the strategies that split nothing.
  explicit Shortlist(const Candidates& candidates);

  // Adds the strategies of a mesh of two axes, for each way to join the outer axes into one and the inner into another.
  void add_two_axis_strategies(const Candidates& candidates, const Mesh& mesh);
  // Adds what the assignment chose.
  void add(const Candidates& candidates, const Assignment& assignment);

  Candidates select(const Task& task, Candidates candidates) const;
};

class Sketched {
 public:
  // It refers to `task`.
  Sketched(const Task& task, const Candidates& candidates);

  // These can be formulated and solved, but make no assignment.
  const Candidates& candidates() const { return sketches_; }

  // Adds all that a solution's choices stand for.
  void add_to(Shortlist& list, const Formulation& formulation, const Choices& choices) const;

 private:
  ChoicesId sketched(ChoicesId id);
  ChoicesId distinct(ChoicesId id);
  void add_class(const Task& task, const NodeClass& all);

  Candidates whole_;
  Candidates sketches_;
  std::vector<std::vector<std::int32_t>> merged_into_;  // By class, then by the whole space's choice.
  absl::flat_hash_map<ChoicesId, ChoicesId> sketched_;  // With an entry for each of the whole space's choices.
  absl::flat_hash_map<ChoicesId, ChoicesId> distinct_;  // With each sketch once.
};

}  // namespace shardwright
