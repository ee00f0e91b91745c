#include "api/json/training_json.h"

#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "core/support/text.h"
#include "planner/pipeline/schedule.h"

namespace shardwright {
namespace {

constexpr const char* kSearch = "search";
// Of microbatches, and of the loss's chunks.
constexpr std::int64_t kMostPieces = 1 << 16;

std::int32_t count_between(const Json& value, const char* what, std::int64_t least, std::int64_t most) {
  const std::int64_t count = integer_from(value, what);
  if (count < least || count > most) refuse("there cannot be {} {}; the limit is {}", count, what, most);
  return static_cast<std::int32_t>(count);
}

// The two levels that release 0.1.0 has keep their form, which is a flag.
Json recompute_to_json(std::optional<Recompute> recompute) {
  if (!recompute) return kSearch;
  if (recompute == Recompute::none || recompute == Recompute::full) return recompute == Recompute::full;
  return name_of(*recompute);
}

std::optional<Recompute> recompute_from(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? Recompute::full : Recompute::none;
  if (!value.is_string())
    refuse("recompute must be true or false, a level's name or \"search\", and is {}", in_quotes(dump_json(value)));
  if (value == kSearch) return std::nullopt;
  return parse_recompute(value.get_ref<const std::string&>());
}

std::optional<std::int32_t> microbatches_from(const Json& value) {
  if (value == kSearch) return std::nullopt;
  if (value.is_string())
    refuse("microbatches must be a whole number or \"search\", and is {}", in_quotes(dump_json(value)));
  return count_between(value, "microbatches", 1, kMostPieces);
}

Execution execution_from(const Json& value) {
  allow_keys(value, "execution", {"overlap_dp", "overlap_tp", "fused", "loops"});
  const Execution usual;
  return {flag_field(value, "overlap_dp", usual.overlap_dp), flag_field(value, "overlap_tp", usual.overlap_tp),
          flag_field(value, "fused", usual.fused), flag_field(value, "loops", usual.loops)};
}

}  // namespace

Json json_of(const Recipe& recipe) {
  Json object = Json::object();
  for (const auto& [key, value] : entries_of(recipe))
    object[std::string(key)] = std::visit([](const auto& each) { return Json(each); }, value);
  return object;
}

Recipe recipe_from(const Json& value) {
  if (value.is_string()) return parse_recipe(value.get_ref<const std::string&>());
  if (!value.is_object()) refuse("a recipe must be an object or a text, and is {}", in_quotes(dump_json(value)));
  std::string text;
  for (const auto& [key, item] : value.get_ref<const Json::object_t&>()) {
    if (item.is_null()) continue;
    const std::string word = item.is_string()    ? item.get<std::string>()
                             : item.is_boolean() ? (item.get<bool>() ? "1" : "0")
                                                 : dump_json(item);
    if ((key + word).find_first_of(",=") != std::string::npos)
      refuse("a recipe's {} cannot be {}", in_quotes(key), in_quotes(word));
    text += fmt::format("{}={},", key, word);
  }
  return text.empty() ? Recipe() : parse_recipe(text);
}

RecipeChoices choices_from(const Json::object_t& lists) {
  RecipeChoices choices;
  for (const auto& [key, list] : lists) {
    std::vector<RecipeValue>& values = choices.values[key];
    for (const Json& value : list_from(list, "the choices of " + key)) {
      for (const auto& entry : entries_of(recipe_from(Json{{key, value}}))) values.push_back(entry.second);
    }
    if (values.empty()) refuse("there are no choices for {}", in_quotes(key));
    if (std::ranges::count(std::array{"microbatch", "overlap_dp", "overlap_tp", "fused"}, key) > 0)
      refuse("{} takes no choices; give its value in the recipe", key);
  }
  if (!choices.admit({.recompute = Recompute::none})) refuse("the choices of recompute must include none");
  return choices;
}

Json answer_schedule(const Json& request) {
  allow_keys(request, "schedule", {"name", "ranks", "virtual_stages", "microbatches"});
  const Schedule schedule = recipe_from(Json{{"schedule", text_from(field(request, "name"), "name")}}).schedule.value();
  const Json* given = find_field(request, "virtual_stages");
  const std::int32_t ranks = count_between(field(request, "ranks"), "ranks", 1, kMaxDevices),
                     virtual_stages = given ? count_between(*given, "virtual_stages", 1, kMaxDevices) : 1,
                     microbatches = count_between(field(request, "microbatches"), "microbatches", 1, kMostPieces);
  Json all = Json::array();
  for (const std::vector<Turn>& turns : turns_of(schedule, ranks, virtual_stages, microbatches)) {
    Json& own = all.emplace_back(Json::array());
    for (const auto& [stage, microbatch, pass] : turns) own.push_back({stage, microbatch, name_of(pass)});
  }
  return {{"ranks", std::move(all)}};
}

Json training_to_json(const Training& training, bool is_extended) {
  Json json = {{"optimizer", name_of(training.optimizer)},
               {"frozen", training.frozen},
               {"recompute", recompute_to_json(training.recompute)},
               {"microbatches", training.microbatches ? Json(*training.microbatches) : Json(kSearch)}};
  if (is_extended) json["whole_step"] = training.backward == Backward::planned;
  if (training.backward == Backward::planned) {
    const Execution& execution = training.execution;
    json["execution"] = {{"overlap_dp", execution.overlap_dp},
                         {"overlap_tp", execution.overlap_tp},
                         {"fused", execution.fused},
                         {"loops", execution.loops}};
  }
  return json;
}

Training training_from(const Json& value, bool has_recipe) {
  allow_keys(value, "training", {"optimizer", "frozen", "recompute", "microbatches", "whole_step", "execution"});
  Training training;
  if (const Json* name = find_field(value, "optimizer"))
    training.optimizer = parse_optimizer(text_from(*name, "optimizer"));
  training.frozen = texts_field(value, "frozen");
  const bool is_whole = flag_field(value, "whole_step", has_recipe);
  if (has_recipe && !is_whole) refuse("a recipe plans the whole step, so whole_step cannot be false");
  if (is_whole) training.backward = Backward::planned;
  if (has_recipe) {
    training.recompute.reset();
    training.microbatches.reset();
  }
  if (const Json* level = find_field(value, "recompute")) training.recompute = recompute_from(*level);
  if (const Json* count = find_field(value, "microbatches")) training.microbatches = microbatches_from(*count);
  if (const Json* execution = find_field(value, "execution")) {
    if (!is_whole) refuse("execution needs whole_step");
    training.execution = execution_from(*execution);
  }
  return training;
}

Json json_of(const StepOptions& options) {
  return {{"microbatches", options.microbatches},
          {"recompute", name_of(options.recompute)},
          {"recomputed_layers", options.recomputed_layers ? Json(*options.recomputed_layers) : Json()},
          {"loss_chunks", options.loss_chunks},
          {"buckets", options.buckets}};
}

StepOptions step_options_from(const Json& value) {
  allow_keys(value, "it", {"microbatches", "recompute", "recomputed_layers", "loss_chunks", "buckets"});
  StepOptions options{.microbatches = count_between(field(value, "microbatches"), "microbatches", 1, kMostPieces),
                      .recompute = parse_recompute(text_from(field(value, "recompute"), "recompute")),
                      .loss_chunks = count_between(field(value, "loss_chunks"), "loss_chunks", 1, kMostPieces),
                      .buckets = flag_field(value, "buckets", false)};
  if (const Json* layers = find_field(value, "recomputed_layers"))
    options.recomputed_layers = count_between(*layers, "recomputed_layers", 0, kMaxNodes);
  return options;
}

Json baseline_to_json(const Baseline& baseline, std::int64_t limit) {
  Json json = {
      {"seconds", baseline.seconds}, {"peak_bytes", baseline.peak_bytes}, {"fits", baseline.peak_bytes <= limit}};
  if (baseline.recipe) json["recipe"] = json_of(*baseline.recipe);
  return json;
}

Baseline baseline_from(const Json& value) {
  Baseline baseline{.seconds = number_field(value, "seconds"),
                    .peak_bytes = integer_from(field(value, "peak_bytes"), "peak_bytes")};
  if (baseline.peak_bytes < 0) refuse("peak_bytes cannot be {}", baseline.peak_bytes);
  if (const Json* recipe = find_field(value, "recipe")) baseline.recipe = recipe_from(*recipe);
  return baseline;
}

}  // namespace shardwright
