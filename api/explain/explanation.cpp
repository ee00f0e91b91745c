#include "api/explain/explanation.h"

#include <set>

#include "api/explain/endpoints.h"
#include "api/explain/wording.h"
#include "api/summary/pipeline_figures.h"
#include "api/summary/summary.h"
#include "core/layout/layout_text.h"
#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

// Finding a reason takes several searches, so only this many collectives get one, the slowest first.
constexpr std::size_t kMostReasons = 24;
constexpr std::size_t kMostTensorsListed = 12, kMostUnsplit = 5;
// Unasked, whole tensors are explained if they take one part in this many of the peak.
constexpr std::int64_t kPartsOfPeak = 100;

// A module's tensors are those that its nodes and its children's read or compute.
std::set<TensorId> tensors_called(const Stage& stage, const std::string& name) {
  const BoundGraph& graph = stage.task.graph;
  const TensorNames names(*graph.graph);
  std::vector<TensorId> found = names.named(name);
  if (!found.empty()) return {found.begin(), found.end()};
  for (std::int32_t node = 0; node < graph.nodes.size(); ++node) {
    const std::string& module = model_node(stage, node).module;
    if (!(module + ".").starts_with(name + ".") && !(folded_path(module) + ".").starts_with(name + ".")) continue;
    found.insert(found.end(), graph.nodes[node].inputs.begin(), graph.nodes[node].inputs.end());
    found.insert(found.end(), graph.nodes[node].outputs.begin(), graph.nodes[node].outputs.end());
  }
  if (found.empty() && name.find_first_of("*?[") == std::string::npos) {
    std::vector<std::string> known;
    known.reserve(graph.graph->tensors.size() + graph.graph->nodes.size());
    for (const Tensor& tensor : graph.graph->tensors) known.push_back(tensor.name);
    for (const Node& node : graph.graph->nodes) known.push_back(node.module);
    refuse("the model has no tensor or module {}{}", in_quotes(name), suggestion(name, known));
  }
  if (found.empty()) found = names.matching(name, "explain");
  return {found.begin(), found.end()};
}

std::string grouping_key(const Stage& stage, CommunicationSite site, const std::vector<Traffic>& traffic) {
  const TensorId tensor = tensor_of(stage, site);
  std::string text = to_text(stage.task.graph.types[tensor]) + folded_path(module_of(stage, tensor));
  for (const Endpoint& endpoint : endpoints_of(stage, site)) text += "\n" + grouping_key(endpoint);
  return text + dump_json(traffic_to_json(traffic, stage));
}

// The slowest first. With no `tensors`, those of the whole plan.
std::vector<SiteGroup> collectives_of(const Stage& stage, const std::set<TensorId>& tensors) {
  std::vector<SiteGroup> groups;
  std::map<std::string, std::size_t> places;
  for (const auto& [site, traffic] : stage.estimate.sites) {
    if (!tensors.empty() && !tensors.contains(tensor_of(stage, site))) continue;
    const auto [place, is_new] = places.try_emplace(grouping_key(stage, site, traffic), groups.size());
    SiteGroup& group = is_new ? groups.emplace_back() : groups[place->second];
    group.sites.push_back(site);
    for (const Traffic& each : traffic) add(group.traffic, each);
  }
  std::ranges::stable_sort(groups, std::greater{},
                           [](const SiteGroup& each) { return total_of(each.traffic).seconds; });
  return groups;
}

ExplainedCollective without_reason(const Stage& stage, const SiteGroup& group) {
  ExplainedCollective collective{.title = title_of(stage, group),
                                 .tensor = stage.task.graph.name_of(tensor_of(stage, group.example())),
                                 .traffic = group.traffic,
                                 .endpoints = endpoints_of(stage, group.example()),
                                 .lines = facts_about(stage, group)};
  for (const CommunicationSite site : group.sites)
    collective.tensors.push_back(stage.task.graph.name_of(tensor_of(stage, site)));
  return collective;
}

