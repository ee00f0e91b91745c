// The planner's front door: bind -> candidates -> solve -> lower.
//
//   const BoundGraph bound = bind_request(graph, registry, request);
//   const Plan plan = make_plan(bound, Mesh::parse("dp=2,tp=4"), request);
//   const RankProgram first = instantiate(plan.whole.program, plan.whole.task.graph, 0);
#pragma once

#include <optional>
#include <vector>

#include "core/strategy/enumerate.h"
#include "planner/bind/carry.h"
#include "planner/estimate/estimate.h"
#include "planner/pipeline/partition.h"
#include "solver/solve.h"

namespace shardwright {

struct Request {
  Cluster cluster;
  std::vector<Pin> pins;
  Dims dims;
  std::optional<std::int64_t> memory;  // In place of the cluster's.
  std::optional<Training> training;
  Expressible expressible;
  OverheadOf overhead;
  solver::Options solver;
  Log log;
  std::vector<std::string> dynamic;  // Those of `dims` that are only costed at their values.
  Dims longest;                      // For some of those, the value at which memory is counted.
  std::vector<Carry> carry;
  std::optional<Recipe> recipe;  // Only for plan_for_recipe(). In a plan's request, what the user gave.
  RecipeChoices choices;
  bool may_stage = false;  // Whether plan_for_devices() tries pipelines, a split sequence and split experts.
  StagePins stage_pins;
  bool may_pair = false;   // Whether the host runs paired strategies. A planned backward pass or a recipe implies it.
  bool may_inline = true;  // Whether it takes collectives inside branches and loops.

  // On a plan's peak. Training leaves the runtime its reserve of the device's memory.
  std::int64_t memory_limit() const {
    const double usable = cluster.device.memory - (training ? cluster.runtime.reserve : 0);
    return memory.value_or(static_cast<std::int64_t>(std::max(usable, 0.0)));
  }
};

// A graph, or one stage of it, lowered for the devices of one mesh.
struct Stage {
  Task task;
  Assignment assignment;
  Program program;                  // The forward pass.
  std::optional<StepProgram> step;  // For training.
  Estimate estimate;
};

// Another way to run the same step, to show what the search gained.
struct Baseline {
  std::optional<Recipe> recipe;
  double seconds = 0;
  std::int64_t peak_bytes = 0;  // Above the limit if it does not fit, and then the least found.
};

struct Pipeline {
  Partition partition;
  std::vector<double> stage_seconds;     // Each stage's own work in a step.
  std::vector<std::int64_t> peak_bytes;  // By pipeline rank.
  Estimate estimate;                     // It has only the totals, the traffic and the largest rank's memory.
};

struct Plan {
  Request request;
  Stage whole;  // With a pipeline it has all the stages' layouts, and its estimate is as if one mesh ran them all.
  double lower_bound_seconds = 0;
  // If the plan is one. It has every key, but without training none of those about gradients.
  std::optional<Recipe> recipe;
  // Beside a plan with a planned backward pass that was searched freely.
  std::optional<Baseline> best_recipe;  // If any fits.
  std::optional<Baseline> one_device;
  std::optional<Pipeline> pipeline;

  const Estimate& estimate() const { return pipeline ? pipeline->estimate : whole.estimate; }
};

inline Baseline baseline_of(const Plan& plan) {
  return {plan.recipe, plan.estimate().seconds(), plan.estimate().memory.peak_bytes};
}

// As bind_graph(), with the bodies that the request lets it plan inlined.
BoundGraph bind_request(const Graph& graph, const Registry& registry, const Request& request);

// `bound` is from bind_request(). Refuses, as "out_of_memory", a request for which no plan found fits.
Plan make_plan(const BoundGraph& bound, const Mesh& mesh, const Request& request);

// What is to run of `bound`: the nodes that the outputs, the pins and `kept` depend on.
Task make_task(const BoundGraph& bound, const Mesh& mesh, const Request& request, std::vector<TensorId> kept = {},
               std::int32_t pipeline_ranks = 1);

SearchSpace search_space_of(const Task& task, const Request& request);

// With no search. For training, an empty `equal_gradients`, or a tensor without `gradients`, stands for gradients that
// are pending wherever they can be.
Plan make_plan(Task task, Assignment assignment, const Request& request, double lower_bound_seconds);

}  // namespace shardwright
