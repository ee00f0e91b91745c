#include "api/json/json.h"

#include <cmath>

#include "core/support/encoding.h"
#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

[[noreturn]] void refuse_kind(const Json& value, std::string_view what, std::string_view expected) {
  refuse("{} must be {}, and is {}", what, expected,
         value.is_primitive() ? in_quotes(dump_json(value)) : value.type_name());
}

std::optional<double> float_in(const Json& value) {
  if (value.is_number_float()) return value.get<double>();
  const Json* name = value.size() == 1 ? find_field(value, "float") : nullptr;
  if (name && *name == "nan") return NAN;
  if (name && (*name == "inf" || *name == "-inf")) return *name == "inf" ? INFINITY : -INFINITY;
  return std::nullopt;
}

// Appends the numbers of a list of lists, all of which must have the extents `shape` from `depth` on.
void flatten(const Json& value, std::size_t depth, const Shape& shape, std::vector<const Json*>& numbers) {
  if (depth == shape.size()) {
    if (!value.is_number() && !value.is_boolean() && !float_in(value)) refuse_kind(value, "an element", "a number");
    if (numbers.size() == kMaxLiteralElements) refuse("it is above the limit of {} elements", kMaxLiteralElements);
    return numbers.push_back(&value);
  }
  if (!value.is_array() || value.size() != shape[depth]) refuse("its lists are not all alike");
  for (const Json& item : value) flatten(item, depth + 1, shape, numbers);
}

Literal literal_from(const Json& value) {
  Literal literal{{DType::int64, {}}, {}, {}};
  for (const Json* first = &value; first && first->is_array(); first = first->empty() ? nullptr : &first->front()) {
    literal.type.shape.push_back(std::ssize(*first));
  }
  std::vector<const Json*> numbers;
  flatten(value, 0, literal.type.shape, numbers);
  if (std::ranges::any_of(numbers, [](const Json* number) { return float_in(*number).has_value(); }))
    literal.type.dtype = DType::float64;
  if (!numbers.empty() && std::ranges::all_of(numbers, &Json::is_boolean)) literal.type.dtype = DType::boolean;
  for (const Json* number : numbers) {
    if (literal.type.dtype == DType::float64) {
      const std::optional<double> real = float_in(*number);
      literal.floats.push_back(real ? *real : number->is_boolean() ? number->get<bool>() : number->get<double>());
    } else {
      literal.ints.push_back(number->is_boolean() ? number->get<bool>() : integer_from(*number, "an element"));
    }
  }
  return literal;
}

std::optional<Operand> operand_from(const Json& input) {
  if (input.is_null()) return std::nullopt;
  allow_keys(input, "an input", {"shape", "dtype", "value", "parameter", "layout", "format", "name"});
  return typed_value_from(input);
}

// With `change` applied to every text, keys included.
Json with_texts(Json value, std::string (&change)(std::string)) {
  if (value.is_string()) return change(value.get<std::string>());
  if (value.is_primitive()) return value;
  for (Json& item : value) item = with_texts(std::move(item), change);
  if (value.is_array()) return value;
  Json::object_t renamed;
  for (auto& [key, item] : value.get_ref<Json::object_t&>()) renamed.emplace_back(change(key), std::move(item));
  return renamed;
}

// Apart from the parser, whose callback takes time in the square of a list's length.
void check_depth(std::string_view text) {
  int depth = 0;
  bool is_quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\\') ++at;
    if (letter == '"') is_quoted = !is_quoted;
    if (is_quoted) continue;
    if (letter == ']' || letter == '}') --depth;
    if ((letter == '[' || letter == '{') && ++depth > kMaxNesting)
      refuse("the JSON is nested above the limit of {}", kMaxNesting);
  }
}

}  // namespace

Json parse_json(std::string_view text) {
  check_depth(text);
  try {
    Json value = Json::parse(text);
    return may_escape_stray_bytes(text) ? with_texts(std::move(value), with_stray_bytes_restored) : std::move(value);
  } catch (const Json::exception& error) {
    const std::string_view why = error.what();
    throw Refusal(fmt::format("this is not valid JSON: {}", why.substr(why.find(']') + 2, 300)), "invalid_json");
  }
}

