#include "tiling/onnx.h"

#include <utility>

#include "tiling/failure.h"

namespace shardwright::tiling {
namespace {

// ConstantOfShape has its value as an attribute. The ABI gives only its kind, so it counts as that kind's usual dtype.
void add_fill_value(Call& call) {
  const sw_value* value = call.attribute("value");
  Operand scalar;
  if (value != nullptr && value->kind == SW_VALUE_INTS) scalar.dtype = SW_INT64;
  if (value != nullptr && value->kind == SW_VALUE_BOOLS) scalar.dtype = SW_BOOL;
  call.inputs.emplace_back(scalar);
}

// Expand broadcasts both ways, where BroadcastTo is told the output's shape.
void complete_shape(Call& call) {
  if (call.inputs.size() != 2 || !call.inputs[0] || call.inputs[1]->value.kind != SW_VALUE_INTS) return;
  Operand& target = *call.inputs[1];
  call.storage = std::make_shared<Shape>(
      broadcast(call.inputs[0]->shape, Shape(target.value.ints, target.value.ints + target.value.count)));
  target.shape = {std::ssize(*call.storage)};
  target.value = {.kind = SW_VALUE_INTS, .is_list = 1, .count = target.shape[0], .ints = call.storage->data()};
}

void vectors_as_matrices(Call& call) {
  if (call.inputs.size() != 2 || !call.inputs[0]) return;
  Shape& left = call.inputs[0]->shape;
  Shape& right = call.inputs[1]->shape;
  if (left.size() == 1) left.insert(left.begin(), 1);
  if (right.size() == 1) right.push_back(1);
}

// ONNX has as an attribute what the kernel takes as its last input.
void add_list(Call& call, const char* name, Shape fallback) {
  const sw_value* value = call.attribute(name);
  const bool is_given = value != nullptr && value->kind == SW_VALUE_INTS;
  call.storage =
      std::make_shared<Shape>(is_given ? Shape(value->ints, value->ints + value->count) : std::move(fallback));
  const Int count = std::ssize(*call.storage);
  call.inputs.emplace_back(Operand{
      SW_INT64, {count}, nullptr, {.kind = SW_VALUE_INTS, .is_list = 1, .count = count, .ints = call.storage->data()}});
}

Shape reversed_axes(const Call& call) {
  Shape axes;
  for (Int axis = call.inputs.empty() || !call.inputs[0] ? 0 : std::ssize(call.inputs[0]->shape); axis-- > 0;)
    axes.push_back(axis);
  return axes;
}

}  // namespace

Call from_onnx(Call call, const OnnxOperator& row) {
  for (const auto& [name, wanted] : row.only) {
    const sw_value* value = call.attribute(name);
    if (value != nullptr && lone_number(*value) != wanted) {
      pass_on("Ascend's {} stands for it only when {} is {}", type_of(row.op), name, wanted);
    }
  }
  for (const auto& [name, value] : row.defaults) {
    if (call.attribute(name) == nullptr) {
      call.attributes.emplace_back(name, sw_value{.kind = SW_VALUE_INTS, .count = 1, .ints = &value});
    }
  }
  for (auto& [name, value] : call.attributes) {
    if (const auto renamed = row.renames.find(name); renamed != row.renames.end()) name = renamed->second;
  }
  switch (row.prepare) {
    case OnnxOperator::Prepare::nothing: break;
    case OnnxOperator::Prepare::fill_value: add_fill_value(call); break;
    case OnnxOperator::Prepare::full_shape: complete_shape(call); break;
    case OnnxOperator::Prepare::vectors_as_matrices: vectors_as_matrices(call); break;
    case OnnxOperator::Prepare::axis_as_input: add_list(call, "axis", {0}); break;
    case OnnxOperator::Prepare::order_as_input: add_list(call, "perm", reversed_axes(call)); break;
  }
  if (!signature_of(call.op, call.inputs.size()).has_room_for(call.inputs.size())) {
    pass_on("Ascend's {} does not take {} inputs", type_of(row.op), call.inputs.size());
  }
  return call;
}

}  // namespace shardwright::tiling
