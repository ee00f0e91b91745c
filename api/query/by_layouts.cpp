#include "api/query/by_layouts.h"

#include <cmath>

#include "api/json/program_json.h"
#include "api/query/by_counts.h"
#include "core/layout/layout_text.h"
#include "core/layout/typed_layout.h"
#include "core/strategy/enumerate.h"
#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "reshard/propagate.h"

namespace shardwright {
namespace {

using GivenLayouts = std::vector<std::optional<Layout>>;

constexpr std::int64_t kMostListedRuns = 1 << 20;
constexpr std::int64_t kMostListedPlacements = 1 << 16;

// For answers that spell out a rank's indices. Rank 0 has the most.
void require_few_runs(const Layout& layout) {
  for (const Split& split : layout.splits) {
    // There is a run for each value that the rank holds of the digits above this one.
    Splits above;
    std::ranges::copy_if(on_dim(layout.splits, split.dim), std::back_inserter(above),
                         [&](const Split& other) { return other.end() <= split.outer; });
    if (const std::int64_t runs = local_extent(above, split.outer, 0); runs > kMostListedRuns) {
      refuse("a rank holds {} separate runs of dimension {}, which is above the limit of {}", runs, split.dim,
             kMostListedRuns);
    }
  }
}

void require_few_strategies(const FactorMap& map, const Mesh& mesh) {
  int factors = 0;
  for (FactorId factor = 0; factor < map.factors.size(); ++factor) factors += may_split(map, factor) ? 1 : 0;
  if (std::pow(factors + 1, mesh.axes().size()) > kMostListedPlacements) {
    refuse("the ways to put {} axes on {} factors are above the limit of {} for a list; give an input a layout",
           mesh.axes().size(), factors, kMostListedPlacements);
  }
}

void require_known(const TensorType& type) {
  if (!is_known(type.shape))
    refuse("the shape {} has an unknown extent, and layouts need all of them", to_text(type.shape));
}

Layout layout_from(const Json& text, const TensorType& type, const Mesh& mesh) {
  return layout_for(text_from(text, "a layout"), type, mesh);
}

GivenLayouts given_layouts(const Json& query, const BoundCall& bound, const Mesh& mesh) {
  GivenLayouts given(bound.call.inputs.size());
  for (std::size_t input = 0; input < given.size(); ++input) {
    at_place([&] { return fmt::format("input {}", input); },
             [&] {
               const TensorType& type = bound.map.inputs[input].type;
               require_known(type);
               if (const Json* text = find_field(query["inputs"][input], "layout"))
                 given[input] = layout_from(*text, type, mesh);
             });
  }
  return given;
}

Json move_json(const Move& move, const Shape& shape, const Mesh& mesh) {
  Json steps = Json::array();
  for (const MoveStep& step : move) {
    steps.push_back({{"op", name_of(step)},
                     {"over", mesh.text(sorted(step.group))},
                     {"layout", to_text(step.result, shape, mesh)},
                     {"bytes", step.cost.bytes},
                     {"seconds", step.cost.seconds}});
  }
  return steps;
}

LayoutSharding layout_sharding(const BoundCall& bound, const Candidate& candidate, const GivenLayouts& given,
                               const Machine& machine, Rank rank) {
  const auto& [call, map] = bound;
  const auto tensor = [&](const TensorType& type, const Layout& layout) {
    return LayoutSharding::Tensor{type, layout, local_shape(layout, type.shape, rank)};
  };
  LayoutSharding sharding{.forward = {candidate.cost.collectives.begin(), candidate.cost.collectives.end()},
                          .seconds = candidate.cost.total(machine).seconds,
                          .counts = counts_of(map, candidate.strategy)};
  for (int index = 0; index < given.size(); ++index) {
    std::optional<LayoutSharding::Tensor>& input = sharding.inputs.emplace_back();
    if (!call.inputs[index]) continue;
    input = tensor(map.inputs[index].type, input_layout(call, map, candidate.strategy, index));
    if (given[index] && *given[index] != input->layout)
      input->move = plan_move(input->type, *given[index], input->layout, machine);
  }
  for (int index = 0; index < map.outputs.size(); ++index)
    sharding.outputs.push_back(tensor(map.outputs[index].type, output_layout(map, candidate.strategy, index)));
  sharding.local = local_arguments({call, map, candidate.strategy, rank});
  return sharding;
}

Json layout_sharding_json(const LayoutSharding& sharding, const Mesh& mesh) {
  const auto tensor_entry = [&](const LayoutSharding::Tensor& tensor) {
    Json entry = {{"shape", json_of(tensor.type.shape)},
                  {"dtype", name_of(tensor.type.dtype)},
                  {"layout", to_text(tensor.layout, tensor.type.shape, mesh)},
                  {"local_shape", json_of(tensor.local_shape)}};
    if (tensor.move) entry["move"] = move_json(*tensor.move, tensor.type.shape, mesh);
    return entry;
  };
  Json result = {{"inputs", Json::array()}, {"outputs", Json::array()}, {"forward", Json::array()}};
  for (const auto& input : sharding.inputs) result["inputs"].push_back(input ? tensor_entry(*input) : Json());
  for (const auto& output : sharding.outputs) result["outputs"].push_back(tensor_entry(output));
  for (const InnerCollective& inner : sharding.forward) {
    Json& step = result["forward"].emplace_back(
        Json{{"op", name_of(inner.kind)}, {"over", mesh.text(inner.group)}, {"bytes", inner.received_bytes}});
    if (inner.kind == CollectiveKind::all_reduce) step["reduce"] = name_of(inner.reduction);
  }
  result["seconds"] = sharding.seconds;
  if (sharding.counts) result["strategy"] = counts_json(*sharding.counts);
  add_local_arguments(result, sharding.local);
  return result;
}

// For each dimension, the axes that cut it into blocks. Null if the layout is strided.
Json blocks_json(const Layout& layout, const Shape& shape, const Mesh& mesh) {
  Json dims = Json::array();
  for (int dim = 0; dim < shape.size(); ++dim) {
    const std::span<const Split> splits = on_dim(layout.splits, dim);
    if (!is_contiguous(splits)) return nullptr;
    Json& axes = dims.emplace_back(Json::array());
    for (const Axis axis : axes_of(splits))
      axes.push_back({{"name", mesh.text(axis)}, {"size", axis.size}, {"stride", axis.stride}});
  }
  return dims;
}

}  // namespace

LayoutsAnswer answer_by_layouts(const QueryContext& context, const Json& query) {
  allow_keys(query, "the query", {"op", "inputs", "attrs", "opset", "outputs", "mesh", "rank", "steps"});
  const BoundCall bound = bind_query(context.registry, query, "");
  const Machine machine(mesh_from(field(query, "mesh")), context.cluster);
  const Mesh& mesh = machine.mesh();
  if (mesh.axes().size() > kMaxSearchedAxes)
    refuse("the mesh {} is above the limit of {} axes", mesh.text(), kMaxSearchedAxes);
  const Rank rank = rank_in(mesh, integer_field(query, "rank", 0));
  const GivenLayouts given = given_layouts(query, bound, mesh);
  for (const TensorMap& output : bound.map.outputs) require_known(output.type);
  const bool steps = flag_field(query, "steps", true);

  LayoutsAnswer answer{mesh, to_text(bound.map), warning_for(bound.map)};
  if (std::ranges::any_of(given, &std::optional<Layout>::has_value)) {
    answer.result =
        layout_sharding(bound, best_candidate(bound.call, bound.map, given, machine, steps), given, machine, rank);
    return answer;
  }
  require_few_strategies(bound.map, mesh);
  std::vector<LayoutSharding> all;
  for (const Candidate& candidate : candidates_for(bound.call, bound.map, given, machine, steps))
    all.push_back(layout_sharding(bound, candidate, given, machine, rank));
  answer.result = std::move(all);
  return answer;
}

Json answer_shard(const Json& request) {
  allow_keys(request, "shard", {"shape", "mesh", "layout", "rank"});
  const Mesh mesh = mesh_from(field(request, "mesh"));
  const Rank rank = rank_in(mesh, integer_field(request, "rank", 0));
  const TensorType type = type_from(request);
  require_known(type);
  const Layout layout = layout_from(field(request, "layout"), type, mesh);
  require_few_runs(layout);
  return {{"shape", json_of(local_shape(layout, type.shape, rank))},
          {"indices", json_of(local_indices(layout, type.shape, rank))},
          {"even", is_even(layout)},
          {"blocks", blocks_json(layout, type.shape, mesh)},
          {"pending", group_members(layout.pending, rank)},
          {"reduce", name_of(layout.reduction)},
          {"copies", group_members(sorted(without(mesh.axes(), used_axes(layout))), rank)}};
}

ReshardAnswer answer_reshard(const QueryContext& context, const Json& request) {
  allow_keys(request, "reshard", {"shape", "dtype", "mesh", "from", "to", "rank"});
  const Machine machine(mesh_from(field(request, "mesh")), context.cluster);
  const TensorType type = type_from(request);
  require_known(type);
  const Layout from = layout_from(field(request, "from"), type, machine.mesh());
  const Layout to = layout_from(field(request, "to"), type, machine.mesh());
  const Json* rank = find_field(request, "rank");
  if (rank) {
    require_few_runs(from);
    require_few_runs(to);
  }
  return {machine.mesh(),
          type.shape,
          from,
          to,
          plan_move(type, from, to, machine),
          move_cost(type, from, to, machine),
          least_bytes(type, from, to, machine.mesh()),
          type.dtype,
          rank ? std::optional(rank_in(machine.mesh(), integer_from(*rank, "rank"))) : std::nullopt};
}

Json json_of(const LayoutsAnswer& answer) {
  Json result = {{"factors", answer.factors}};
  if (answer.warning) result["warning"] = *answer.warning;
  if (const auto* best = std::get_if<LayoutSharding>(&answer.result)) {
    result.update(layout_sharding_json(*best, answer.mesh));
    return result;
  }
  for (const LayoutSharding& each : std::get<std::vector<LayoutSharding>>(answer.result))
    result["strategies"].push_back(layout_sharding_json(each, answer.mesh));
  return result;
}

Json json_of(const ReshardAnswer& answer) {
  Json json = {{"steps", move_json(answer.move, answer.shape, answer.mesh)},
               {"bytes", answer.cost.bytes},
               {"bound", answer.least_bytes},
               {"seconds", answer.cost.seconds}};
  if (answer.rank)
    json["program"] = move_to_json({answer.dtype, answer.shape}, answer.from, answer.move, answer.mesh, *answer.rank);
  return json;
}

std::string_view name_of(const MoveStep& step) { return step.collective ? name_of(*step.collective) : "Local"; }

}  // namespace shardwright