std::vector<std::pair<std::string, std::string>> layouts_of(const Stage& stage, const std::set<TensorId>& tensors) {
  const BoundGraph& graph = stage.task.graph;
  std::vector<std::pair<std::string, std::string>> layouts;
  for (const Program::Value& value : stage.program.values) {
    if (!value.named || !tensors.contains(value.tensor)) continue;
    layouts.emplace_back(graph.name_of(value.tensor),
                         to_text(value.layout, graph.types[value.tensor].shape, stage.task.machine.mesh()));
    if (layouts.size() == kMostTensorsListed) break;
  }
  return layouts;
}

// With no `tensors`, the large weights and inputs.
std::vector<WholeTensors> unsplit_of(const Plan& plan, std::set<TensorId> tensors) {
  const Stage& stage = plan.whole;
  Obstacles obstacles(stage.task, plan.request.pins);
  std::vector<WholeTensors> groups;
  if (tensors.empty()) {
    groups = obstacles.whole_weights_and_inputs(stage.assignment);
    std::erase_if(groups,
                  [&](const auto& each) { return each.bytes < stage.estimate.memory.peak_bytes / kPartsOfPeak; });
  } else {
    tensors.erase(kAbsent);
    groups = obstacles.whole_among({tensors.begin(), tensors.end()}, stage.assignment);
  }
  groups.resize(std::min(groups.size(), kMostUnsplit));
  return groups;
}

// `space` is null if no reasons can be searched for.
ExplainedWhole explained(const Plan& plan, PlanSpace* space, const WholeTensors& whole) {
  if (whole.obstacle) return {.whole = whole, .lines = obstacle_rows(plan.whole, *whole.obstacle)};
  if (!space) return {whole};
  const WholeReason found = find_reason(plan, *space, whole.tensors[0]);
  return {whole, found.reason, reason_rows(plan, whole.tensors[0], found)};
}

std::string title_of(const Plan& plan, const ExplainedWhole& unsplit) {
  return "Not split: " + names_text(plan.whole.task.graph, unsplit.whole);
}

Json alternative_to_json(const std::optional<Estimate>& estimate) {
  return estimate ? Json{{"seconds", estimate->seconds()}, {"peak_bytes", estimate->memory.peak_bytes}} : Json();
}

Json reason_to_json(const Reason& reason) {
  Json pins = Json::array();
  for (const Pin* pin : reason.pins) pins.push_back(pin->pattern);
  return {{"pins", pins},
          {"without_pins", alternative_to_json(reason.without_pins)},
          {"without_limit", alternative_to_json(reason.without_limit)},
          {"next_best", alternative_to_json(reason.next_best)}};
}

Json collective_to_json(const ExplainedCollective& collective, const Stage& stage) {
  const Cost cost = total_of(collective.traffic);
  Json entry = {{"title", collective.title},
                {"tensor", collective.tensor},
                {"seconds", cost.seconds},
                {"bytes", cost.bytes},
                {"traffic", traffic_to_json(collective.traffic, stage)},
                {"lines", collective.lines},
                {"tensors", collective.tensors}};
  for (const Endpoint& endpoint : collective.endpoints) {
    Json& own = entry["parties"].emplace_back(Json{{"role", name_of(endpoint.kind)}, {"layout", endpoint.layout}});
    if (!endpoint.gradient.empty()) own["gradient_layout"] = endpoint.gradient;
    if (endpoint.node) own.update({{"module", endpoint.node->module}, {"op", endpoint.node->op}});
  }
  if (collective.reason) entry.update(reason_to_json(*collective.reason));
  return entry;
}

Json unsplit_to_json(const ExplainedWhole& unsplit, const Plan& plan) {
  const Stage& stage = plan.whole;
  Json entry = {{"title", title_of(plan, unsplit)}, {"bytes", unsplit.whole.bytes}, {"lines", unsplit.lines}};
  for (const TensorId tensor : unsplit.whole.tensors) entry["tensors"].push_back(stage.task.graph.name_of(tensor));
  if (unsplit.reason) entry.update(reason_to_json(*unsplit.reason));
  if (const std::optional<Obstacle>& obstacle = unsplit.whole.obstacle) {
    if (obstacle->pin) entry["pins"] = Json::array({obstacle->pin->pattern});
    if (!obstacle->pin) entry["op"] = model_node(stage, obstacle->node).op;
  }
  return entry;
}

}  // namespace

