#include "hosts/mindir/draft.h"

#include <algorithm>

#include "core/strategy/factor_map.h"
#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "core/support/text.h"
#include "hosts/common/raw_data.h"
#include "hosts/mindir/arguments.h"
#include "hosts/mindir/scope.h"
#include "hosts/mindir/storage.h"
#include "hosts/mindir/strategies.h"
#include "hosts/mindir/values.h"

namespace shardwright::mindir {
namespace {

constexpr int kArithmeticOpset = 21;

// Stands in for the rule of a call that cannot be put in Python's form, which a rule would misread.
class Uncovered : public Rule {
 public:
  explicit Uncovered(std::string reason) : reason_(std::move(reason)) {}

  FactorMap bind(const Call&) const override { unsupported("{}", reason_); }
  std::uint64_t inputs_read(const Call&) const override { return 0; }

 private:
  std::string reason_;
};

bool are_tensors(const Values& values) {
  return std::ranges::count(values, Value::Kind::tensor, &Value::kind) == std::ssize(values);
}

}  // namespace

std::string Draft::unique(const std::string& name) {
  std::string candidate = name;
  while (!names_.try_emplace(candidate, 0).second) candidate = fmt::format("{}_{}", name, ++names_[name]);
  return candidate;
}

TensorId Draft::add_tensor(const std::string& name, Role role, std::optional<TensorType> type, SourceTensor origin) {
  source_.graph.tensors.push_back({unique(name), role, std::move(type)});
  source_.tensors.push_back(origin);
  return static_cast<TensorId>(source_.tensors.size() - 1);
}

TensorId Draft::add_literal(Literal literal) {
  const TensorId id = add_tensor("argument", Role::constant, literal.type);
  source_.graph.tensors[id].value = std::make_shared<const Literal>(std::move(literal));
  return id;
}

Value Draft::input(const std::string& name, TensorType type) {
  return {Value::Kind::tensor, source_.graph.inputs.emplace_back(add_tensor(name, Role::input, std::move(type)))};
}

Value Draft::stored(const std::string& name, const proto::Tensor& data, bool is_parameter) {
  const std::optional<TensorType> type = type_of(data);
  if (!type || !is_known(type->shape)) refuse("its shape has a negative extent");
  const bool is_there = validate(source_, data, *type);
  const bool is_trained = is_parameter && is_float(type->dtype) && elements(type->shape) > 1;
  const TensorId id = add_tensor(name, is_trained ? Role::parameter : Role::constant, type, {&data, is_parameter});
  if (is_there && fits_literal(*type)) {
    source_.graph.tensors[id].value =
        std::make_shared<const Literal>(decode(*type, contents_of(source_, data, *type).bytes));
  }
  return {Value::Kind::tensor, id};
}

Value Draft::constant(const Attribute& value) {
  return {.kind = Value::Kind::constant, .constant = &source_.added_constants.emplace_back(stored_form(value))};
}

void Draft::add_argument(const Value& value, const std::string& name, Node& node, SourceCall& origin) {
  Argument& argument = origin.arguments.emplace_back(Argument{Argument::Kind::fixed, value.constant, name});
  if (value.kind == Value::Kind::ordering) return;
  const bool is_none = value.constant != nullptr && value.constant->type() == proto::Attribute::NONE;
  Attribute known = value.kind == Value::Kind::constant ? value_of(*value.constant) : Attribute();
  if (!name.empty() && value.kind == Value::Kind::constant) {
    argument.kind = Argument::Kind::attribute;
    if (!is_none) node.attributes[name] = as_attribute(name, std::move(known));
    return;
  }
  if (!name.empty()) node.rule = std::make_shared<Uncovered>(fmt::format("its {} is not a constant", name));

  argument.first = node.inputs.size();
  if (value.kind == Value::Kind::tensor || is_none) {
    argument.kind = Argument::Kind::tensor;
    node.inputs.push_back(value.tensor);
  } else if (value.kind == Value::Kind::tuple && are_tensors(value.items)) {
    argument.kind = Argument::Kind::tensors;
    argument.count = value.items.size();
    for (const Value& item : value.items) node.inputs.push_back(item.tensor);
  } else if (value.kind != Value::Kind::constant) {
    const bool is_tuple = value.kind == Value::Kind::tuple;
    argument.kind = Argument::Kind::numbers;
    argument.constant = constant(is_tuple ? Literal::integers({}) : Literal::integer(0)).constant;
    const Value joined =
        is_tuple ? arithmetic("Concat", value.items, {{"axis", Literal::integer(0)}}, origin.scope) : value;
    node.inputs.push_back(joined.tensor);
  } else if (auto* numbers = std::get_if<Literal>(&known); numbers && numbers->size() <= kMaxLiteralElements) {
    const auto [entry, is_new] = literals_.try_emplace(value.constant);
    if (is_new) entry->second = add_literal(std::move(*numbers));
    argument.kind = Argument::Kind::numbers;
    node.inputs.push_back(entry->second);
  } else {
    node.rule = std::make_shared<Uncovered>(fmt::format("its input {} cannot be read", origin.arguments.size() - 1));
  }
}

Value Draft::call(const proto::Primitive& primitive, const Values& inputs, const Results& results,
                  const std::string& scope) {
  Node node{.op = "mindspore." + primitive.op_type(), .name = scope, .module = module_path(scope)};
  SourceCall origin{&primitive, scope, {}, results.is_tuple};
  for (const proto::Attribute& attribute : primitive.attribute()) {
    if (const auto name = attribute_name(attribute.name())) node.attributes[*name] = value_of(attribute);
  }

  const std::vector<std::string>* names = input_names(primitive);
  const std::size_t count = inputs.size() - std::ranges::count(inputs, Value::Kind::ordering, &Value::kind);
  if (names != nullptr && names->size() != count) {
    node.rule = std::make_shared<Uncovered>(fmt::format("it has {} inputs, where {} are known", count, names->size()));
    names = nullptr;
  }
  for (std::size_t i = 0; i < inputs.size(); ++i)
    add_argument(inputs[i], names != nullptr && i < count ? (*names)[i] : "", node, origin);
  while (!node.inputs.empty() && node.inputs.back() == kAbsent) node.inputs.pop_back();

  // A tensor has one pin, so a second strategy for it gets a copy.
  for (TensorId& input : node.inputs) {
    if (!pins_inputs(primitive) || input == kAbsent || pinned_.insert(input).second) continue;
    const Tensor& tensor = source_.graph.tensors[input];
    if (tensor.role != Role::constant || source_.tensors[input].data != nullptr)
      input = copy(input, scope + "-input").tensor;
  }

  Value made{Value::Kind::tuple};
  for (const std::optional<TensorType>& type : results.types) {
    const std::string suffix = results.is_tuple ? fmt::format(".{}", made.items.size()) : "";
    node.outputs.push_back(add_tensor(result_name(scope) + suffix, Role::computed, type));
    made.items.push_back({Value::Kind::tensor, node.outputs.back()});
    if (pins_outputs(primitive)) pinned_.insert(node.outputs.back());
  }
  add_node(std::move(node), std::move(origin));
  return results.is_tuple ? made : made.items[0];
}

Value Draft::call(const std::string& op, const Values& inputs, const Results& results, const std::string& scope) {
  proto::Primitive& primitive = source_.added_primitives.emplace_back();
  primitive.set_op_type(op);
  primitive.set_kind(proto::Primitive::FUNCTION);
  return call(primitive, inputs, results, scope);
}

Value Draft::copy(TensorId tensor, const std::string& scope) {
  return call("Identity", {{Value::Kind::tensor, tensor}}, {{source_.graph.tensors[tensor].type}}, scope);
}

Value Draft::arithmetic(const std::string& op, const Values& inputs, Attributes attributes, const std::string& scope) {
  Node node{.op = "onnx." + op, .opset = kArithmeticOpset, .name = scope, .attributes = std::move(attributes)};
  for (const Value& input : inputs) {
    const Attribute known = input.kind == Value::Kind::constant ? value_of(*input.constant) : Attribute();
    if (const auto* number = std::get_if<Literal>(&known); number != nullptr && number->ints.size() == 1) {
      node.inputs.push_back(add_literal(Literal::integers(number->ints)));
    } else if (input.kind == (op == "Shape" ? Value::Kind::tensor : Value::Kind::extent)) {
      node.inputs.push_back(input.tensor);
    } else {
      refuse("an operand is neither tensors alone nor whole numbers alone");
    }
  }
  const TensorId result = add_tensor("extent", Role::computed, std::nullopt);
  node.outputs = {result};
  add_node(std::move(node), {.scope = scope});
  return {Value::Kind::extent, result};
}

void Draft::add_node(Node node, SourceCall origin) {
  if (source_.calls.size() == kMaxNodes) refuse("its nodes are above the limit of {}", kMaxNodes);
  source_.graph.nodes.push_back(std::move(node));
  source_.calls.push_back(std::move(origin));
}

void Draft::output(const std::string& name, const Value& value) {
  Graph& graph = source_.graph;
  const bool is_free =
      graph.tensors[value.tensor].role == Role::computed && std::ranges::count(graph.outputs, value.tensor) == 0;
  const TensorId id = is_free ? value.tensor : copy(value.tensor, "Default/Identity").tensor;
  graph.tensors[id].name = unique(name);
  graph.outputs.push_back(id);
}

}  // namespace shardwright::mindir
