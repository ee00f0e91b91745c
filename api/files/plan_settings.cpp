#include "api/files/plan_settings.h"

#include <absl/strings/str_join.h>

#include "api/files/cluster_file.h"
#include "api/json/training_json.h"
#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

bool has_only_released_terms(const Cluster& cluster) {
  const auto is_plain = [](const Link& link) { return link == Link{link.bandwidth, link.latency}; };
  return !cluster.device.sustained && !cluster.pools_ports && is_plain(cluster.link) && is_plain(cluster.host_link) &&
         std::ranges::all_of(cluster.axis_links, [&](const auto& entry) { return is_plain(entry.second); });
}

Json pin_to_json(const Pin& pin) {
  Json result = {{"pattern", pin.pattern}, {"layout", pin.layout}, {"place", pin.place}};
  if (pin.shape) result["shape"] = json_of(*pin.shape);
  return result;
}

Pin pin_from_json(const Json& json) {
  const auto text = [&](const char* key) { return text_from(field(json, key), key); };
  Pin pin{text("pattern"), text("layout"), text("place")};
  if (const Json* shape = find_field(json, "shape")) pin.shape = integers_from(*shape, "shape");
  return pin;
}

// JSON lists what a host has, so that it is never taken to have an ability that a later release adds.
Abilities abilities_from(const Json& expressible, const char* place) {
  Abilities abilities;
  if (!find_field(expressible, place)) return abilities;
  const std::vector<std::string> listed = texts_field(expressible, place);
  for (const std::string& name : listed) {
    if (std::ranges::count(kAbilityNames, name) > 0) continue;
    const std::vector<std::string> known(kAbilityNames.begin(), kAbilityNames.end());
    refuse("expressible: {} has {}, which is none of {}", place, in_quotes(name), absl::StrJoin(known, ", "));
  }
  for (std::size_t i = 0; i < kAbilityNames.size(); ++i) {
    if (std::ranges::count(listed, kAbilityNames[i]) == 0) abilities.lacking.insert(static_cast<Ability>(i));
  }
  return abilities;
}

Json abilities_to_json(const Abilities& abilities) {
  Json names = Json::array();
  for (std::size_t i = 0; i < kAbilityNames.size(); ++i) {
    if (abilities.has(static_cast<Ability>(i))) names.push_back(std::string(kAbilityNames[i]));
  }
  return names;
}

Expressible expressible_from(const Json& settings) {
  Expressible expressible;
  if (const Json* stated = find_field(settings, "expressible")) {
    allow_keys(*stated, "expressible", {"boundary", "inside"});
    expressible = {abilities_from(*stated, "boundary"), abilities_from(*stated, "inside")};
  }
  if (flag_field(settings, "even", false)) expressible.forbid(Ability::uneven);
  return expressible;
}

// As `even` if that says it all, since release 0.1.0 knows only that key.
void write_expressible(const Expressible& expressible, Json& settings) {
  Expressible even;
  even.forbid(Ability::uneven);
  if (expressible == even) {
    settings["even"] = true;
  } else if (expressible != Expressible()) {
    settings["expressible"] = {{"boundary", abilities_to_json(expressible.boundary)},
                               {"inside", abilities_to_json(expressible.inside)}};
  }
}

}  // namespace

bool suits_version_1(const Request& request) {
  if (request.recipe || !request.longest.empty() || !has_only_released_terms(request.cluster)) return false;
  if (!request.training) return true;
  const Training& training = *request.training;
  const Runtime& runtime = request.cluster.runtime;
  return training.backward == Backward::mirrored && training.microbatches &&
         (training.recompute == Recompute::none || training.recompute == Recompute::full) && runtime.launch == 0 &&
         runtime.reserve == 0 && runtime.fragmentation == 0;
}

StepOptions released_step(const Training& training) {
  return {training.microbatches.value_or(1), training.recompute.value_or(Recompute::none)};
}

Json settings_to_json(const Request& request, bool is_extended) {
  Json settings = {
      {"cluster", cluster_to_json(request.cluster)}, {"memory", request.memory_limit()}, {"dims", Json::object()}};
  for (const auto& [name, value] : request.dims) settings["dims"][name] = value;
  if (!request.dynamic.empty()) settings["dynamic"] = request.dynamic;
  for (const auto& [name, value] : request.longest) settings["longest"][name] = value;
  for (const auto& [output, input] : request.carry) settings["carry"][output] = input;
  if (request.training) settings["training"] = training_to_json(*request.training, is_extended);
  if (request.recipe) settings["recipe"] = json_of(*request.recipe);
  write_expressible(request.expressible, settings);
  for (const Pin& pin : request.pins) settings["pins"].push_back(pin_to_json(pin));
  return settings;
}

void read_workload(const Json& settings, Request& request) {
  for (const auto& [name, value] : object_field(settings, "dims")) request.dims[name] = integer_from(value, name);
  request.dynamic = texts_field(settings, "dynamic");
  for (const auto& [name, value] : object_field(settings, "longest")) request.longest[name] = integer_from(value, name);
  for (const auto& [output, input] : object_field(settings, "carry"))
    request.carry.push_back({output, text_from(input, "what is carried from " + output)});
  request.expressible = expressible_from(settings);
  if (const Json* recipe = find_field(settings, "recipe")) request.recipe = recipe_from(*recipe);
  if (const Json* training = find_field(settings, "training"))
    request.training = training_from(*training, request.recipe.has_value());
}

Request settings_from_json(const Json& settings) {
  Request request{cluster_from_json(field(settings, "cluster"))};
  request.memory = integer_from(field(settings, "memory"), "memory");
  read_workload(settings, request);
  if (const Json* pins = find_field(settings, "pins")) {
    for (const Json& pin : list_from(*pins, "pins")) request.pins.push_back(pin_from_json(pin));
  }
  return request;
}

}  // namespace shardwright
