#include "planner/meshes.h"

#include "core/support/limits.h"
#include "planner/mesh_planner.h"
#include "planner/recipe_search.h"

namespace shardwright {
namespace {

Degrees degrees_of(const Mesh& mesh, std::int64_t pipeline_ranks = 1) {
  return {.dp = mesh.named()[0].size, .tp = mesh.named()[1].size, .pp = pipeline_ranks};
}

void keep_faster(std::optional<Baseline>& best, const std::optional<Baseline>& other) {
  if (other && (!best || other->seconds < best->seconds)) best = other;
}

// The batch goes through the stages in turn, so they win only where links are slow or nothing else fits.
void enter_inference_stages(Contest& contest, const BoundGraph& bound, std::int64_t devices, const Request& request) {
  const auto [work, blocks] = [&] {
    Request unpinned = request;
    unpinned.pins.clear();
    const Blocks found = find_blocks(make_task(bound, mesh_of({}), unpinned));
    double seconds = 0;
    for (const Block& block : found.blocks) seconds += block.seconds;
    return std::pair(seconds, std::ssize(found.blocks));
  }();
  for (std::int64_t ranks = 2; ranks <= std::min(devices, blocks); ++ranks) {
    if (devices % ranks != 0) continue;
    if (work * static_cast<double>(ranks) / static_cast<double>(devices) >= contest.seconds()) return;
    bool gains = !contest.best();
    for (const Mesh& mesh : meshes_for(devices / ranks, request.cluster, !request.pins.empty())) {
      const auto find = [&] {
        return MeshPlanner(bound, degrees_of(mesh, ranks), request).best_plan({}, contest.seconds());
      };
      gains = contest.enter(mesh, ranks, find) || gains;
    }
    if (!gains && devices / ranks <= request.cluster.host_devices) return;
  }
}

// The best recipe, and what the search can add to it. Returns that recipe's own figures.
std::optional<Baseline> enter_best_recipe(Contest& contest, const BoundGraph& bound, std::int64_t devices,
                                          const Request& request) {
  const Recipe recipe = request.may_stage ? Recipe() : Recipe{.cp = 1, .pp = 1, .ep = 1};
  const std::optional<Degrees> best =
      enter_recipes(contest, bound, request, recipe, degrees_for(bound, request, recipe, devices));
  if (!best) return std::nullopt;
  const Plan& found = *contest.best();
  const Baseline figures = baseline_of(found);
  contest.enter(mesh_of(*best), best->pp, [&] { return MeshPlanner(bound, *best, request).beyond_recipe(found); });
  return figures;
}

}  // namespace

std::string MeshTrial::text() const {
  return pipeline_ranks > 1 ? fmt::format("pp={},{}", pipeline_ranks, mesh.text()) : mesh.text();
}

std::vector<Mesh> meshes_for(std::int64_t devices, const Cluster& cluster, bool names_matter) {
  if (devices < 1 || devices > kMaxDevices) refuse("{} devices make no mesh; the limit is {}", devices, kMaxDevices);
  const bool spans_hosts = cluster.host_devices > 1 && devices > cluster.host_devices;
  const bool symmetric = !spans_hosts && !names_matter && cluster.axis_links.empty();
  std::vector<Mesh> meshes;
  for (std::int64_t inner = 1; inner <= devices; ++inner) {
    if (devices % inner != 0 || (spans_hosts && cluster.host_devices % inner != 0) ||
        (symmetric && inner * inner > devices))
      continue;
    meshes.emplace_back(std::vector<Mesh::Named>{{"dp", devices / inner}, {"tp", inner}});
  }
  return meshes;
}

MeshSearch plan_for_devices(const BoundGraph& bound, std::int64_t devices, Request request) {
  std::vector<Mesh> meshes = meshes_for(devices, request.cluster, !request.pins.empty());
  // Over many hosts the longest `tp` is the likeliest to win, and its plan then spares the search of the others.
  if (!request.training && devices > kMostDevicesAlwaysPlanned) std::ranges::reverse(meshes);
  pins_by_tensor(request.pins, bound);  // A name that matches nothing is no fault of any mesh.
  const bool has_recipes = request.training && request.training->backward == Backward::planned && request.pins.empty();
  if (request.solver.seconds) *request.solver.seconds /= static_cast<double>(meshes.size() + has_recipes);

  // Recipes come first, since they are quick to find and spare the free search of meshes that cannot beat them.
  Contest contest;
  std::optional<Baseline> best_recipe, one_device;
  if (has_recipes) best_recipe = enter_best_recipe(contest, bound, devices, request);
  contest.drop_bound();
  for (const Mesh& mesh : meshes) {
    contest.enter(mesh, 1, [&] {
      MeshPlanner planner(bound, mesh, request);
      if (!one_device) one_device = planner.one_device();
      std::optional<Plan> plan = planner.best_plan({axes_of(degrees_of(mesh))}, contest.seconds());
      if (plan) keep_faster(best_recipe, plan->best_recipe);
      return plan;
    });
  }
  if (request.may_stage && !request.training) enter_inference_stages(contest, bound, devices, request);
  MeshSearch search = std::move(contest).result(devices);
  search.best.best_recipe = best_recipe;
  search.best.one_device = one_device;
  return search;
}

MeshSearch plan_for_recipe(const BoundGraph& bound, std::optional<std::int64_t> devices, Request request) {
  const Recipe recipe = request.recipe.value_or(Recipe());
  const std::vector<Degrees> all = degrees_for(bound, request, recipe, devices);
  if (request.training) request.training = training_by(recipe, *request.training);
  if (all.size() == 1) {
    std::optional<Plan> plan = MeshPlanner(bound, all[0], request).best_recipe(axes_of(all[0]), recipe);
    if (!plan) {
      refuse("with dp={} a rank's rows do not fall into {} microbatches", all[0].dp,
             request.training->microbatches.value_or(1));
    }
    require_fit(*plan);
    return {std::move(*plan)};
  }
  pins_by_tensor(request.pins, bound);
  Contest contest;
  enter_recipes(contest, bound, request, recipe, all);
  return std::move(contest).result(*devices);
}

}  // namespace shardwright
