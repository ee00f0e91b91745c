#include "hosts/mindir/values.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/support/refusal.h"

namespace shardwright::mindir {
namespace {

using Stored = proto::Attribute;

constexpr std::array<std::pair<DType, std::int64_t>, 15> kTypeIds{{{DType::boolean, 30},
                                                                   {DType::int8, 32},
                                                                   {DType::int16, 33},
                                                                   {DType::int32, 34},
                                                                   {DType::int64, 35},
                                                                   {DType::uint8, 37},
                                                                   {DType::uint16, 38},
                                                                   {DType::uint32, 39},
                                                                   {DType::uint64, 40},
                                                                   {DType::float16, 42},
                                                                   {DType::float32, 43},
                                                                   {DType::float64, 44},
                                                                   {DType::bfloat16, 45},
                                                                   {DType::complex64, 51},
                                                                   {DType::complex128, 52}}};

// Up to bfloat16, a stored tensor's dtype has ONNX's number.
constexpr std::int32_t kSecondFloat64 = 17;
constexpr std::int64_t kAnyRank = -2;

template <typename One, typename Many>
auto lone_or_first(const One& one, const Many& many) {
  return many.empty() ? one : many[0];
}

std::optional<Literal> number_in(const Stored& stored) {
  switch (stored.type()) {
    case Stored::BOOL: return flag_of(lone_or_first(stored.i(), stored.ints()) != 0);
    case Stored::INT32:
    case Stored::INT64: return Literal::integer(lone_or_first(stored.i(), stored.ints()));
    case Stored::FLOAT: return Literal::real(lone_or_first(stored.f(), stored.floats()));
    case Stored::DOUBLE: return Literal::real(lone_or_first(stored.d(), stored.doubles()), DType::float64);
    default: return std::nullopt;
  }
}

// Whether it holds only numbers.
bool collect_numbers(const Stored& stored, std::vector<Literal>& numbers) {
  if (is_sequence(stored))
    return std::ranges::all_of(stored.values(), [&](const Stored& item) { return collect_numbers(item, numbers); });
  std::optional<Literal> number = number_in(stored);
  if (number) numbers.push_back(std::move(*number));
  return number.has_value();
}

Stored stored_number(const Literal& literal, std::int64_t index, bool in_sequence) {
  Stored stored;
  if (literal.type.dtype == DType::float64) {
    stored.set_type(Stored::DOUBLE);
    in_sequence ? stored.add_doubles(literal.floats[index]) : stored.set_d(literal.floats[index]);
  } else if (is_float(literal.type.dtype)) {
    const auto number = static_cast<float>(literal.floats[index]);
    stored.set_type(Stored::FLOAT);
    in_sequence ? stored.add_floats(number) : stored.set_f(number);
  } else {
    stored.set_type(literal.type.dtype == DType::boolean ? Stored::BOOL : Stored::INT64);
    in_sequence ? stored.add_ints(literal.ints[index]) : stored.set_i(literal.ints[index]);
  }
  return stored;
}

}  // namespace

DType dtype_with_id(std::int64_t id) {
  for (const auto& [dtype, own] : kTypeIds) {
    if (own == id) return dtype;
  }
  refuse("the dtype of number {} is unknown", id);
}

std::int64_t id_of(DType dtype) {
  for (const auto& [own, id] : kTypeIds) {
    if (own == dtype) return id;
  }
  refuse("MindSpore has no {}", name_of(dtype));
}

std::optional<TensorType> type_of(const proto::Tensor& tensor) {
  const std::int32_t number = tensor.data_type();
  const auto dtype = number == kSecondFloat64 ? DType::float64 : static_cast<DType>(number);
  if (number < 1 || number > kSecondFloat64 || dtype == DType::string)
    refuse("its element type, number {}, is not supported", number);
  if (std::ranges::count(tensor.dims(), kAnyRank) > 0) return std::nullopt;
  TensorType type{dtype, {tensor.dims().begin(), tensor.dims().end()}};
  check_shape(type.shape);
  return type;
}

void set_type(proto::Tensor& tensor, const TensorType& type) {
  tensor.set_data_type(static_cast<std::int32_t>(type.dtype));
  tensor.mutable_dims()->Assign(type.shape.begin(), type.shape.end());
}

const Stored* find_attribute(const google::protobuf::RepeatedPtrField<Stored>& attributes, std::string_view name) {
  for (const Stored& attribute : attributes) {
    if (attribute.name() == name) return &attribute;
  }
  return nullptr;
}

Attribute value_of(const Stored& stored) {
  if (stored.type() == Stored::STRING) return lone_or_first(stored.s(), stored.strings());
  std::vector<Literal> numbers;
  if (!collect_numbers(stored, numbers)) return {};
  if (!is_sequence(stored)) return numbers[0];
  Literal list{{numbers.empty() ? DType::int64 : numbers[0].type.dtype, {std::ssize(numbers)}}, {}, {}};
  for (const Literal& number : numbers) {
    if (is_float(number.type.dtype)) list.type.dtype = number.type.dtype;
  }
  for (const Literal& number : numbers)
    is_float(list.type.dtype) ? list.floats.push_back(number.number(0)) : list.ints.push_back(number.ints[0]);
  return list;
}

Stored stored_form(const Attribute& value) {
  Stored stored;
  if (const auto* literal = std::get_if<Literal>(&value)) {
    if (literal->type.shape.empty()) return stored_number(*literal, 0, false);
    stored.set_type(Stored::TUPLE);
    for (std::int64_t i = 0; i < literal->size(); ++i) *stored.add_values() = stored_number(*literal, i, true);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    stored.set_type(Stored::STRING);
    stored.set_s(*text);
  } else {
    stored.set_type(Stored::NONE);
  }
  return stored;
}

Stored stored_like(const Stored& original, Attribute value) {
  const Attribute before = value_of(original);
  const auto* old = std::get_if<Literal>(&before);
  auto* literal = std::get_if<Literal>(&value);
  if (old != nullptr && literal != nullptr) {
    if (!is_float(literal->type.dtype) || is_float(old->type.dtype)) *literal = converted(*literal, old->type.dtype);
    if (literal->size() == old->size()) literal->type.shape = old->type.shape;
    if (*literal == *old) return original;
  }
  return stored_form(value);
}

}  // namespace shardwright::mindir
