// A recipe: a plan in the words of Megatron-LM and torchtitan, such as "dp=8,tp=8,zero=1,microbatch=1". It is a
// constraint on the search; docs/recipes.md says what each key means.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace shardwright {

// What the backward pass computes again in place of keeping it. Each keeps less than the one before.
enum class Recompute : std::uint8_t {
  none,
  attention,  // Attention's scores, where the graph spells them out.
  selective,  // Those, and all else that is cheap for its size: whatever is not a product.
  full,       // Each layer, from its input.
};

enum class Schedule : std::uint8_t { one_f_one_b, interleaved, zero_bubble_1p, zero_bubble_2p };

std::string_view name_of(Recompute recompute);
Recompute parse_recompute(std::string_view name);
std::string_view name_of(Schedule schedule);  // "1f1b", "interleaved", "zb-1p", "zb-2p"

// A key that is unset is searched, or has its default. Counts are from 1 up, and `zero` is from 0 to 3.
struct Recipe {
  std::optional<std::int64_t> dp, cp, tp, pp, ep;
  std::optional<std::int64_t> zero;
  std::optional<std::int64_t> microbatch;
  std::optional<Recompute> recompute;
  std::optional<Schedule> schedule;
  std::optional<std::int64_t> virtual_stages;
  std::optional<bool> sequence_parallel;
  std::optional<bool> overlap_dp, overlap_tp, fused;

  bool operator==(const Recipe&) const = default;
};

// "dp=8,tp=2", or "any". Spaces do not matter. Refuses an unknown or repeated key and a value that it cannot have.
Recipe parse_recipe(std::string_view text);

// The keys that are set, in the order above. A yes or no is 1 or 0.
using RecipeValue = std::variant<std::int64_t, std::string_view>;
std::vector<std::pair<std::string_view, RecipeValue>> entries_of(const Recipe& recipe);

// For some keys, the only values among which they are searched, as a trainer that can run no others would give them.
struct RecipeChoices {
  std::map<std::string, std::vector<RecipeValue>, std::less<>> values;

  // Whether each of its keys that is set has such a value.
  bool admit(const Recipe& recipe) const;
};

// As parse_recipe() reads it.
std::string to_text(const Recipe& recipe);

}  // namespace shardwright
