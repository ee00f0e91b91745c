#include "api/query/trials.h"

#include <random>

#include <shardwright/shard.h>

#include "api/json/program_json.h"
#include "api/query/call_query.h"
#include "core/layout/layout_text.h"
#include "core/steps/emit_call.h"
#include "core/strategy/enumerate.h"
#include "core/support/refusal.h"
#include "registry/examples.h"
#include "registry/rule_files.h"

namespace shardwright {
namespace {

Json example_json(const Example& example) {
  Json arguments = Json::array();
  for (const Example::Argument& argument : example.arguments) {
    Json& each = arguments.emplace_back();
    each["name"] = argument.name;
    each["positional"] = argument.positional;
    each["value"] = json_of(argument.value);
    if (!argument.tensor) continue;
    each["shape"] = json_of(argument.tensor->shape);
    each["dtype"] = name_of(argument.tensor->dtype);
    each["contents"] = argument.contents;
  }
  return {{"text", example.text},
          {"arguments", std::move(arguments)},
          {"opset", example.call.opset},
          {"outputs", example.outputs ? example.outputs->size() : 0}};
}

// Those that the rule or plugin claims to have considered, as the dialect spells them.
std::vector<std::string> attributes_of(const Registry& registry, const Registry::Entry& entry) {
  std::vector<std::string> names;
  if (!entry.yaml) {
    const auto* sharder = static_cast<const sw_sharder*>(registry.capabilities(SW_SHARD, entry.op).at(0)->table);
    for (const char* const* name = sharder->attributes; name && *name; ++name) names.emplace_back(*name);
    return names;
  }
  const CompiledRule& rule = *entry.yaml->compiled();
  for (const Parameter& parameter : rule.signature_for(entry.op).parameters) {
    if (!parameter.is_tensor && !parameter.requirement) names.push_back(parameter.spelling);
  }
  names.insert(names.end(), rule.passes.begin(), rule.passes.end());
  return names;
}

Json rank_json(const RankCall& rank_call, const std::vector<Layout>& layouts, const Mesh& mesh) {
  Builder builder;
  ValueIds operands;
  for (std::size_t index = 0; index < layouts.size(); ++index) {
    const TensorMap& input = rank_call.map.inputs[index];
    operands.push_back(
        input.use == Use::tensor
            ? builder.input({input.type.dtype, local_shape(layouts[index], input.type.shape, rank_call.rank)})
            : kAbsent);
  }
  const ValueIds results = emit_call(builder, rank_call, operands);
  RankProgram program = builder.program();
  program.inputs.assign(operands.begin(), operands.end());
  program.outputs.assign(results.begin(), results.end());
  return program_to_json(program, Graph(), mesh, rank_call.rank);
}

Json placement_json(const Layout& layout, const Shape& shape, const Mesh& mesh) {
  Json placement = {{"layout", to_text(layout, shape, mesh)}, {"reduce", name_of(layout.reduction)}};
  for (Rank rank = 0; rank < mesh.devices(); ++rank) {
    placement["indices"].push_back(json_of(local_indices(layout, shape, rank)));
    placement["pending"].push_back(group_members(layout.pending, rank));
  }
  return placement;
}

Json trial_json(const BoundCall& bound, const Strategy& strategy, const Mesh& mesh) {
  const auto& [call, map] = bound;
  Json inputs = Json::array(), outputs = Json::array(), programs = Json::array();
  std::vector<Layout> layouts;
  for (int index = 0; index < map.inputs.size(); ++index) {
    layouts.push_back(input_layout(call, map, strategy, index));
    inputs.push_back(placement_json(layouts.back(), map.inputs[index].type.shape, mesh));
  }
  for (int index = 0; index < map.outputs.size(); ++index)
    outputs.push_back(placement_json(output_layout(map, strategy, index), map.outputs[index].type.shape, mesh));
  for (Rank rank = 0; rank < mesh.devices(); ++rank)
    programs.push_back(rank_json({call, map, strategy, rank}, layouts, mesh));
  return {{"inputs", std::move(inputs)}, {"outputs", std::move(outputs)}, {"programs", std::move(programs)}};
}

// The call's `value`, if it has one and the query gives the inputs' contents.
Json value_json(const BoundCall& bound) {
  std::vector<const Literal*> inputs;
  inputs.reserve(bound.call.inputs.size());
  for (const std::optional<Operand>& input : bound.call.inputs) inputs.push_back(input ? input->value.get() : nullptr);
  Json values = Json::array();
  for (const Literal& value : call_value(bound.call, bound.map, inputs).value_or(std::vector<Literal>()))
    values.push_back(elements_json(value));
  return values;
}

// Every strategy that splits something. If the query has "most", a random sample of that many, which includes strided
// strategies.
std::vector<Strategy> strategies_for(const FactorMap& map, const Mesh& mesh, const Json& query) {
  const std::int64_t most = integer_field(query, "most", 0);
  std::vector<Cuts> cuts(map.factors.size());
  for (std::size_t id = 0; most > 0 && id < cuts.size(); ++id) {
    if (map.factors[id].size % 2 == 0) add_cut(cuts[id], 2, map.factors[id].size);
  }
  std::vector<Strategy> all = enumerate_strategies(map, cuts, ~std::uint64_t{0}, {{mesh.axes()}, Unevenness::any});
  std::erase_if(all, [](const Strategy& strategy) { return strategy.splits.empty() && strategy.passing.empty(); });
  if (most > 0 && most < all.size()) {
    std::ranges::shuffle(all, std::mt19937(integer_field(query, "seed", 0)));
    all.resize(most);
  }
  return all;
}

// A query without "mesh" gets the value that the rule computes for the call, and no trials.
Json answer_trials(const Registry& registry, const Json& query) {
  const BoundCall bound = bind_query(registry, query, "");
  if (!bound.map.caveat.empty()) unsupported("{}", bound.map.caveat);
  Json result = {{"factors", to_text(bound.map)}, {"trials", Json::array()}};
  for (const TensorMap& output : bound.map.outputs)
    result["types"].push_back({{"dtype", name_of(output.type.dtype)}, {"shape", json_of(output.type.shape)}});
  if (!query.contains("mesh")) {
    result["value"] = value_json(bound);
    return result;
  }
  const Mesh mesh = mesh_from(field(query, "mesh"));
  for (const Strategy& strategy : strategies_for(bound.map, mesh, query)) {
    try {
      result["trials"].push_back(trial_json(bound, strategy, mesh));
    } catch (const Refusal& refusal) {
      if (!is_unsupported(refusal)) throw;  // Steps may decline a strategy, and the search then does without it.
    }
  }
  return result;
}

}  // namespace

Json examples_json(const Registry& registry, const std::string& only) {
  Json list = Json::array();
  for (const auto& [op, entry] : registry.entries()) {
    if (!only.empty() && op != only) continue;
    Json examples = Json::array();
    std::string factors;
    for (const Example& example : examples_of(entry)) {
      examples.push_back(example_json(example));
      if (factors.empty() && !check_example(entry, example)) factors = to_text(entry.rule->bind(example.call));
    }
    list.push_back({{"op", op},
                    {"is_plugin", !entry.yaml},
                    {"source", entry.place()},
                    {"built_in", entry.built_in},
                    {"factors", factors},
                    {"attributes", attributes_of(registry, entry)},
                    {"examples", std::move(examples)}});
  }
  return list;
}

std::string trials_line(const Registry& registry, std::string_view line) {
  try {
    return dump_json(answer_trials(registry, parse_json(line)));
  } catch (const Refusal& refusal) {
    return dump_json({{is_unsupported(refusal) ? "uncovered" : "refused", refusal.what()}});
  }
}

}  // namespace shardwright
