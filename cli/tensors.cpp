// `tensors`: what a model's tensors are called, to write pins from.

#include <spdlog/spdlog.h>

#include "cli/commands.h"
#include "cli/list_options.h"
#include "cli/output.h"
#include "core/support/refusal.h"
#include "hosts/readers/read_model.h"
#include "planner/graph/names.h"
#include "planner/plan.h"

namespace shardwright::cli {
namespace {

std::string declared_text(const Tensor& tensor) {
  if (!tensor.type) return "?";
  Row extents;
  for (std::size_t dim = 0; dim < tensor.type->shape.size(); ++dim) {
    const bool named = !tensor.symbols.empty() && !tensor.symbols[dim].empty();
    extents.push_back(tensor.type->shape[dim] != kUnknown ? std::to_string(tensor.type->shape[dim])
                      : named                             ? tensor.symbols[dim]
                                                          : "?");
  }
  return fmt::format("{}[{}]", name_of(tensor.type->dtype), fmt::join(extents, ", "));
}

const char* role_text(const Graph& graph, TensorId id) {
  switch (graph.tensors[id].role) {
    case Role::input: return "input";
    case Role::parameter: return "weight";
    case Role::constant: return "constant";
    default: return std::ranges::count(graph.outputs, id) > 0 ? "output" : "computed";
  }
}

}  // namespace

int tensors(const CommonOptions& common, const ModelOptions& options) {
  const Registry registry = common.load_registry();
  const auto model = read_model(options.path);
  const Dims dims = parse_dims(options.dims);
  std::optional<BoundGraph> bound;
  try {
    // Any body that a pin can reach into is listed.
    bound = bind_request(model->graph(), registry, {.pins = {{.pattern = "*"}}, .dims = dims});
  } catch (const Refusal& refusal) {
    if (!dims.empty()) throw;
    spdlog::warn("the shapes are only those that the model declares: {}", refusal.what());
  }
  const Graph& graph = bound ? *bound->graph : model->graph();
  std::vector<std::string> modules(graph.tensors.size());
  for (const Node& node : graph.nodes) {
    for (const TensorId output : node.outputs) {
      if (output != kAbsent) modules[output] = node.module;
    }
  }
  for (const auto& [alias, tensor] : weight_aliases(graph)) modules[tensor] = alias;

  Json list = Json::array();
  std::vector<Row> rows{{"Name", "Role", "Type", "Module, or a weight's other name"}};
  for (TensorId id{}; id < graph.tensors.size(); ++id) {
    const Tensor& tensor = graph.tensors[id];
    if (tensor.is_link) continue;
    const char* role = role_text(graph, id);
    const std::optional<TensorType> type = bound ? bound->types[id] : tensor.type;
    rows.push_back({tensor.name, role, bound ? to_text(*type) : declared_text(tensor), modules[id]});
    list.push_back({{"name", tensor.name},
                    {"role", role},
                    {"dtype", type ? Json(name_of(type->dtype)) : Json()},
                    {"shape", type ? json_of(type->shape) : Json()},
                    {"module", modules[id]}});
  }
  common.json ? print_json(list) : print_table(rows);
  return kDone;
}

}  // namespace shardwright::cli
