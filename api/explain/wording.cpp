#include "api/explain/wording.h"

#include <set>

#include <absl/strings/str_join.h>

#include "api/explain/endpoints.h"
#include "core/layout/layout_text.h"
#include "core/support/text.h"
#include "planner/graph/order.h"

namespace shardwright {
namespace {

constexpr std::size_t kMostNamed = 3;
// Times that differ by less than this part of a step are the same.
constexpr double kNoise = 1e-9;

std::string listed(std::vector<std::string> items) {
  if (items.size() > kMostNamed + 1) {
    const std::size_t rest = items.size() - kMostNamed;
    items.resize(kMostNamed);
    items.push_back(fmt::format("{} more", rest));
  }
  if (items.size() < 2) return absl::StrJoin(items, "");
  return fmt::format("{} and {}", absl::StrJoin(items.begin(), items.end() - 1, ", "), items.back());
}

std::string traffic_text(const Stage& stage, const std::vector<Traffic>& traffic) {
  std::vector<std::string> kinds;
  kinds.reserve(traffic.size());
  for (const Traffic& each : traffic)
    kinds.push_back(
        fmt::format("{} {} over {}", each.count, name_of(each.kind), stage.task.machine.mesh().text(each.group)));
  return listed(kinds);
}

// Whether the tensor itself stays as it is, so that the traffic is all its gradient's.
bool moves_only_gradient(const Stage& stage, CommunicationSite site) {
  if (site.kind == CommunicationSite::Kind::update) return true;
  const std::vector<Endpoint> ends = endpoints_of(stage, site);
  return !ends[0].gradient.empty() && std::ranges::count(ends, ends[0].layout, &Endpoint::layout) == std::ssize(ends);
}

std::string subject_text(const Stage& stage, const SiteGroup& group) {
  const CommunicationSite site = group.example();
  const bool folded = group.sites.size() > 1;
  const TensorId tensor = tensor_of(stage, site);
  const std::string module = folded ? folded_path(module_of(stage, tensor)) : module_of(stage, tensor);
  const std::string name = in_quotes(stage.task.graph.name_of(tensor)) + (folded ? " and its like" : "");
  if (site.kind == CommunicationSite::Kind::steps)
    return "statistics in " + (module.empty() ? "computing " + name : module);
  const std::int32_t producer = stage.task.uses[tensor].producer.node;
  const std::string what = module.empty()                         ? name
                           : stage.task.graph.is_constant(tensor) ? "a weight of " + module
                           : producer == kAbsent                  ? "the input " + name
                                                                  : "a result in " + module;
  return moves_only_gradient(stage, site) ? "the gradient of " + what : what;
}

Row endpoint_row(const Endpoint& endpoint) {
  const std::string who = !endpoint.node ? ""
                          : endpoint.node->module.empty()
                              ? endpoint.node->op + " computing " + in_quotes(endpoint.result)
                              : fmt::format("{} ({})", endpoint.node->module, endpoint.node->op);
  const std::string caveat = endpoint.caveat.empty() ? "" : ", running whole since " + endpoint.caveat;
  const std::string layout = endpoint.layout + caveat;
  const auto with_gradient = [&](const char* verb) {
    return endpoint.gradient.empty() ? layout : fmt::format("{}, and {} {}", layout, verb, endpoint.gradient);
  };
  switch (endpoint.kind) {
    case Endpoint::Kind::producer: return {"Producer", who + " leaves it " + with_gradient("needs its gradient")};
    case Endpoint::Kind::consumer: return {"Consumer", who + " needs it " + with_gradient("leaves its gradient")};
    case Endpoint::Kind::node:
      return {"Node",
              fmt::format("{} takes {}, split along an axis that it works over{}", who, endpoint.layout, caveat)};
    case Endpoint::Kind::input: return {"Input", "it arrives " + layout};
    case Endpoint::Kind::weight: return {"Weight", "it is stored " + with_gradient("its gradient is summed in")};
    case Endpoint::Kind::pin: return {"Pin", "it is pinned to " + with_gradient("its gradient lies")};
    case Endpoint::Kind::output: return {"Output", "the model gives it " + with_gradient("its gradient arrives")};
    case Endpoint::Kind::gradient: return {"Gradient", "the backward pass leaves it " + layout};
    case Endpoint::Kind::state: return {"Optimiser", "its state lies " + layout};
  }
  return {};
}

// "a step takes 3 ms less"
std::string difference_text(const Plan& plan, const Estimate& other) {
  const double own = plan.whole.estimate.seconds(), more = other.seconds() - own;
  std::string text = std::abs(more) <= kNoise * own
                         ? "a step takes as long"
                         : fmt::format("a step takes {} {}", seconds_text(std::abs(more)), more > 0 ? "more" : "less");
  if (const std::int64_t over = other.memory.peak_bytes - plan.request.memory_limit(); over > 0)
    text += fmt::format(", and the peak is {} over the limit", bytes_text(over));
  return text;
}

// What the other plan spends more on, the largest rise first.
std::vector<Row> added_cost_rows(const Stage& stage, const Estimate& other) {
  std::vector<std::pair<double, std::string>> rises{
      {other.compute_seconds - stage.estimate.compute_seconds, "compute"}};
  for (const auto& [site, traffic] : other.sites) {
    const auto own = stage.estimate.sites.find(site);
    const double rise =
        total_of(traffic).seconds - (own == stage.estimate.sites.end() ? 0 : total_of(own->second).seconds);
    if (rise <= 0) continue;
    const TensorId tensor = tensor_of(stage, site);
    const std::string module = module_of(stage, tensor);
    rises.emplace_back(
        rise, fmt::format("{} for {}{}", traffic_text(stage, traffic), in_quotes(stage.task.graph.name_of(tensor)),
                          module.empty() ? "" : " in " + module));
  }
  std::erase_if(rises, [&](const auto& rise) { return rise.first <= kNoise * stage.estimate.seconds(); });
  std::ranges::stable_sort(rises, std::greater{}, [](const auto& rise) { return rise.first; });
  std::vector<Row> rows;
  for (const auto& [seconds, what] : std::span(rises).first(std::min(rises.size(), kMostNamed)))
    rows.push_back({"", fmt::format("  +{}: {}", seconds_text(seconds), what)});
  if (rises.size() > kMostNamed) rows.push_back({"", fmt::format("  and {} more", rises.size() - kMostNamed)});
  return rows;
}

std::vector<Row> forcing_rows(const Plan& plan, const Reason& reason) {
  std::vector<Row> rows;
  if (reason.without_pins) {
    for (const Pin* pin : reason.pins) {
      rows.push_back(
          {rows.empty() ? "Forced by" : "", fmt::format("the pin {}={} ({})", pin->pattern, pin->layout, pin->place)});
    }
    rows.push_back({"", "unpinned around this tensor, " + difference_text(plan, *reason.without_pins)});
  }
  if (reason.without_limit) {
    rows.push_back({"Forced by", "the memory limit of " + bytes_text(plan.request.memory_limit())});
    rows.push_back({"", "with no limit around this tensor, " + difference_text(plan, *reason.without_limit)});
  }
  if (rows.empty()) rows.push_back({"Forced by", "no pin or limit nearby"});
  return rows;
}

}  // namespace

Cost total_of(const std::vector<Traffic>& traffic) {
  Cost total;
  for (const Traffic& each : traffic) total += each.cost;
  return total;
}

std::string title_of(const Stage& stage, const SiteGroup& group) {
  return fmt::format("{}, for {}", traffic_text(stage, group.traffic), subject_text(stage, group));
}

std::vector<Row> facts_about(const Stage& stage, const SiteGroup& group) {
  const TensorId tensor = tensor_of(stage, group.example());
  const Cost cost = total_of(group.traffic);
  const std::size_t others = group.sites.size() - 1;
  std::vector<Row> rows{
      {"Cost", fmt::format("{} a step ({:.1f}%), and {} received by a device", seconds_text(cost.seconds),
                           100 * cost.seconds / stage.estimate.seconds(), bytes_text(cost.bytes))},
      {"Tensor",
       fmt::format("{} {}{}", in_quotes(stage.task.graph.name_of(tensor)), to_text(stage.task.graph.types[tensor]),
                   others == 0 ? "" : fmt::format(", and {} more like it", others))}};
  std::set<std::string> shown;
  for (const Endpoint& endpoint : endpoints_of(stage, group.example())) {
    if (shown.size() < 2 * kMostNamed && shown.insert(grouping_key(endpoint)).second)
      rows.push_back(endpoint_row(endpoint));
  }
  return rows;
}

std::vector<Row> reason_rows(const Plan& plan, const SiteGroup& group, const Reason& reason) {
  std::vector<Row> rows = forcing_rows(plan, reason);
  if (!reason.next_best) {
    rows.push_back({"Next best", "none: no choice nearby that keeps to the pins and the memory limit avoids it"});
    return rows;
  }
  rows.push_back({"Next best", fmt::format("without {}, {}", group.sites.size() > 1 ? "this one" : "it",
                                           difference_text(plan, *reason.next_best))});
  std::ranges::move(added_cost_rows(plan.whole, *reason.next_best), std::back_inserter(rows));
  return rows;
}

std::vector<Row> obstacle_rows(const Stage& stage, const Obstacle& obstacle) {
  std::vector<Row> rows{{"Because", obstacle.text}};
  if (obstacle.node == kAbsent) return rows;
  const BoundGraph& graph = stage.task.graph;
  const BoundNode& node = graph.nodes[obstacle.node];
  rows.push_back({"Node", describe(*graph.graph, node.node)});
  if (const FactorMap& map = graph.binding_of(node).map; map.caveat.empty()) rows.push_back({"Factors", to_text(map)});
  return rows;
}

std::vector<Row> reason_rows(const Plan& plan, TensorId tensor, const WholeReason& whole) {
  const Task& task = plan.whole.task;
  std::vector<Row> rows = forcing_rows(plan, whole.reason);
  if (!whole.reason.next_best) {
    rows.push_back({"Next best", "none: the search has no split of it that keeps to the pins and the memory limit"});
    return rows;
  }
  rows.push_back({"Next best", fmt::format("with {} as {}, {}", in_quotes(task.graph.name_of(tensor)),
                                           to_text(whole.layout, task.graph.types[tensor].shape, task.machine.mesh()),
                                           difference_text(plan, *whole.reason.next_best))});
  std::ranges::move(added_cost_rows(plan.whole, *whole.reason.next_best), std::back_inserter(rows));
  return rows;
}

}  // namespace shardwright
