#include "tiling/catalogue.h"

#include <algorithm>
#include <initializer_list>

#include <yaml-cpp/yaml.h>

#include "tiling/embedded.h"
#include "tiling/failure.h"

namespace shardwright::tiling {
namespace {

using Names = std::vector<std::string>;

// `words` are in the order of the enumerators. A missing key is the first.
template <typename Enum>
Enum read_enum(const YAML::Node& node, std::initializer_list<std::string_view> words) {
  if (!node) return Enum{};
  const auto* found = std::ranges::find(words, node.Scalar());
  if (found == words.end()) throw YAML::Exception(node.Mark(), "unknown word " + node.Scalar());
  return static_cast<Enum>(found - words.begin());
}

template <typename Value>
ByName<Value> read_map(const YAML::Node& node) {
  ByName<Value> result;
  for (const auto& entry : node) result.emplace(entry.first.Scalar(), entry.second.as<Value>());
  return result;
}

std::vector<DType> read_dtypes(const YAML::Node& node) {
  std::vector<DType> dtypes;
  for (const YAML::Node& name : node) dtypes.push_back(dtype_named(name.Scalar()));
  return dtypes;
}

ByName<Soc> read_socs() {
  ByName<Soc> result;
  for (const YAML::Node& row : YAML::Load(embedded::kSocs)) {
    const auto bytes = [&](const char* buffer) { return row["buffers"][buffer].as<Int>(); };
    for (const std::string& name : row["names"].as<Names>()) {
      result[name] = {.name = name,
                      .cube_cores = row["cube_cores"].as<Int>(),
                      .vector_cores = row["vector_cores"].as<Int>(),
                      .ub = bytes("ub"),
                      .l1 = bytes("l1"),
                      .l0a = bytes("l0a"),
                      .l0b = bytes("l0b"),
                      .l0c = bytes("l0c"),
                      .cube_dtypes = read_dtypes(row["cube_dtypes"]),
                      .atomic_add = read_dtypes(row["atomic_add"])};
    }
  }
  return result;
}

std::vector<Slot> read_slots(const YAML::Node& node) {
  std::vector<Slot> slots;
  for (const std::string& word : node.as<Names>()) {
    Slot& slot = slots.emplace_back(Slot{word});
    if (word.ends_with('?')) slot.kind = Slot::Kind::optional;
    if (word.ends_with('*')) slot.kind = Slot::Kind::dynamic;
    if (slot.kind != Slot::Kind::required) slot.name.pop_back();
  }
  if (std::ranges::count(slots, Slot::Kind::dynamic, &Slot::kind) > 1) {
    throw YAML::Exception(node.Mark(), "only one slot may be dynamic");
  }
  return slots;
}

AttributeSpec read_attribute(const YAML::Node& node) {
  const auto name = node["name"].as<std::string>();
  return {.name = name,
          .from = node["from"].as<std::string>(name),
          .as = read_enum<AttributeSpec::As>(node["as"], {"given", "bool", "float", "list"}),
          .fallback = node["default"] ? std::optional(node["default"].as<bool>()) : std::nullopt};
}

// All but what differs between the operators of one row.
Signature read_signature(const YAML::Node& row) {
  Signature signature{.inputs = read_slots(row["in"]),
                      .outputs = read_slots(row["out"]),
                      .shape = read_enum<ShapeRule>(
                          row["shape"], {"same", "broadcast", "broadcast_to", "fill", "reduce", "arg_reduce", "matmul",
                                         "batch_matmul", "concat", "split", "gather", "pad", "conv2d", "bias_add",
                                         "transpose", "slice", "strided_slice", "softmax", "layer_norm"}),
                      .dtype = read_enum<DTypeRule>(row["dtype"], {"same", "first", "bool", "select", "cast"}),
                      .tiler = read_enum<Tiler>(row["tiler"], {"none", "elementwise", "broadcast", "fill", "reduce",
                                                               "matmul", "copy", "gather", "rows"}),
                      .combine = read_enum<Combine>(row["combine"], {"pick", "sum", "prod"})};
  for (const YAML::Node& attribute : row["attrs"]) signature.attributes.push_back(read_attribute(attribute));
  return signature;
}

ByName<std::vector<Signature>> read_signatures() {
  ByName<std::vector<int>> dependencies;
  for (const YAML::Node& row : YAML::Load(embedded::kDependencies)) {
    for (const std::string& op : row["ops"].as<Names>()) dependencies[op] = row["inputs"].as<std::vector<int>>();
  }
  ByName<std::vector<Signature>> result;
  for (const YAML::Node& row : YAML::Load(embedded::kSignatures)) {
    Signature signature = read_signature(row);
    for (const std::string& op : row["ops"].as<Names>()) {
      signature.op = op;
      signature.type = std::string(type_of(op)) + row["suffix"].as<std::string>("");
      signature.dependencies = dependencies[op];
      result[op].push_back(signature);
    }
  }
  return result;
}

OnnxOperator read_onnx_operator(const YAML::Node& row) {
  if (row.IsScalar()) return {.op = row.Scalar()};
  return {.op = row["op"].as<std::string>(),
          .renames = read_map<std::string>(row["attrs"]),
          .defaults = read_map<Int>(row["defaults"]),
          .only = read_map<double>(row["only"]),
          .prepare = read_enum<OnnxOperator::Prepare>(
              row["prepare"],
              {"nothing", "fill_value", "full_shape", "vectors_as_matrices", "axis_as_input", "order_as_input"})};
}

ByName<OnnxOperator> read_onnx_operators() {
  ByName<OnnxOperator> result;
  for (const auto& row : YAML::Load(embedded::kOnnx)) result[row.first.Scalar()] = read_onnx_operator(row.second);
  return result;
}

}  // namespace

bool Soc::multiplies(const DType& dtype) const { return std::ranges::count(cube_dtypes, dtype) > 0; }
bool Soc::adds_atomically(const DType& dtype) const { return std::ranges::count(atomic_add, dtype) > 0; }

const ByName<Soc>& socs() {
  static const ByName<Soc> table = read_socs();
  return table;
}

const Soc& soc_named(std::string_view name) {
  if (const auto found = socs().find(name); found != socs().end()) return found->second;
  std::string known;
  for (const auto& [each, soc] : socs()) known += (known.empty() ? "" : ", ") + each;
  throw Failure(SW_TILE_UNKNOWN_CHIP, fmt::format("unknown SoC '{}'; the profiles are {}", name, known));
}

bool Signature::has_room_for(std::size_t input_count) const {
  return input_count <= inputs.size() || std::ranges::count(inputs, Slot::Kind::dynamic, &Slot::kind) > 0;
}

std::string_view type_of(std::string_view op) {
  static const auto renames = read_map<std::string>(YAML::Load(embedded::kRenames));
  const auto found = renames.find(op);
  return found == renames.end() ? op : found->second;
}

const Signature& signature_of(std::string_view op, std::size_t input_count) {
  static const ByName<std::vector<Signature>> table = read_signatures();
  const auto found = table.find(op);
  if (found == table.end()) pass_on("no Ascend kernel signature is known for {}", op);
  for (const Signature& signature : found->second) {
    if (signature.has_room_for(input_count)) return signature;
  }
  return found->second.back();
}

const ByName<OnnxOperator>& onnx_operators() {
  static const ByName<OnnxOperator> table = read_onnx_operators();
  return table;
}

}  // namespace shardwright::tiling
