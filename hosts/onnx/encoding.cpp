#include "hosts/onnx/encoding.h"

#include <algorithm>

#include "core/support/refusal.h"

namespace shardwright::onnx {
namespace {

void set_value(proto::Attribute& attribute, const Literal& literal) {
  const bool real = is_float(literal.type.dtype);
  if (literal.type.shape.size() > 1) {
    attribute.set_type(proto::Attribute::TENSOR);
    set_literal(*attribute.mutable_t(), literal);
  } else if (literal.type.shape.size() == 1) {
    attribute.set_type(real ? proto::Attribute::FLOATS : proto::Attribute::INTS);
    attribute.mutable_floats()->Add(literal.floats.begin(), literal.floats.end());
    attribute.mutable_ints()->Add(literal.ints.begin(), literal.ints.end());
  } else if (real) {
    attribute.set_type(proto::Attribute::FLOAT);
    attribute.set_f(static_cast<float>(literal.floats[0]));
  } else {
    attribute.set_type(proto::Attribute::INT);
    attribute.set_i(literal.ints[0]);
  }
}

}  // namespace

DType dtype_of(std::int32_t number) {
  const std::optional<DType> dtype = dtype_numbered(number);
  if (!dtype) refuse("its element type, number {}, is unknown", number);
  return *dtype;
}

TensorType type_of(const proto::Tensor& tensor) {
  TensorType type{dtype_of(tensor.data_type()), {tensor.dims().begin(), tensor.dims().end()}};
  check_shape(type.shape);
  if (!is_known(type.shape)) refuse("the shape {} has a negative extent", to_text(type.shape));
  return type;
}

void set_type(proto::Tensor& tensor, const TensorType& type) {
  tensor.set_data_type(static_cast<std::int32_t>(type.dtype));
  tensor.mutable_dims()->Assign(type.shape.begin(), type.shape.end());
}

void set_literal(proto::Tensor& tensor, const Literal& literal) {
  set_type(tensor, literal.type);
  if (literal.size() > 0) tensor.set_raw_data(encode(literal));
}

void set_attribute(proto::Node& node, std::string_view name, const Attribute& value) {
  auto& attributes = *node.mutable_attribute();
  const auto old = std::find_if(attributes.begin(), attributes.end(), [&](auto& each) { return each.name() == name; });
  if (old != attributes.end()) attributes.erase(old);
  if (std::holds_alternative<std::monostate>(value)) return;

  proto::Attribute& attribute = *attributes.Add();
  attribute.set_name(std::string(name));
  if (const auto* text = std::get_if<std::string>(&value)) {
    attribute.set_type(proto::Attribute::STRING);
    attribute.set_s(*text);
  } else {
    set_value(attribute, std::get<Literal>(value));
  }
}

}  // namespace shardwright::onnx
