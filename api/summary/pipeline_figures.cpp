#include "api/summary/pipeline_figures.h"

#include <fmt/core.h>

#include "core/support/text.h"

namespace shardwright {
namespace {

// A long pipeline shows only its first and last so many stages, which are the ones that differ.
constexpr std::size_t kStagesAtEachEnd = 8;

Json names_of(const BoundGraph& graph, const std::vector<TensorId>& ids) {
  Json names = Json::array();
  for (const TensorId id : ids) names.push_back(graph.name_of(id));
  return names;
}

Json receives_of(const BoundGraph& graph, const StagePart& part) {
  Json all = Json::array();
  for (const auto& [tensor, from, to, has_gradient] : part.received)
    all.push_back({{"tensor", graph.name_of(tensor)}, {"from", from}, {"has_gradient", has_gradient}});
  return all;
}

Json sends_of(const Task& task, const StagePart& part) {
  Json all = Json::array();
  std::map<TensorId, std::size_t> places;
  for (const Crossing& crossing : part.sent) {
    const auto [place, is_new] = places.try_emplace(crossing.tensor, all.size());
    if (is_new) {
      all.push_back({{"tensor", task.graph.name_of(crossing.tensor)},
                     {"to", Json::array()},
                     {"has_gradient", task.load && task.load->has_gradient(crossing.tensor)}});
    }
    all[place->second]["to"].push_back(crossing.to);
  }
  return all;
}

// By its first and last parameters, in the order in which they are read.
std::string extent_of(const BoundGraph& graph, const StagePart& part) {
  std::vector<TensorId> read;
  for (const std::int32_t node : part.nodes) {
    std::ranges::copy_if(graph.nodes[node].inputs, std::back_inserter(read), [&](TensorId id) {
      return node >= part.first_node && id != kAbsent && graph.graph->tensors[id].role == Role::parameter;
    });
  }
  if (read.empty()) return "";
  return graph.name_of(read[0]) + (read.back() == read[0] ? "" : " to " + graph.name_of(read.back()));
}

}  // namespace

Json pipeline_to_json(const Plan& plan) {
  const Task& task = plan.whole.task;
  const Pipeline& pipeline = *plan.pipeline;
  const StepOptions& options = plan.whole.assignment.step;
  Json stages = Json::array();
  for (const StagePart& part : pipeline.partition) {
    const std::size_t rank = stages.size() % task.pipelining.ranks;
    stages.push_back({{"rank", rank},
                      {"weights", names_of(task.graph, part.stored)},
                      {"inputs", names_of(task.graph, part.inputs)},
                      {"outputs", names_of(task.graph, part.outputs)},
                      {"receives", receives_of(task.graph, part)},
                      {"sends", sends_of(task, part)},
                      {"seconds", pipeline.stage_seconds[stages.size()]},
                      {"peak_bytes", pipeline.peak_bytes[rank]}});
  }
  return {{"ranks", task.pipelining.ranks},
          {"virtual_stages", options.virtual_stages},
          {"schedule", name_of(options.schedule)},
          {"microbatches", options.microbatches},
          {"bubble_seconds", pipeline.estimate.bubble_seconds},
          {"stages", std::move(stages)}};
}

std::string pipeline_text(const Plan& plan) {
  const Estimate& estimate = plan.estimate();
  const std::string stages = fmt::format("{} stages on {} copies of the mesh", plan.pipeline->partition.size(),
                                         plan.whole.task.pipelining.ranks);
  if (!plan.whole.step) return stages + ", which the batch goes through in turn";
  return fmt::format("{}, by the schedule {}; the bubble is {}, or {:.1f}% of a step", stages,
                     name_of(plan.whole.assignment.step.schedule), seconds_text(estimate.bubble_seconds),
                     estimate.seconds() > 0 ? 100 * estimate.bubble_seconds / estimate.seconds() : 0.0);
}

std::vector<Row> stage_rows(const Plan& plan) {
  const Pipeline& pipeline = *plan.pipeline;
  const std::size_t count = pipeline.partition.size(), ranks = pipeline.peak_bytes.size();
  std::vector<Row> rows{{"Stage", "Copy", "Time", "Copy's peak", "Weights"}};
  for (std::size_t stage = 0; stage < count; ++stage) {
    if (stage == kStagesAtEachEnd && count > 2 * kStagesAtEachEnd) {
      rows.push_back({"..."});
      stage = count - kStagesAtEachEnd;
    }
    rows.push_back({std::to_string(stage), std::to_string(stage % ranks), seconds_text(pipeline.stage_seconds[stage]),
                    bytes_text(pipeline.peak_bytes[stage % ranks]),
                    extent_of(plan.whole.task.graph, pipeline.partition[stage])});
  }
  return rows;
}

}  // namespace shardwright