std::string dump_json(const Json& value) {
  try {
    return value.dump();
  } catch (const Json::type_error&) {
    return with_texts(value, with_stray_bytes_escaped).dump();
  }
}

void allow_keys(const Json& object, std::string_view what, const std::vector<std::string>& keys) {
  if (!object.is_object()) refuse_kind(object, what, "an object");
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    if (std::ranges::count(keys, key) == 0)
      refuse("{} has the unknown key {}{}", what, in_quotes(key), suggestion(key, keys));
  }
}

const Json* find_field(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

const Json& field(const Json& object, const char* key) {
  const Json* value = find_field(object, key);
  if (!value) refuse("\"{}\" is missing", key);
  return *value;
}

std::int64_t integer_from(const Json& value, std::string_view what) {
  if (!value.is_number_integer() || (value.is_number_unsigned() && value.get<std::int64_t>() < 0)) {
    refuse_kind(value, what, "a whole number");
  }
  return value.get<std::int64_t>();
}

std::int64_t integer_field(const Json& object, const char* key, std::int64_t otherwise) {
  const Json* value = find_field(object, key);
  return value ? integer_from(*value, key) : otherwise;
}

double number_field(const Json& object, const char* key) {
  const Json& value = field(object, key);
  if (!value.is_number() || value.get<double>() < 0) refuse("{} must be a number from 0 up", key);
  return value.get<double>();
}

bool flag_field(const Json& object, const char* key, bool otherwise) {
  const Json* value = find_field(object, key);
  if (value && !value->is_boolean()) refuse_kind(*value, key, "true or false");
  return value ? value->get<bool>() : otherwise;
}

int count_field(const Json& object, const char* key) {
  const std::int64_t value = integer_field(object, key, 0);
  if (value < 0 || value > kMaxLiteralElements) refuse("{} cannot be {}", key, value);
  return static_cast<int>(value);
}

std::vector<std::string> texts_field(const Json& object, const char* key) {
  std::vector<std::string> texts;
  if (const Json* list = find_field(object, key)) {
    for (const Json& item : list_from(*list, key))
      texts.push_back(text_from(item, fmt::format("each entry of {}", key)));
  }
  return texts;
}

const Json::object_t& object_field(const Json& object, const char* key) {
  static const Json::object_t kEmpty;
  const Json* value = find_field(object, key);
  if (value && !value->is_object()) refuse_kind(*value, key, "an object");
  return value ? value->get_ref<const Json::object_t&>() : kEmpty;
}

const std::string& text_from(const Json& value, std::string_view what) {
  if (!value.is_string()) refuse_kind(value, what, "a text");
  return value.get_ref<const std::string&>();
}

const Json& list_from(const Json& value, std::string_view what) {
  if (!value.is_array()) refuse_kind(value, what, "a list");
  return value;  // NOLINT(bugprone-return-const-ref-from-parameter): callers pass parts of a document that they hold.
}

Shape integers_from(const Json& value, std::string_view what) {
  Shape numbers;
  for (const Json& item : list_from(value, what)) {
    if (!item.is_number_integer()) refuse_kind(item, fmt::format("each entry of {}", what), "a whole number");
    numbers.push_back(integer_from(item, what));
  }
  return numbers;
}

TensorType type_from(const Json& tensor) {
  const Json* dtype = find_field(tensor, "dtype");
  TensorType type{dtype ? parse_dtype(text_from(*dtype, "dtype")) : DType::float32,
                  integers_from(field(tensor, "shape"), "shape")};
  check_shape(type.shape);
  return type;
}

Operand typed_value_from(const Json& tensor) {
  Operand operand{type_from(tensor)};
  if (const Json* value = find_field(tensor, "value")) {
    if (!is_number(operand.type.dtype)) refuse("a value of {} cannot be given", name_of(operand.type.dtype));
    Literal literal = converted(literal_from(*value), operand.type.dtype);
    if (literal.size() != elements(operand.type.shape) || !is_known(operand.type.shape)) {
      refuse("its value has {} elements, and its shape is {}", literal.size(), to_text(operand.type.shape));
    }
    literal.type = operand.type;
    operand.value = std::make_shared<const Literal>(std::move(literal));
  }
  return operand;
}

Attributes attributes_from(const Json& call) {
  Attributes attributes;
  for (const auto& entry : object_field(call, "attrs")) {
    const Json& value = entry.second;
    if (value.is_null()) continue;
    attributes[entry.first] = value.is_string() ? Attribute(value.get<std::string>())
                                                : at_place([&] { return "attribute " + in_quotes(entry.first); },
                                                           [&] { return Attribute(literal_from(value)); });
  }
  return attributes;
}

Call call_from(const Json& query, std::string op) {
  Call call{std::move(op), count_field(query, "opset"), {}, attributes_from(query), count_field(query, "outputs")};
  if (const Json* inputs = find_field(query, "inputs")) {
    for (const Json& input : list_from(*inputs, "inputs")) {
      call.inputs.push_back(
          at_place([&] { return fmt::format("input {}", call.inputs.size()); }, [&] { return operand_from(input); }));
    }
  }
  return call;
}

Mesh mesh_from(const Json& value) {
  if (value.is_string()) return Mesh::parse(value.get_ref<const std::string&>());
  if (!value.is_object() || value.empty()) refuse_kind(value, "mesh", "an object with the axes' sizes");
  if (value.size() > kMaxMeshAxes) refuse("the mesh is above the limit of {} axes", kMaxMeshAxes);
  std::vector<Mesh::Named> axes;
  for (const auto& [name, size] : value.get_ref<const Json::object_t&>())
    axes.push_back({name, integer_from(size, name)});
  return Mesh(std::move(axes));
}

Mesh stored_mesh(const Json& object) {
  Mesh mesh = mesh_from(field(object, "mesh"));
  if (!find_field(object, "axes")) return mesh;
  const std::vector<std::string> names = texts_field(object, "axes");
  std::vector<Mesh::Named> axes = mesh.named();
  if (!std::ranges::is_permutation(names, axes, {}, {}, &Mesh::Named::name))
    refuse("axes must name each axis of the mesh {} once", mesh.text());
  std::ranges::sort(axes, {}, [&](const Mesh::Named& axis) { return std::ranges::find(names, axis.name); });
  return Mesh(std::move(axes));
}

Rank rank_in(const Mesh& mesh, std::int64_t rank) {
  if (rank < 0 || rank >= mesh.devices()) refuse("there is no rank {} in the mesh {}", rank, mesh.text());
  return static_cast<Rank>(rank);
}

Json json_of(const Shape& shape) { return Json::array_t(shape.begin(), shape.end()); }

Json elements_json(const Literal& literal) {
  Json::array_t items;
  items.reserve(literal.size());
  for (const double number : literal.floats) {
    const char* name = std::isnan(number) ? "nan" : number > 0 ? "inf" : "-inf";
    items.push_back(std::isfinite(number) ? Json(number) : Json{{"float", name}});
  }
  for (const std::int64_t number : literal.ints)
    items.push_back(literal.type.dtype == DType::boolean ? Json(number != 0) : Json(number));
  return items;
}

Json json_of(const Attribute& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  const auto* literal = std::get_if<Literal>(&value);
  if (!literal) return nullptr;
  Json items = elements_json(*literal);
  return literal->type.shape.empty() ? items[0] : items;
}

Json mesh_fields(const Mesh& mesh) {
  Json sizes = Json::object(), names = Json::array();
  for (const auto& [name, size] : mesh.named()) {
    sizes[name] = size;
    names.push_back(name);
  }
  return {{"mesh", std::move(sizes)}, {"axes", std::move(names)}};
}

}  // namespace shardwright
