// The functions of steps that pick positions along a factor, within a rank's own value.
#pragma once

#include <vector>

#include "core/program/builder.h"
#include "core/rules/interpreter.h"

namespace shardwright {

// The listed positions, which still count as the factor.
LabelledValue take_listed(Builder& builder, LabelledValue value, const std::vector<std::int64_t>& positions,
                          FactorId factor);

// As NumPy's take_along_axis. In place of the factor, the result has the indices' own dimension, or else a new one of
// extent 1, which is labelled as in labelled().
LabelledValue take_along(Builder& builder, const LabelledValue& data, const LabelledValue& indices, FactorId factor,
                         FactorId& next_label);

// To `length` along the factor: cut short, or filled up with zeros.
LabelledValue resized(Builder& builder, LabelledValue value, FactorId factor, std::int64_t length);

}  // namespace shardwright
