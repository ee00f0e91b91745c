#include "api/json/graph_json.h"

#include "core/rules/yaml_rule.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

Role role_from(const Json& value) {
  const std::string& name = text_from(value, "role");
  for (const Role role : {Role::input, Role::parameter, Role::constant}) {
    if (name == name_of(role)) return role;
  }
  refuse("the role is {}; it must be input, parameter or constant", in_quotes(name));
}

// A text in the shape names a symbolic extent.
Tensor tensor_from(Json entry) {
  Tensor tensor{text_from(field(entry, "name"), "name")};
  if (!entry.contains("shape") && !entry.contains("dtype")) return tensor;
  const std::size_t rank = list_from(field(entry, "shape"), "shape").size();
  for (std::size_t dim = 0; dim < rank; ++dim) {
    Json& extent = entry["shape"][dim];
    if (!extent.is_string()) continue;
    tensor.symbols.resize(rank);
    tensor.symbols[dim] = extent.get<std::string>();
    extent = kUnknown;
  }
  Operand operand = typed_value_from(entry);
  tensor.type = std::move(operand.type);
  tensor.value = std::move(operand.value);
  return tensor;
}

Tensor result_from(const Json& entry) {
  if (entry.is_string()) return {entry.get<std::string>()};
  allow_keys(entry, "an output", {"name", "shape", "dtype"});
  return tensor_from(entry);
}

std::string optional_text(const Json& object, const char* key) {
  const Json* value = find_field(object, key);
  return value ? text_from(*value, key) : "";
}

}  // namespace

TensorId GraphDraft::id_of(Scope& scope, const std::string& name) {
  if (const auto found = scope.ids.find(name); found != scope.ids.end()) return found->second;
  if (scope.outer) {
    id_of(*scope.outer, name);
    scope.captured.push_back(name);
    return scope.ids[name] = scope.graph.tensors.add({name, Role::input});
  }
  if (names_.contains(name)) refuse("{} belongs to a body, and cannot be read outside it", in_quotes(name));
  std::vector<std::string> known;
  known.reserve(names_.size());
  for (const auto& entry : names_) known.push_back(entry.first);
  refuse("the graph has no tensor {}{}", in_quotes(name), suggestion(name, known));
}

void GraphDraft::require_new(const std::string& name) const {
  if (name.empty()) refuse("a tensor needs a name");
  if (names_.contains(name)) refuse("the graph already has a tensor {}", in_quotes(name));
}

TensorId GraphDraft::add(Scope& scope, Tensor tensor) {
  require_new(tensor.name);
  names_.emplace(tensor.name, names_.size());
  TensorId& id = scope.ids[tensor.name];
  return id = scope.graph.tensors.add(std::move(tensor));
}

std::shared_ptr<const Rule> GraphDraft::rule_from(const Json& keys, const std::string& op) {
  if (!keys.is_object()) refuse("the rule must be an object, with keys such as \"in\" and \"out\"");
  for (const char* key : {"ops", "like"}) {
    if (keys.contains(key)) refuse("a node's own rule cannot have \"{}\"", key);
  }
  Json whole = keys;
  whole["ops"] = Json::array({op});
  const std::string text = dump_json(whole);  // JSON is YAML.
  std::shared_ptr<const Rule>& rule = rules_[text];
  if (!rule) {
    auto compiled = std::make_shared<const CompiledRule>(compile_rule(parse_yaml(text, "rule")));
    rule = make_rule([compiled = std::move(compiled)] { return compiled; }, op);
  }
  return rule;
}

void GraphDraft::add_tensor(const Json& entry) {
  allow_keys(entry, "a tensor", {"name", "role", "shape", "dtype", "value"});
  const std::string& name = text_from(field(entry, "name"), "name");
  require_new(name);
  at_place([&] { return "tensor " + in_quotes(name); },
           [&] {
             Tensor tensor = tensor_from(entry);
             const Role role = tensor.role = role_from(field(entry, "role"));
             if (!tensor.type) refuse("\"shape\" is missing");
             if (tensor.value && role != Role::constant) refuse("only a constant can have a value");
             const TensorId id = add(top_, std::move(tensor));
             if (role == Role::input) top_.graph.inputs.push_back(id);
           });
}

void GraphDraft::add_call(Scope& scope, const Json& entry, Node& node) {
  node.opset = count_field(entry, "opset");
  node.attributes = attributes_from(entry);
  if (const Json* rule = find_field(entry, "rule")) node.rule = rule_from(*rule, node.op);
  for (const Json& input : list_from(field(entry, "inputs"), "inputs"))
    node.inputs.push_back(input.is_null() ? kAbsent : id_of(scope, text_from(input, "an input")));
  const std::size_t before = names_.size();
  for (const Json& output : list_from(field(entry, "outputs"), "outputs")) {
    if (output.is_null()) {
      node.outputs.push_back(kAbsent);
      continue;
    }
    Tensor result = result_from(output);
    if (const auto known = names_.find(result.name); known != names_.end() && known->second >= before)
      refuse("two outputs are named {}", in_quotes(result.name));
    node.outputs.push_back(add(scope, std::move(result)));
  }
}

void GraphDraft::add_node(Scope& scope, const Json& entry) {
  const Json *loop = find_field(entry, "loop"), *branch = find_field(entry, "branch");
  if (loop || branch) {
    allow_keys(entry, "a loop or a branch", {loop ? "loop" : "branch", "name", "module"});
  } else {
    allow_keys(entry, "a node", {"op", "inputs", "outputs", "attrs", "opset", "name", "module", "rule"});
  }
  const std::string op = loop ? "control.loop" : branch ? "control.branch" : text_from(field(entry, "op"), "op");
  Node node{op, 0, optional_text(entry, "name"), optional_text(entry, "module")};
  at_place([&] { return fmt::format("node {} ({})", scope.graph.nodes.size(), op); },
           [&] {
             if (loop) return add_loop(scope, *loop, node);
             return branch ? add_branch(scope, *branch, node) : add_call(scope, entry, node);
           });
  scope.graph.nodes.push_back(std::move(node));
}

void GraphDraft::add_node(const Json& entry) {
  const std::size_t names = names_.size(), tensors = top_.graph.tensors.size();
  try {
    add_node(top_, entry);
  } catch (...) {
    std::erase_if(names_, [&](const auto& each) { return each.second >= names; });
    std::erase_if(top_.ids, [&](const auto& each) { return each.second >= tensors; });
    top_.graph.tensors.resize(tensors);
    throw;
  }
}

void GraphDraft::add_output(const std::string& name) {
  const TensorId id = id_of(top_, name);
  if (std::ranges::count(top_.graph.outputs, id) > 0) refuse("{} is already an output", in_quotes(name));
  top_.graph.outputs.push_back(id);
}

}  // namespace shardwright