Explanation explanation_of(const Plan& plan, const std::string& name) {
  const Stage& stage = plan.whole;
  const std::set<TensorId> tensors = name.empty() ? std::set<TensorId>() : tensors_called(stage, name);
  const std::vector<SiteGroup> groups = collectives_of(stage, tensors);
  const std::vector<WholeTensors> unsplit = unsplit_of(plan, tensors);
  Explanation explanation{plan};
  if (groups.empty()) explanation.layouts = layouts_of(stage, tensors);

  std::optional<PlanSpace> space;
  if (!groups.empty() || std::ranges::any_of(unsplit, [](const WholeTensors& each) { return !each.obstacle; })) {
    if (plan.pipeline) {
      explanation.warning = "these are the collectives of all the stages together, and they get no reasons";
    } else if (!space.emplace(plan).chosen()) {
      explanation.warning = "the plan has layouts that the search does not try, so no reasons are given";
      space.reset();
    }
  }
  for (std::size_t i = 0; i < groups.size(); ++i) {
    ExplainedCollective& collective = explanation.collectives.emplace_back(without_reason(stage, groups[i]));
    if (!space || i >= kMostReasons) continue;
    const Reason& reason = collective.reason.emplace(find_reason(plan, *space, groups[i].example()));
    std::ranges::move(reason_rows(plan, groups[i], reason), std::back_inserter(collective.lines));
  }
  for (const WholeTensors& whole : unsplit)
    explanation.unsplit.push_back(explained(plan, space ? &*space : nullptr, whole));
  return explanation;
}

Json json_of(const Explanation& explanation) {
  Json result = {{"seconds", explanation.plan.estimate().seconds()}, {"collectives", Json::array()}};
  for (const ExplainedCollective& collective : explanation.collectives)
    result["collectives"].push_back(collective_to_json(collective, explanation.plan.whole));
  Json& unsplit = result["unsplit"] = Json::array();
  for (const ExplainedWhole& each : explanation.unsplit) unsplit.push_back(unsplit_to_json(each, explanation.plan));
  if (explanation.plan.pipeline) result["pipeline"] = pipeline_to_json(explanation.plan);
  if (explanation.collectives.empty()) result["layouts"] = Json::object();
  for (const auto& [tensor, layout] : explanation.layouts) result["layouts"][tensor] = layout;
  if (explanation.warning) result["warning"] = *explanation.warning;
  return result;
}

std::string explanation_text(const Explanation& explanation) {
  const std::vector<ExplainedCollective>& collectives = explanation.collectives;
  std::string text;
  if (const Plan& plan = explanation.plan; plan.pipeline)
    text = fmt::format("There are {}.\n{}\n", pipeline_text(plan), table_text(stage_rows(plan), "  "));
  for (std::size_t i = 0; i < std::min(collectives.size(), kMostReasons); ++i)
    text += (i == 0 ? "" : "\n") + table_text({{collectives[i].title}}) + table_text(collectives[i].lines, "  ");
  if (collectives.size() > kMostReasons) {
    text += fmt::format("\nThere are {} cheaper ones. --json lists them, and a tensor's name gets its reason.\n",
                        collectives.size() - kMostReasons);
  }
  if (collectives.empty()) {
    std::vector<Row> rows;
    rows.reserve(explanation.layouts.size());
    for (const auto& [tensor, layout] : explanation.layouts) rows.push_back({tensor, layout});
    text += "No collective is needed.\n" + table_text(rows, "  ");
  }
  for (const ExplainedWhole& each : explanation.unsplit)
    text += "\n" + table_text({{title_of(explanation.plan, each)}}) + table_text(each.lines, "  ");
  if (explanation.warning) text += fmt::format("\nNote: {}.\n", *explanation.warning);
  return text;
}

}  // namespace shardwright
