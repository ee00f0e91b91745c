#include "api/summary/training_figures.h"

#include <fmt/core.h>

#include "core/support/text.h"
#include "planner/training/batch.h"

namespace shardwright {
namespace {

// A device's peak for the step's products, each at the rate of its dtype.
double peak_flops(const Stage& stage) {
  const Device& device = stage.task.machine.device();
  if (!device.sustained) return device.flops;
  const std::map<DType, double>& multiples = device.sustained->dtypes;
  double flops = 0, at_stated_peak = 0;
  for (const auto& cost : stage.step->costs) {
    if (cost->kernel != Kernel::product && cost->kernel != Kernel::attention) continue;
    const auto multiple = multiples.find(cost->dtype);
    flops += cost->flops;
    at_stated_peak += cost->flops / (multiple == multiples.end() ? 1 : multiple->second);
  }
  return flops > 0 ? device.flops * flops / at_stated_peak : device.flops;
}

std::string recompute_text(const StepOptions& step, std::int32_t layers, bool is_staged) {
  if (step.recompute == Recompute::none) return "recomputing nothing";
  const char* what = step.recompute == Recompute::attention   ? "attention's scores"
                     : step.recompute == Recompute::selective ? "cheap activations"
                                                              : "activations";
  if (!step.recomputed_layers || *step.recomputed_layers >= layers)
    return fmt::format("recomputing {}{}", what, layers > 1 ? fmt::format(" in all {} layers", layers) : "");
  return fmt::format("recomputing {} in {} of {} layers{}", what, *step.recomputed_layers,
                     is_staged ? "each stage's" : std::to_string(layers),
                     step.recompute == Recompute::full ? " and cheap ones in the rest" : "");
}

// "41,200", or "0.25" for a small one.
std::string rate_text(double rate) {
  if (rate < 100) return fmt::format("{:.3g}", rate);
  std::string digits = fmt::format("{:.0f}", rate);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string baseline_text(const Plan& plan, const Baseline& baseline) {
  if (baseline.peak_bytes > plan.request.memory_limit())
    return fmt::format("does not fit: it needs {}", bytes_text(baseline.peak_bytes));
  const double own = plan.estimate().seconds();
  return fmt::format("{} a step, {:.2f} times this plan's, in {}", seconds_text(baseline.seconds),
                     own > 0 ? baseline.seconds / own : 1.0, bytes_text(baseline.peak_bytes));
}

}  // namespace

Searched searched_in(const Plan& plan) {
  const Training& training = *plan.request.training;
  const Recipe given = plan.request.recipe.value_or(Recipe());
  return {!training.microbatches && !given.microbatch, !training.recompute && !given.recompute};
}

Throughput throughput_of(const Plan& plan) {
  const Stage& stage = plan.whole;
  const BoundGraph& bound = stage.task.graph;
  const double seconds = plan.estimate().seconds();
  if (seconds <= 0) return {};
  const double possible =
      seconds * stage.task.machine.mesh().devices() * stage.task.pipelining.ranks * peak_flops(stage);
  return {static_cast<double>(batch_of(bound)) / seconds, static_cast<double>(tokens_of(bound)) / seconds,
          model_flops(bound, *stage.task.load) / possible};
}

std::vector<NodeId> nodes_changed_by_microbatches(const Plan& plan) {
  const Task& task = plan.whole.task;
  if (plan.whole.assignment.step.microbatches == 1 || task.stage_rows) return {};
  return coupling_nodes(task.graph, trace_batch(task.graph, task.uses, batch_of(task.graph)));
}

std::string training_text(const Plan& plan) {
  const Stage& stage = plan.whole;
  const StepOptions& step = stage.assignment.step;
  const Searched searched = searched_in(plan);
  const auto note = [](bool is_searched) { return is_searched ? " (searched)" : ""; };
  return fmt::format("with {}, in {} microbatch{}{}, {}{}{}", name_of(plan.request.training->optimizer),
                     step.microbatches, step.microbatches == 1 ? "" : "es", note(searched.microbatches),
                     recompute_text(step, stage.task.load->layers, plan.pipeline.has_value()), note(searched.recompute),
                     step.loss_chunks > 1 ? fmt::format(", the loss in {} chunks (searched)", step.loss_chunks) : "");
}

std::string throughput_text(const Throughput& throughput) {
  std::string text = throughput.tokens_per_second > 0 ? rate_text(throughput.tokens_per_second) + " tokens a second"
                     : throughput.rows_per_second > 0 ? rate_text(throughput.rows_per_second) + " rows a second"
                                                      : "";
  if (throughput.utilisation > 0) {
    text += fmt::format("{}a model-flops utilisation of {:.1f}%", text.empty() ? "" : ", at ",
                        100 * throughput.utilisation);
  }
  return text;
}

std::vector<Row> baseline_rows(const Plan& plan) {
  std::vector<Row> rows;
  if (plan.best_recipe) {
    rows.push_back({"Best recipe", baseline_text(plan, *plan.best_recipe)});
    if (plan.best_recipe->recipe) rows.push_back({"", to_text(*plan.best_recipe->recipe)});
  }
  if (plan.one_device) rows.push_back({"One device", baseline_text(plan, *plan.one_device)});
  return rows;
}

}  // namespace shardwright
