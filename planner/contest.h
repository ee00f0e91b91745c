// The best plan so far, over several meshes, and what each gave.
#pragma once

#include <functional>

#include "core/support/refusal.h"
#include "planner/meshes.h"

namespace shardwright {

class Contest {
 public:
  // `find` gives that mesh's plan, or none, or refuses. Returns whether the mesh has the best plan so far.
  bool enter(const Mesh& mesh, std::int64_t pipeline_ranks, const std::function<std::optional<Plan>()>& find);
  // For a mesh of which no plan was made. Of two trials of a mesh, the faster is kept.
  void note(MeshTrial trial);

  // That of the best plan so far, when it covers less than the contest does. A plan as fast that has one then wins.
  void drop_bound();

  const std::optional<Plan>& best() const { return best_; }
  // Infinite while there is no plan.
  double seconds() const;

  // Refuses if no mesh has a plan.
  MeshSearch result(std::int64_t devices) &&;

 private:
  std::optional<Plan> best_;
  std::vector<MeshTrial> trials_;
  std::optional<Refusal> refusal_;
};

}  // namespace shardwright
