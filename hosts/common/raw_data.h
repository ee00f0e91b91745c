// Literals, to and from raw data: little-endian and row-major.
#pragma once

#include <string>
#include <string_view>

#include "core/tensor/literal.h"

namespace shardwright {

// Whether a stored tensor's contents are worth reading while planning.
bool fits_literal(const TensorType& type);

Literal decode(const TensorType& type, std::string_view bytes);
std::string encode(const Literal& literal);

}  // namespace shardwright
