#include "planner/plan.h"

#include "core/support/refusal.h"
#include "core/support/text.h"
#include "planner/bind/bodies.h"
#include "planner/mesh_planner.h"
#include "planner/step_search/tuning.h"

namespace shardwright {
namespace {

void check_microbatches(const Task& task, std::int32_t count) {
  if (count < 1 || count > kMostMicrobatches)
    refuse("there cannot be {} microbatches; the limit is {}", count, kMostMicrobatches);
  if (count == 1) return;
  const std::int64_t batch = batch_of(task.graph);
  if (batch == 0 || batch % count != 0) refuse("a batch of {} does not fall into {} microbatches", batch, count);
  const Trace rows = trace_batch(task.graph, task.uses, count);
  for (const auto& [id, layout] : task.pins) {
    const std::optional<Split>& digit = rows.tensors[id];
    if (!digit || std::ranges::all_of(layout.splits, [&](const Split& split) { return separate(split, *digit); }))
      continue;
    refuse("the pin of {} leaves a rank a part of the batch that does not fall into {} microbatches",
           in_quotes(task.graph.name_of(id)), count);
  }
}

void check_pins(const Task& task) {
  for (const auto& [tensor, layout] : task.pins) {
    if (const std::optional<Ability> missing = task.abilities_for(tensor).missing_for(layout, task.machine.mesh())) {
      refuse("the pin of {} needs {}, which the host cannot express there", in_quotes(task.graph.name_of(tensor)),
             in_quotes(name_of(*missing)));
    }
  }
}

void check_options(const Task& task, const StepOptions& options) {
  constexpr std::int32_t kMostChunks = 1 << 10;
  check_microbatches(task, options.microbatches);
  if (options.loss_chunks < 1 || options.loss_chunks > (task.load->loss_start == kAbsent ? 1 : kMostChunks))
    refuse("this model's loss cannot run in {} chunks", options.loss_chunks);
}

Pipelining pipelining_of(const Task& task, const Request& request, std::int32_t ranks) {
  std::vector<Mesh::Named> named = task.machine.mesh().named();
  named.insert(named.begin(), {"pp", ranks});
  const Machine all(Mesh(std::move(named)), request.cluster);
  return {ranks, all.link(all.mesh().axis(0)), request.stage_pins,
          task.load ? trace_batch(task.graph, task.uses, batch_of(task.graph)) : Trace()};
}

}  // namespace

BoundGraph bind_request(const Graph& graph, const Registry& registry, const Request& request) {
  const auto bind = [&](const Graph& flat, BoundaryBinder* boundaries) {
    return bind_graph(flat, registry, request.dims, request.dynamic, request.longest, boundaries);
  };
  if (!request.may_inline) return bind(graph, nullptr);
  return bind_with_bodies(graph, request.pins, request.training ? "a backward pass is not planned inside them" : "",
                          bind);
}

Task make_task(const BoundGraph& bound, const Mesh& mesh, const Request& request, std::vector<TensorId> kept,
               std::int32_t pipeline_ranks) {
  PinnedLayouts pins = resolve_pins(request.pins, bound, mesh);
  for (const auto& [tensor, layout] : pins) kept.push_back(tensor);
  Task task{
      Machine(mesh, request.cluster), pruned(bound, kept), {}, std::move(pins), {}, request.overhead, request.log};
  task.graph.carried = resolve_carries(request.carry, bound);
  share_pins(task.graph, mesh, task.pins);
  task.uses = uses_of(task.graph);
  task.expressible = request.expressible;
  check_pins(task);
  if (request.training) {
    if (!request.longest.empty())
      refuse("a training step is planned at one length; give the longest as the typical one");
    task.load = describe_workload(task.graph, task.uses, *request.training);
    check_microbatches(task, request.training->microbatches.value_or(1));
  }
  if (pipeline_ranks > 1) task.pipelining = pipelining_of(task, request, pipeline_ranks);
  return task;
}

SearchSpace search_space_of(const Task& task, const Request& request) {
  std::vector<Layout> pinned;
  pinned.reserve(task.pins.size());
  for (const auto& [tensor, layout] : task.pins) pinned.push_back(layout);
  SearchSpace space = planning_space(task.machine.mesh(), pinned);
  if (!task.expressible.boundary.has(Ability::uneven) && !task.expressible.inside.has(Ability::uneven))
    space.unevenness = Unevenness::none;
  space.pairs = request.may_pair || request.recipe || (task.load && !task.load->is_mirrored());
  return space;
}

Plan make_plan(const BoundGraph& bound, const Mesh& mesh, const Request& request) {
  MeshPlanner planner(bound, mesh, request);
  Plan plan = planner.best_plan(recipe_axes_of(mesh)).value();
  require_fit(plan);
  plan.one_device = planner.one_device();
  return plan;
}

Plan make_plan(Task task, Assignment assignment, const Request& request, double lower_bound_seconds) {
  for (const auto& [output, input] : task.graph.carried) {
    if (assignment.held[output][0] != assignment.held[input][0]) {
      refuse("{} is carried to {}, and has another layout", in_quotes(task.graph.name_of(output)),
             in_quotes(task.graph.name_of(input)));
    }
  }
  if (task.load) {
    check_options(task, assignment.step);
    complete_gradients(task, assignment);
  }
  SearchResult found = realise(task, std::move(assignment));
  found.lower_bound_seconds = lower_bound_seconds;
  return plan_of(std::move(task), std::move(found), request);
}

}  // namespace shardwright
