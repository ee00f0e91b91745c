#include "api/summary/plan_table.h"

#include <fmt/core.h>

#include "api/summary/pipeline_figures.h"
#include "api/summary/summary.h"
#include "api/summary/table.h"
#include "api/summary/training_figures.h"
#include "core/support/text.h"
#include "planner/control/nesting.h"

namespace shardwright {
namespace {

constexpr std::size_t kMostListed = 6;

// "seq=1, past=64..4096, total=65..4097 (derived)"
std::string lengths_text(const std::vector<Length>& lengths) {
  std::string text;
  for (const auto& [name, typical, longest, origin] : std::span(lengths).first(std::min(lengths.size(), kMostListed))) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", name, typical);
    if (longest > typical) text += fmt::format("..{}", longest);
    if (origin != Length::Origin::given) text += origin == Length::Origin::derived ? " (derived)" : " (assumed)";
  }
  return lengths.size() > kMostListed ? fmt::format("{}, and {} more", text, lengths.size() - kMostListed) : text;
}

std::vector<Row> setting_rows(const std::string& model, const Plan& plan) {
  const Stage& stage = plan.whole;
  std::vector<Row> rows{
      {"Model", fmt::format("{}, {} nodes", model, model_of(stage.task.graph).nodes.size())},
      {"Mesh", fmt::format("{}, on the cluster {}", stage.task.machine.mesh().text(), plan.request.cluster.name)}};
  if (!stage.task.graph.lengths.empty()) rows.push_back({"Lengths", lengths_text(stage.task.graph.lengths)});
  if (plan.recipe) rows.push_back({"Recipe", to_text(*plan.recipe)});
  if (plan.request.training) rows.push_back({"Training", training_text(plan)});
  if (plan.pipeline) rows.push_back({"Pipeline", pipeline_text(plan)});
  return rows;
}

std::vector<Row> time_rows(const Plan& plan) {
  const Estimate& estimate = plan.estimate();
  const bool hides = estimate.hidden_seconds > 0;
  const std::string launches = estimate.launch_seconds > 0
                                   ? fmt::format(", {} waiting for launches", seconds_text(estimate.launch_seconds))
                                   : "";
  const std::string bubble = estimate.bubble_seconds > 0
                                 ? fmt::format(", {} waiting for other stages", seconds_text(estimate.bubble_seconds))
                                 : "";
  std::vector<Row> rows{{"Time", fmt::format("{} a step, estimated: {} of compute, {} of {}collectives{}",
                                             seconds_text(estimate.seconds()), seconds_text(estimate.compute_seconds),
                                             seconds_text(std::max(estimate.exposed_seconds(), 0.0)),
                                             hides ? "exposed " : "", launches + bubble)}};
  if (hides)
    rows.push_back(
        {"", fmt::format("another {} of collectives is hidden behind compute", seconds_text(estimate.hidden_seconds))});
  if (plan.lower_bound_seconds > 0) {
    const double gap = 100 * (1 - plan.lower_bound_seconds / estimate.seconds());
    rows.push_back({"", fmt::format("no plan in the search space is {}faster",
                                    gap < 0.005 ? "" : fmt::format("more than {:.2f}% ", gap))});
  }
  const std::string speed = plan.request.training ? throughput_text(throughput_of(plan)) : "";
  if (!speed.empty()) rows.push_back({"Speed", speed});
  return rows;
}

std::string figures_table(const std::string& model, const Plan& plan) {
  const Estimate& estimate = plan.estimate();
  const Footprint& memory = estimate.memory;
  const bool trains = plan.request.training.has_value();
  const std::string state =
      trains ? fmt::format(" and {} gradients and optimiser state", bytes_text(memory.optimizer_bytes)) : "";
  std::vector<Row> rows = setting_rows(model, plan);
  rows.emplace_back();
  std::ranges::move(time_rows(plan), std::back_inserter(rows));
  rows.push_back(
      {"Memory", fmt::format("{} a device at the peak{}, {} of it weights{}; the limit is {}",
                             bytes_text(memory.peak_bytes), trains ? ", estimated" : "",
                             bytes_text(memory.weight_bytes), state, bytes_text(plan.request.memory_limit()))});
  rows.push_back({"Traffic", fmt::format("{} received by a device", bytes_text(estimate.communication.bytes))});
  return table_text(rows);
}

std::string baselines_table(const Plan& plan) {
  const std::vector<Row> rows = baseline_rows(plan);
  return rows.empty() ? "" : "\n" + table_text(rows);
}

std::string traffic_table(const Stage& stage, const Estimate& estimate) {
  std::vector<Row> rows{{}, {"Collective", "Over", "Count", "Received", "Time", "Largest"}};
  for (const Traffic& each : estimate.traffic) {
    rows.push_back({std::string(name_of(each.kind)), stage.task.machine.mesh().text(each.group),
                    std::to_string(each.count), bytes_text(each.cost.bytes), seconds_text(each.cost.seconds),
                    stage.task.graph.name_of(each.largest)});
  }
  return estimate.traffic.empty() ? "" : table_text(rows);
}

std::string ends_table(const Stage& stage) {
  const BoundGraph& bound = stage.task.graph;
  std::vector<Row> rows{{}};
  for (const auto& [kind, ids] : {std::pair{"Input", &bound.inputs}, std::pair{"Output", &bound.outputs}}) {
    for (const TensorId id : std::span(*ids).first(std::min(ids->size(), kMostListed))) {
      rows.push_back({kind, bound.name_of(id), to_text(bound.types[id]), held_layout_text(stage, id)});
    }
    if (ids->size() > kMostListed)
      rows.push_back({kind, fmt::format("and {} more, which --json lists", ids->size() - kMostListed)});
  }
  return table_text(rows);
}

std::string trials_table(const std::vector<MeshTrial>& trials) {
  std::vector<Row> rows{{}, {"Mesh", "Time", "Memory"}};
  for (const MeshTrial& trial : std::span(trials).first(std::min(trials.size(), kMostListed))) {
    const std::optional<Baseline>& figures = trial.figures;
    rows.push_back(figures ? Row{trial.text(), seconds_text(figures->seconds), bytes_text(figures->peak_bytes)}
                           : Row{trial.text(), trial.refusal.substr(0, trial.refusal.find(". "))});
  }
  return trials.empty() ? "" : table_text(rows);
}

}  // namespace

std::string plan_table(const std::string& model, const Plan& plan, const std::vector<MeshTrial>& trials) {
  const Stage& stage = plan.whole;
  const std::string stages = plan.pipeline ? "\n" + table_text(stage_rows(plan)) : "";
  return figures_table(model, plan) + baselines_table(plan) + stages + traffic_table(stage, plan.estimate()) +
         ends_table(stage) + trials_table(trials);
}

}  // namespace shardwright
