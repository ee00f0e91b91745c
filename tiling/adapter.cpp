// Restates a call as a GraphEngine node, by the tables of tiling/data/. An ONNX call first becomes one of MindSpore's.
//
// - The type is the operator's name, unless it is renamed. A reduction gains a D unless its axes are a second input.
// - Tensors are named by the signature. A dynamic slot x gives x_dynamic_0, x_dynamic_1 and so on, an absent optional
//   input is left out, and a surplus tensor is unknown_name, which tilers ignore.
// - Each has `shape` (on the device), `origin_shape`, `format`, `origin_format` and `dtype`. With no format, rank 4 is
//   NCHW and the rest ND. Outputs are inferred, and take the first input's format. Cast reads its dtype from dst_type.
// - Only the attributes that the signature lists are kept, in its order and under its names.
// - Compile info stays unparsed as compile_info_json, with its FNV-1a hash as compile_info_key, and likewise under
//   _atomic_compile_info_*. If the outputs must be zeroed, clear_sizes has their allocated sizes.
// - An input whose contents the tiling reads must have a value. It gets `const`, a node in `constants`, an edge in
//   `edges`, and its name in _op_infer_depends.
#include "tiling/adapter.h"

#include <algorithm>
#include <cmath>

#include "tiling/failure.h"
#include "tiling/infer.h"

namespace shardwright::tiling {
namespace {

// Which slot takes the tensor at `position` of `count`. A dynamic slot takes all that the others leave.
TensorDesc named(const std::vector<Slot>& slots, std::size_t position, std::size_t count) {
  const std::size_t dynamic = std::ranges::find(slots, Slot::Kind::dynamic, &Slot::kind) - slots.begin();
  std::size_t slot = position;
  if (dynamic < slots.size() && position >= dynamic) {
    const std::size_t held = std::max(count, slots.size()) - slots.size() + 1;
    if (position < dynamic + held) {
      return {fmt::format("{}_dynamic_{}", slots[dynamic].name, position - dynamic), dynamic};
    }
    slot -= held - 1;
  }
  return {slot < slots.size() ? slots[slot].name : "unknown_name", slot};
}

TensorDesc described(TensorDesc tensor, std::int32_t dtype, Shape shape, const char* format) {
  try {
    tensor.dtype = dtype_numbered(dtype);
    tensor.origin_shape = std::move(shape);
    tensor.format = format != nullptr ? format_named(format) : tensor.origin_format();
    tensor.shape = device_shape(tensor.origin_shape, tensor.dtype, Format::nd, tensor.format);
  } catch (const Failure& failure) {
    refuse("{}: {}", tensor.name, failure.what());
  }
  return tensor;
}

double rounded(double number, const DType& dtype) {
  int exponent = 0;
  const double fraction = std::frexp(number, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, dtype.precision)), exponent - dtype.precision);
}

Int integer_at(const sw_value& value, Int index, const TensorDesc& input) {
  const double number = std::trunc(number_at(value, index));
  if (input.dtype.kind == NumberKind::boolean) return number_at(value, index) != 0;
  const bool is_signed = input.dtype.kind == NumberKind::signed_integer;
  const double limit = std::ldexp(1.0, std::min(63, 8 * input.dtype.bytes - is_signed));
  if (std::isnan(number) || number >= limit || number < (is_signed ? -limit : 0)) {
    refuse("the value {} of the input {} overflows {}", number, input.name, input.dtype.name);
  }
  return value.kind == SW_VALUE_FLOATS ? static_cast<Int>(number) : value.ints[index];
}

Value constant_of(const sw_value& value, const TensorDesc& input) {
  if (!has_numbers(value)) refuse("the input {} must be a constant, since the tiling reads its value", input.name);
  if (value.count != elements(input.origin_shape)) {
    refuse("the input {} has the shape {} but {} values", input.name, to_text(input.origin_shape), value.count);
  }
  if (input.dtype.kind == NumberKind::real) {
    std::vector<double> reals(value.count);
    for (Int index = 0; index < value.count; ++index) reals[index] = rounded(number_at(value, index), input.dtype);
    return reals;
  }
  Shape integers(value.count);
  for (Int index = 0; index < value.count; ++index) integers[index] = integer_at(value, index, input);
  return integers;
}

std::vector<TensorDesc> inputs_of(const Call& call, const Signature& signature) {
  std::vector<TensorDesc> inputs;
  inputs.reserve(call.inputs.size());
  for (std::size_t position = 0; position < std::max(call.inputs.size(), signature.inputs.size()); ++position) {
    TensorDesc input = named(signature.inputs, position, call.inputs.size());
    if (position >= call.inputs.size() || !call.inputs[position]) {
      if (input.slot >= signature.inputs.size() || signature.inputs[input.slot].kind == Slot::Kind::optional) continue;
      refuse("the input {} is missing", input.name);
    }
    const Operand& operand = *call.inputs[position];
    input = described(std::move(input), operand.dtype, operand.shape, operand.format);
    if (std::ranges::count(signature.dependencies, position) > 0) input.constant = constant_of(operand.value, input);
    inputs.push_back(std::move(input));
  }
  return inputs;
}

Value attribute_of(const sw_value& value, const AttributeSpec& spec) {
  using As = AttributeSpec::As;
  if (value.kind == SW_VALUE_TEXT) return std::string(value.text);
  if (value.kind != SW_VALUE_NONE && value.count == 0) return Shape();
  const bool is_list = value.is_list != 0 || spec.as == As::list;
  if (is_list && value.kind == SW_VALUE_INTS) return Shape(value.ints, value.ints + value.count);
  if (is_list && value.kind == SW_VALUE_FLOATS) return std::vector<double>(value.floats, value.floats + value.count);
  if (is_list || value.kind == SW_VALUE_NONE) {
    refuse("the attribute {} must be a number, a bool, a string or a list of numbers", spec.from);
  }
  if (value.kind == SW_VALUE_BOOLS || spec.as == As::boolean) return number_at(value, 0) != 0;
  if (value.kind == SW_VALUE_FLOATS || spec.as == As::real) return number_at(value, 0);
  return value.ints[0];
}

bool skips_reduction(const Call& call, const Node& node) {
  if (node.signature->shape != ShapeRule::reduce) return false;
  const sw_value* skip = call.attribute("skip_mode");
  return skip != nullptr && lone_number(*skip).value_or(0) != 0 && listed_axes(node).empty();
}

}  // namespace

Node adapt(const Call& call) {
  const Signature& signature = signature_of(call.op, call.inputs.size());
  Node node{.signature = &signature, .inputs = inputs_of(call, signature)};
  node.attributes.reserve(signature.attributes.size());
  for (const AttributeSpec& spec : signature.attributes) {
    if (const sw_value* value = call.attribute(spec.from)) {
      node.attributes.emplace_back(spec.name, attribute_of(*value, spec));
    } else if (spec.fallback) {
      node.attributes.emplace_back(spec.name, *spec.fallback);
    }
  }
  node.is_copy = skips_reduction(call, node);

  std::vector<OutputType> types = infer_outputs(node, call);
  node.outputs.reserve(types.size());
  for (OutputType& type : types) {
    node.outputs.push_back(described(named(signature.outputs, node.outputs.size(), types.size()), type.dtype,
                                     std::move(type.shape), call.inputs[0]->format));
  }
  return node;
}

}  // namespace shardwright::tiling
