// Choosing the mesh as well.
#pragma once

#include <string>
#include <vector>

#include "planner/plan.h"

namespace shardwright {

// The ways to lay that many devices out as dp x tp that suit the cluster: `tp` stays within a host, and of two that
// differ only in their axes' names there is one. The names are only names; the search decides what each axis splits.
std::vector<Mesh> meshes_for(std::int64_t devices, const Cluster& cluster, bool names_matter);

struct MeshTrial {
  Mesh mesh;  // Of one stage.
  std::int64_t pipeline_ranks = 1;
  std::optional<Baseline> figures;
  std::string refusal;  // If there are no figures.

  std::string text() const;
};

struct MeshSearch {
  Plan best;
  std::vector<MeshTrial> trials;  // The fastest first, and those without a plan last.
};

// Refuses if no mesh has a plan.
MeshSearch plan_for_devices(const BoundGraph& bound, std::int64_t devices, Request request);

// The best plan that follows `request.recipe`. Without `devices`, a count of ranks that the recipe
// leaves out is 1. With training, the backward pass is planned, and the recipe's keys replace the request's
// microbatches, recomputation and execution where it has them; refuses if the two contradict each other.
MeshSearch plan_for_recipe(const BoundGraph& bound, std::optional<std::int64_t> devices, Request request);

}  // namespace shardwright
