#include "hosts/common/emit_plan.h"

#include "api/summary/summary.h"
#include "core/layout/varying.h"
#include "core/support/refusal.h"
#include "hosts/common/emit.h"
#include "planner/control/nesting.h"
#include "planner/dynamic/dynamic_graph.h"
#include "planner/stages.h"

namespace shardwright {
namespace {

BoundaryTensor boundary_tensor(const Stage& stage, TensorId id) {
  const BoundGraph& bound = stage.task.graph;
  BoundaryTensor tensor{bound.name_of(id), bound.types[id].shape, held_layout_text(stage, id)};
  for (const Varying& varying : bound.types[id].varying) {
    if (bound.dynamic->formulas[bound.dynamic->tensors[id].shape[varying.dim]].is_guessed) {
      tensor.shape[varying.dim] = kUnknown;
    } else {
      tensor.symbols[varying.dim] = symbol_of(bound.graph->tensors[id], varying.dim);
    }
  }
  tensor.splits_length = cuts_lengths(bound.types[id], stage.assignment.held[id][0].splits);
  if (const auto pair = std::ranges::find(bound.carried, id, &Carried::output); pair != bound.carried.end())
    tensor.feeds = bound.name_of(pair->input);
  return tensor;
}

// Of one forward pass, which is all that the programs hold even when the plan's estimate is of a training step.
CallEstimate estimate_of(const Stage& stage) {
  CallEstimate estimate;
  for (const LengthExchange& each : length_exchanges(stage.program, stage.task.graph, stage.task.machine))
    estimate.collectives.push_back({CollectiveKind::all_reduce, each.cost.seconds});
  for (const Program::Step& step : stage.program.steps) {
    const double runs = runs_at(stage.task.graph, step.moment);
    if (const auto* compute = std::get_if<Program::Compute>(&step.action)) {
      estimate.compute_seconds += runs * compute->cost->compute_seconds;
      for (const InnerCollective& each : compute->cost->collectives)
        estimate.collectives.push_back(
            {each.kind, runs * stage.task.machine.collective(each.kind, each.group, each.received_bytes).seconds});
    } else if (const auto* transfer = std::get_if<Program::Transfer>(&step.action)) {
      for (const MoveStep& each : *transfer->move) {
        if (each.collective) {
          estimate.collectives.push_back({*each.collective, runs * each.cost.seconds});
        } else {
          estimate.compute_seconds += runs * each.cost.seconds;
        }
      }
    }
  }
  return estimate;
}

// No kernel of a model file communicates, so a paired call gathers the operands that would have come to it.
Program program_of(const Stage& stage) {
  const auto is_paired = [](const Strategy& strategy) { return strategy.paired.has_value(); };
  if (std::ranges::none_of(stage.assignment.strategies, is_paired)) return stage.program;
  const BoundGraph& bound = stage.task.graph;
  Assignment assignment = stage.assignment;
  for (std::size_t node = 0; node < bound.nodes.size(); ++node) {
    Strategy& strategy = assignment.strategies[node] = unpaired(assignment.strategies[node]);
    if (objection(bound.binding_of(bound.nodes[node]).map, strategy)) strategy = {};
  }
  return lower(bound, assignment, stage.task.machine);
}

StagePrograms programs_of(const std::shared_ptr<Stage>& stage) {
  stage->program = program_of(*stage);
  return {[stage](Rank rank) { return instantiate(stage->program, stage->task.graph, rank); }, estimate_of(*stage)};
}

std::vector<std::string> names_of(const BoundGraph& bound, const std::vector<TensorId>& ids) {
  std::vector<std::string> names;
  names.reserve(ids.size());
  for (const TensorId id : ids) names.push_back(bound.name_of(id));
  return names;
}

StagePrograms stage_programs(const Plan& plan, std::int32_t stage) {
  const BoundGraph& bound = plan.whole.task.graph;
  const StagePart& part = plan.pipeline->partition[stage];
  if (part.outputs.empty() && part.sent.empty())
    refuse("stage {} gives nothing, and no model file can say that", stage);
  StagePrograms programs = programs_of(std::make_shared<Stage>(stage_of(plan, stage)));
  programs.inputs = names_of(bound, part.inputs);
  programs.outputs = names_of(bound, part.outputs);
  for (const Crossing& crossing : part.received)
    programs.received.emplace_back(bound.name_of(crossing.tensor), crossing.from);
  return programs;
}

}  // namespace

void emit_plan(const ModelFile& model, const Plan& plan, const std::filesystem::path& folder) {
  const Stage& whole = plan.whole;
  if (whole.assignment.step.virtual_stages > 1)
    refuse("a plan with virtual stages cannot be emitted; give a recipe with virtual_stages=1");
  Programs programs{.mesh = whole.task.machine.mesh(), .nesting = whole.task.graph.nesting.get()};
  for (const TensorId id : model.graph().inputs) programs.inputs.push_back(boundary_tensor(whole, id));
  for (const TensorId id : model.graph().outputs) programs.outputs.push_back(boundary_tensor(whole, id));
  if (!plan.pipeline) programs.stages.push_back(programs_of(std::make_shared<Stage>(whole)));
  for (std::int32_t stage = 0; plan.pipeline && stage < plan.pipeline->partition.size(); ++stage)
    programs.stages.push_back(stage_programs(plan, stage));
  emit(model, programs, folder);
}

}  // namespace shardwright
