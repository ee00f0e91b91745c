// Literals and attributes, to and from the forms that ONNX stores.
#pragma once

#include <string>
#include <string_view>

#include "core/tensor/call.h"
#include "hosts/common/raw_data.h"
#include "hosts/onnx/schema.pb.h"

namespace shardwright::onnx {

// Refuses an unknown dtype, and a shape past the limits.
TensorType type_of(const proto::Tensor& tensor);
DType dtype_of(std::int32_t number);

void set_type(proto::Tensor& tensor, const TensorType& type);
void set_literal(proto::Tensor& tensor, const Literal& literal);

// Replaces an attribute of that name. A monostate only removes it.
void set_attribute(proto::Node& node, std::string_view name, const Attribute& value);

}  // namespace shardwright::onnx
