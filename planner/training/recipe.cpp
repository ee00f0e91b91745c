#include "planner/training/recipe.h"

#include <algorithm>
#include <array>
#include <span>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

using namespace std::string_view_literals;

// In the order of the enumerators.
constexpr std::array kRecomputeNames{"none"sv, "attention"sv, "selective"sv, "full"sv};
constexpr std::array kScheduleNames{"1f1b"sv, "interleaved"sv, "zb-1p"sv, "zb-2p"sv};

struct RecipeCount {
  std::optional<std::int64_t> Recipe::* member;
  std::int64_t least = 1;
  std::int64_t most = kMaxDevices;
};

template <typename Choice>
using RecipeChoice = std::optional<Choice> Recipe::*;

struct RecipeKey {
  std::string_view name;
  std::variant<RecipeCount, RecipeChoice<bool>, RecipeChoice<Recompute>, RecipeChoice<Schedule>> field;
};

constexpr std::array<RecipeKey, 14> kRecipeKeys{{
    {"dp", RecipeCount{&Recipe::dp}},
    {"cp", RecipeCount{&Recipe::cp}},
    {"tp", RecipeCount{&Recipe::tp}},
    {"pp", RecipeCount{&Recipe::pp}},
    {"ep", RecipeCount{&Recipe::ep}},
    {"zero", RecipeCount{&Recipe::zero, 0, 3}},
    {"microbatch", RecipeCount{&Recipe::microbatch, 1, kMaxElements}},
    {"recompute", &Recipe::recompute},
    {"schedule", &Recipe::schedule},
    {"virtual_stages", RecipeCount{&Recipe::virtual_stages}},
    {"sequence_parallel", &Recipe::sequence_parallel},
    {"overlap_dp", &Recipe::overlap_dp},
    {"overlap_tp", &Recipe::overlap_tp},
    {"fused", &Recipe::fused},
}};

// `what` is the kind of thing that the names are, as in "schedule".
std::size_t index_among(std::span<const std::string_view> names, std::string_view name, std::string_view what) {
  if (const auto found = std::ranges::find(names, name); found != names.end()) return found - names.begin();
  const std::vector<std::string> known(names.begin(), names.end());
  const std::string hint = suggestion(name, known);
  refuse("{} is not {}{}", in_quotes(name), what, hint.empty() ? "; there are " + absl::StrJoin(known, ", ") : hint);
}

const RecipeKey& recipe_key(std::string_view name) {
  std::array<std::string_view, kRecipeKeys.size()> names;
  std::ranges::transform(kRecipeKeys, names.begin(), &RecipeKey::name);
  return kRecipeKeys[index_among(names, name, "a key of a recipe")];
}

struct RecipeSetter {
  Recipe& recipe;
  std::string_view key;
  std::string_view value;

  void operator()(const RecipeCount& count) const {
    const std::optional<std::int64_t> number = parse_integer(value);
    if (!number || *number < count.least || *number > count.most)
      refuse("{} must be a whole number from {} to {}, and is {}", key, count.least, count.most, in_quotes(value));
    recipe.*count.member = number;
  }
  void operator()(RecipeChoice<bool> member) const {
    if (value != "0" && value != "1") refuse("{} must be 0 or 1, and is {}", key, in_quotes(value));
    recipe.*member = value == "1";
  }
  void operator()(RecipeChoice<Recompute> member) const { recipe.*member = parse_recompute(value); }
  void operator()(RecipeChoice<Schedule> member) const {
    recipe.*member = static_cast<Schedule>(index_among(kScheduleNames, value, "a schedule"));
  }
};

struct RecipeGetter {
  const Recipe& recipe;

  std::optional<RecipeValue> operator()(const RecipeCount& count) const { return recipe.*count.member; }
  std::optional<RecipeValue> operator()(RecipeChoice<bool> member) const {
    const std::optional<bool>& flag = recipe.*member;
    return flag ? std::optional<RecipeValue>(std::int64_t{*flag}) : std::nullopt;
  }
  template <typename Choice>
  std::optional<RecipeValue> operator()(RecipeChoice<Choice> member) const {
    const std::optional<Choice>& choice = recipe.*member;
    return choice ? std::optional<RecipeValue>(name_of(*choice)) : std::nullopt;
  }
};

void check_device_limit(const Recipe& recipe) {
  std::int64_t devices = 1;
  for (const std::optional<std::int64_t>& count : {recipe.dp, recipe.cp, recipe.tp, recipe.pp}) {
    devices *= count.value_or(1);
    if (devices > kMaxDevices) refuse("the product of dp, cp, tp and pp is above the limit of {} devices", kMaxDevices);
  }
}

}  // namespace

std::string_view name_of(Recompute recompute) { return kRecomputeNames[static_cast<std::size_t>(recompute)]; }

Recompute parse_recompute(std::string_view name) {
  return static_cast<Recompute>(index_among(kRecomputeNames, name, "a level of recompute"));
}

std::string_view name_of(Schedule schedule) { return kScheduleNames[static_cast<std::size_t>(schedule)]; }

Recipe parse_recipe(std::string_view text) {
  const std::string typed = without_spaces(text);
  Recipe recipe;
  if (typed == "any") return recipe;
  const std::vector<std::string> entries = absl::StrSplit(typed, ',', absl::SkipEmpty());
  if (entries.empty()) refuse("the recipe is empty; write one such as dp=8,zero=3, or any");
  for (const std::string& entry : entries) {
    const std::size_t equals = entry.find('=');
    if (equals == std::string::npos) refuse("{} in the recipe is not KEY=VALUE, as in dp=8,zero=3", in_quotes(entry));
    const RecipeKey& key = recipe_key(std::string_view(entry).substr(0, equals));
    if (std::visit(RecipeGetter{recipe}, key.field)) refuse("the recipe gives {} twice", key.name);
    std::visit(RecipeSetter{recipe, key.name, std::string_view(entry).substr(equals + 1)}, key.field);
  }
  check_device_limit(recipe);
  return recipe;
}

std::vector<std::pair<std::string_view, RecipeValue>> entries_of(const Recipe& recipe) {
  std::vector<std::pair<std::string_view, RecipeValue>> entries;
  for (const RecipeKey& key : kRecipeKeys) {
    if (const std::optional<RecipeValue> value = std::visit(RecipeGetter{recipe}, key.field))
      entries.emplace_back(key.name, *value);
  }
  return entries;
}

bool RecipeChoices::admit(const Recipe& recipe) const {
  return values.empty() || std::ranges::all_of(entries_of(recipe), [&](const auto& entry) {
           const auto listed = values.find(entry.first);
           return listed == values.end() || std::ranges::count(listed->second, entry.second) > 0;
         });
}

std::string to_text(const Recipe& recipe) {
  std::string text;
  for (const auto& [key, value] : entries_of(recipe)) {
    text += fmt::format("{}{}=", text.empty() ? "" : ",", key);
    text += std::visit([](const auto& each) { return fmt::format("{}", each); }, value);
  }
  return text.empty() ? "any" : text;
}

}  // namespace shardwright
