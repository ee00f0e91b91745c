#include "api/explain/endpoints.h"
#include "api/explain/explanation.h"
#include "api/explain/wording.h"
#include "api/report/report.h"
#include "api/report/timeline_data.h"
#include "api/summary/pipeline_figures.h"
#include "api/summary/summary.h"
#include "api/summary/training_figures.h"
#include "core/layout/layout_text.h"

namespace shardwright {
namespace {

// Of a strided dimension. More would be too fine to see.
constexpr std::size_t kMostRunsDrawn = 16;

// For each dimension, the axes that cut it and the indices that each position along them holds.
Json picture_of(const TensorType& type, const Layout& layout, const Mesh& mesh) {
  Json dims = Json::array();
  for (int dim = 0; dim < type.shape.size(); ++dim) {
    const std::span<const Split> splits = on_dim(layout.splits, dim);
    const Axes axes = axes_of(splits);
    Json own = {{"extent", type.shape[dim]}, {"axes", Json::array()}, {"cut", false}};
    for (const Axis axis : axes) own["axes"].push_back({axis.stride, axis.size});
    for (std::int32_t position = 0; position < group_size(axes); ++position) {
      const Runs runs =
          local_indices(splits, std::max<std::int64_t>(type.shape[dim], 0), group_member(axes, 0, position));
      Json& piece = own["pieces"].emplace_back(Json::array());
      for (const Interval run : std::span(runs).first(std::min(runs.size(), kMostRunsDrawn)))
        piece.push_back({run.begin, run.end});
      if (runs.size() > kMostRunsDrawn) own["cut"] = true;
    }
    dims.push_back(std::move(own));
  }
  const std::string pending = layout.pending.empty() ? "" : mesh.text(layout.pending, ", ");
  return {{"type", to_text(type)},
          {"layout", to_text(layout, type.shape, mesh)},
          {"bytes", bytes_of({type.dtype, local_shape(layout, type.shape, 0)})},
          {"pending", pending},
          {"reduce", name_of(layout.reduction)},
          {"dims", std::move(dims)}};
}

// The time of each node, at one of its results.
std::vector<double> compute_by_tensor(const Stage& stage) {
  std::vector<double> seconds(stage.task.uses.size());
  for (std::size_t node = 0; node < stage.task.graph.nodes.size(); ++node)
    seconds[stage.task.graph.nodes[node].first_output()] = stage.estimate.node_seconds[node];
  return seconds;
}

// Tensors are rows of values, since a model has thousands.
void add_tensors(Json& data, const Stage& stage) {
  const BoundGraph& graph = stage.task.graph;
  const std::vector<double> compute = compute_by_tensor(stage);
  std::vector<double> traffic(compute.size());
  for (const auto& [site, each] : stage.estimate.sites) traffic[tensor_of(stage, site)] += total_of(each).seconds;

  absl::flat_hash_map<std::pair<TensorType, Layout>, std::size_t> places;
  Json tensors = Json::array(), pictures = Json::array();
  for (const auto& [tensor, layout, named] : stage.program.values) {
    if (!named || graph.folded[tensor]) continue;
    const auto [place, is_new] = places.try_emplace({graph.types[tensor], layout}, pictures.size());
    if (is_new) pictures.push_back(picture_of(graph.types[tensor], layout, stage.task.machine.mesh()));
    const std::int32_t producer = stage.task.uses[tensor].producer.node;
    const std::string module = module_of(stage, tensor);
    const std::string origin = producer != kAbsent         ? model_node(stage, producer).op
                               : graph.is_constant(tensor) ? "weight"
                                                           : "input";
    tensors.push_back(
        {graph.name_of(tensor), module, folded_path(module), origin, place->second, compute[tensor], traffic[tensor]});
  }
  data["tensors"] = std::move(tensors);
  data["pictures"] = std::move(pictures);
}

// At each node, the peak of the devices that run it.
std::vector<std::int64_t> stage_peaks(const Plan& plan) {
  const Pipeline& pipeline = *plan.pipeline;
  const std::size_t nodes = plan.whole.task.graph.nodes.size();
  std::vector<std::int64_t> curve((plan.whole.step ? 2 : 1) * nodes);
  for (std::size_t stage = 0; stage < pipeline.partition.size(); ++stage) {
    const std::int32_t first = pipeline.partition[stage].first_node;
    std::fill(curve.begin() + first, curve.end() - (plan.whole.step ? first : 0),
              pipeline.peak_bytes[stage % pipeline.peak_bytes.size()]);
  }
  return curve;
}

// All that a device holds, at each node in turn.
std::vector<std::int64_t> memory_curve(const Plan& plan) {
  if (plan.pipeline) return stage_peaks(plan);
  const Footprint& memory = plan.whole.estimate.memory;
  std::vector<std::int64_t> curve = memory.total_by_moment;
  for (const std::int64_t live : memory.live_by_moment)
    curve.push_back(std::min(memory.weight_bytes + live, memory.peak_bytes));
  return curve;
}

// Rows of a label and a sentence, worded as the summary's are.
std::vector<Row> step_facts(const Plan& plan) {
  std::vector<Row> rows;
  if (plan.recipe) rows.push_back({"Recipe", to_text(*plan.recipe)});
  if (plan.pipeline) {
    rows.push_back({"Pipeline", pipeline_text(plan)});
    const std::vector<Row> stages = stage_rows(plan);
    for (const Row& row : std::span(stages).subspan(1)) {
      if (row.size() > 1)
        rows.push_back(
            {"Stage " + row[0], fmt::format("{}: {} on copy {}, whose peak is {}", row[4], row[2], row[1], row[3])});
    }
  }
  if (!plan.request.training) return rows;
  rows.push_back({"Training", training_text(plan)});
  if (const std::string speed = throughput_text(throughput_of(plan)); !speed.empty()) rows.push_back({"Speed", speed});
  std::ranges::move(baseline_rows(plan), std::back_inserter(rows));
  return rows;
}

Json report_data(const Plan& plan, const std::string& model) {
  const Stage& stage = plan.whole;
  const Mesh& mesh = stage.task.machine.mesh();
  Json data = {{"model", model},
               {"cluster", plan.request.cluster.name},
               {"training", plan.request.training.has_value()},
               {"figures", estimate_to_json(plan)},
               {"facts", step_facts(plan)},
               {"limit", plan.request.memory_limit()},
               {"memory", memory_curve(plan)},
               {"warnings", stage.task.graph.warnings},
               {"explanation", json_of(explanation_of(plan, ""))},
               {"axes", Json::array()},
               {"nodes", Json::array()}};
  for (const auto& [name, size] : mesh.named()) data["axes"].push_back({name, size});
  for (std::int32_t node = 0; node < stage.task.graph.nodes.size(); ++node) {
    const Node& own = model_node(stage, node);
    data["nodes"].push_back(own.module.empty() ? own.op : own.module);
  }
  if (plan.request.training && !plan.pipeline) data["timeline"] = timeline_to_json(stage.estimate.timeline);
  add_tensors(data, stage);
  return data;
}

}  // namespace

StagedFile staged_report(const Plan& plan, const std::filesystem::path& path, const std::filesystem::path& model) {
  return {path, report_page(report_data(plan, model.empty() ? "A graph" : model.filename().string()))};
}

}  // namespace shardwright
