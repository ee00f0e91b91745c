// Takes a request as JSON on standard input: a model to read and, optionally, programs to emit. Prints the model's
// graph, or a refusal with exit status 2. onnx_host.py is the other side.
#include <algorithm>
#include <cstdlib>
#include <iostream>

#include <nlohmann/json.hpp>

#include "core/support/refusal.h"
#include "hosts/common/emit.h"
#include "hosts/onnx/model.h"

namespace shardwright {
namespace {

using Json = nlohmann::json;
using Integers = std::vector<std::int64_t>;

Shape shape_from(const Json& json) { return {json.begin(), json.end()}; }

Json describe(const Literal& literal) {
  return {{"type", to_text(literal.type)},
          {"values", literal.ints.empty() ? Json(literal.floats) : Json(literal.ints)}};
}

Json describe(const Attribute& attribute) {
  if (const auto* literal = std::get_if<Literal>(&attribute)) return describe(*literal);
  if (const auto* text = std::get_if<std::string>(&attribute)) return *text;
  return nullptr;
}

Json describe(const Graph& graph) {
  const auto names = [&](const std::vector<TensorId>& ids) {
    Json result = Json::array();
    for (const TensorId id : ids) result.push_back(id == kAbsent ? "" : graph.tensors[id].name);
    return result;
  };
  const Json roles{"input", "parameter", "constant", "computed"};
  Json result{{"inputs", names(graph.inputs)}, {"outputs", names(graph.outputs)}, {"nodes", Json::array()}};
  for (const Tensor& tensor : graph.tensors) {
    result["tensors"][tensor.name] = {{"role", roles[static_cast<int>(tensor.role)]},
                                      {"type", tensor.type ? Json(to_text(*tensor.type)) : Json()},
                                      {"symbols", tensor.symbols},
                                      {"values", tensor.value ? describe(*tensor.value)["values"] : Json()}};
  }
  for (const Node& node : graph.nodes) {
    Json attributes = Json::object();
    for (const auto& [name, value] : node.attributes) attributes[name] = describe(value);
    result["nodes"].push_back({{"op", node.op},
                               {"opset", node.opset},
                               {"module", node.module},
                               {"inputs", names(node.inputs)},
                               {"implicit", names(node.implicit_inputs)},
                               {"outputs", names(node.outputs)},
                               {"attributes", attributes}});
  }
  return result;
}

TensorId tensor_named(const Graph& graph, const Json& name) {
  const auto found = std::ranges::find(graph.tensors, name.get<std::string>(), &Tensor::name);
  return found == graph.tensors.end() ? kAbsent : static_cast<TensorId>(found - graph.tensors.begin());
}

Attribute attribute_from(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_string()) return json.get<std::string>();
  if (json.is_array()) return json[0].is_number_float() ? Literal::reals(json) : Literal::integers(json);
  return json.is_number_float() ? Literal::real(json) : Literal::integer(json);
}

Operation operation_from(const Json& json, const TensorType& result, const Graph& graph, const Mesh& mesh) {
  const std::string kind = json["op"];
  const Reduction reduction = *find_reduction(json.value("reduction", "sum"));
  if (kind == "iota") return primitive::Iota{json["start"]};
  if (kind == "slice") return primitive::Slice{shape_from(json["starts"]), shape_from(json["steps"])};
  if (kind == "concat") return primitive::Concat{json["axis"]};
  if (kind == "reshape") return primitive::Reshape{};
  if (kind == "transpose") return primitive::Transpose{shape_from(json["permutation"])};
  if (kind == "broadcast") return primitive::Broadcast{};
  if (kind == "cast") return primitive::Cast{};
  if (kind == "elementwise") return primitive::Elementwise{json["function"].get<Function>()};
  if (kind == "reduce") return primitive::Reduce{reduction, shape_from(json["axes"])};
  if (kind == "gather") return primitive::Gather{json["axis"], json["along"]};
  if (kind == "constant") {
    Literal literal{result, {}, {}};
    for (const Json& value : json["values"]) {
      if (is_float(result.dtype)) {
        literal.floats.push_back(std::strtod(value.get<std::string>().c_str(), nullptr));
      } else {
        literal.ints.push_back(value);
      }
    }
    return primitive::Constant{literal};
  }
  if (kind == "stored") {
    primitive::Stored stored{tensor_named(graph, json["tensor"]), {}};
    for (const Json& indices : json["indices"]) {
      stored.indices.emplace_back();
      for (const std::int64_t index : indices) append(stored.indices.back(), {index, index + 1});
    }
    return stored;
  }
  if (kind == "collective") {
    return primitive::Collective{json["kind"].get<CollectiveKind>(),
                                 {mesh.parse_axis(json["group"].get<std::string>())},
                                 reduction,
                                 json.value("split_axis", 0),
                                 json.value("concat_axis", 0),
                                 json.value("send", Integers()),
                                 json.value("receive", Integers())};
  }
  primitive::Invoke invoke{json["node"].get<NodeId>(), {}};
  const Json replaced = json.value("replaced", Json::object());
  for (const auto& [name, value] : replaced.items()) invoke.replaced[name] = attribute_from(value);
  return invoke;
}

RankProgram program_from(const Json& json, const Graph& graph, const Mesh& mesh) {
  RankProgram program{.inputs = json["inputs"], .outputs = json["outputs"]};
  for (const Json& value : json["values"]) {
    program.values.push_back(
        {{value["dtype"].get<DType>(), shape_from(value["shape"])}, tensor_named(graph, value["name"])});
  }
  for (const Json& step : json["instructions"]) {
    const ValueIds results(step["results"].begin(), step["results"].end());
    program.instructions.push_back({operation_from(step, program.values[results[0]].type, graph, mesh),
                                    {step["operands"].begin(), step["operands"].end()},
                                    results});
  }
  return program;
}

void serve(const Json& request) {
  const auto model = onnx::Model::read(request["model"].get<std::string>());
  if (request.contains("programs")) {
    const Mesh mesh = Mesh::parse(request["mesh"].get<std::string>());
    const auto program = [&](Rank rank) { return program_from(request["programs"][rank], model.graph(), mesh); };
    emit(model, {mesh, {{"x", {8, 2}, "[a, _]"}}, {{"y", {}, "[]"}}, {{program}}},
         request["folder"].get<std::string>());
  }
  std::cout << describe(model.graph());
}

}  // namespace
}  // namespace shardwright

int main() {
  try {
    shardwright::serve(nlohmann::json::parse(std::cin));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what();
    return dynamic_cast<const shardwright::Refusal*>(&error) != nullptr ? 2 : 1;
  }
}
