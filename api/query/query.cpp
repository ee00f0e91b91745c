#include "api/query/query.h"

#include "api/json/flag_names.h"
#include "api/json/training_json.h"
#include "api/query/by_counts.h"
#include "api/query/by_layouts.h"
#include "api/query/tile_query.h"
#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

constexpr std::size_t kMaxQueryBytes = 16 << 20;

Json failure(const char* code, const std::string& message) {
  return {{"ok", false}, {"error", {{"code", code}, {"message", message}}}};
}

}  // namespace

Json answer(const QueryContext& context, const Json& query) {
  if (!query.is_object()) refuse("a query must be a JSON object");
  if (!query.contains("op")) {
    allow_keys(query, "a query without \"op\"",
               {"reshard", "shard", "recipe", "schedule", "tile", "op_type", "device_shape"});
    if (query.size() != 1) refuse("a query asks one thing, and this asks {}", query.size());
  }
  if (const Json* request = find_field(query, "reshard")) return json_of(answer_reshard(context, *request));
  if (const Json* request = find_field(query, "shard")) return answer_shard(*request);
  if (const Json* recipe = find_field(query, "recipe")) return {{"recipe", json_of(recipe_from(*recipe))}};
  if (const Json* request = find_field(query, "schedule")) return answer_schedule(*request);
  if (std::optional<Json> tiling = answer_tiling(context, query)) return std::move(*tiling);
  return query.contains("mesh") ? json_of(answer_by_layouts(context, query))
                                : json_of(answer_by_counts(context, query));
}

std::string answer_line(const QueryContext& context, std::string_view line) {
  try {
    if (line.size() > kMaxQueryBytes) refuse("the query is above the limit of {}", bytes_text(kMaxQueryBytes));
    Json result = {{"ok", true}};
    Json found = answer(context, parse_json(line));
    for (auto& [key, value] : found.get_ref<Json::object_t&>()) result[key] = std::move(value);
    return dump_json(result);
  } catch (const Refusal& refusal) {
    return dump_json(failure(refusal.code(), without_flags(refusal.what())));
  } catch (const std::exception& error) {
    return dump_json(failure("internal", error.what()));
  }
}

}  // namespace shardwright
