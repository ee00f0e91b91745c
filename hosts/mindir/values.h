// Types and constants, to and from the forms that MindIR stores.
#pragma once

#include <optional>
#include <string_view>

#include "core/tensor/call.h"
#include "hosts/mindir/schema.pb.h"

namespace shardwright::mindir {

// An operator's dtype argument is MindSpore's TypeId, which is not the number that a stored tensor has.
DType dtype_with_id(std::int64_t id);
std::int64_t id_of(DType dtype);

// Nothing if its rank is dynamic. Refuses an unknown dtype, and a shape past the limits.
std::optional<TensorType> type_of(const proto::Tensor& tensor);
void set_type(proto::Tensor& tensor, const TensorType& type);

inline bool is_sequence(const proto::Attribute& value) {
  return value.type() == proto::Attribute::TUPLE || value.type() == proto::Attribute::LIST;
}

// Null if there is none.
const proto::Attribute* find_attribute(const google::protobuf::RepeatedPtrField<proto::Attribute>& attributes,
                                       std::string_view name);

// A number, a text, or a sequence of numbers, whose nesting is dropped. Anything else is a monostate.
Attribute value_of(const proto::Attribute& stored);

// A monostate is Python's None, and a list a tuple.
proto::Attribute stored_form(const Attribute& value);
// Of a value that replaces `original`, whose kind of number it keeps, and whether it is a sequence.
proto::Attribute stored_like(const proto::Attribute& original, Attribute value);

inline Literal integers_of(const Shape& values) { return Literal::integers({values.begin(), values.end()}); }
inline Literal flag_of(bool value) { return Literal::integer(value, DType::boolean); }

}  // namespace shardwright::mindir
