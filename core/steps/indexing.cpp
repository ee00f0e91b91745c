#include "core/steps/indexing.h"

#include <algorithm>
#include <optional>

#include "core/steps/labelled.h"
#include "core/support/refusal.h"

namespace shardwright {
namespace {

// The dimension of `shape` that has `extents[digit]` as its most significant digit. Both have the same elements.
std::optional<int> dim_led_by(const Shape& shape, const Shape& extents, int digit) {
  if (elements(shape) == 0) return std::nullopt;
  const std::int64_t before = elements(Shape(extents.begin(), extents.begin() + digit));
  for (int dim = static_cast<int>(shape.size()); dim-- > 0;) {
    if (elements(Shape(shape.begin(), shape.begin() + dim)) == before && shape[dim] % extents[digit] == 0) return dim;
  }
  return std::nullopt;
}

}  // namespace

// The positions are picked by one gather, from the value's own dimension if the
// factor leads one. The result's extent then follows from the operands' shapes alone, as it would not after slices or
// reshapes, and ONNX Runtime's shape inference takes an unknown width of packed heads for 0.
LabelledValue take_listed(Builder& builder, LabelledValue value, const std::vector<std::int64_t>& positions,
                          FactorId factor) {
  const int dim = dim_labelled(value, factor);
  std::optional<int> own = dim_led_by(builder.shape(value.value), value.extents, dim);
  if (!own) {
    value.value = builder.reshape(value.value, value.extents);
    own = dim;
  }
  const std::int64_t width = builder.shape(value.value)[*own] / std::max<std::int64_t>(value.extents[dim], 1);
  std::vector<std::int64_t> table;
  for (const std::int64_t at : positions) {
    if (at < 0 || at >= value.extents[dim]) refuse("there is no position {} of {}", at, value.extents[dim]);
    for (std::int64_t inner = 0; inner < width; ++inner) table.push_back(at * width + inner);
  }
  value.value = builder.gather(value.value, builder.constant(Literal::integers(std::move(table))), *own);
  value.extents[dim] = std::ssize(positions);
  return value;
}

LabelledValue take_along(Builder& builder, const LabelledValue& data, const LabelledValue& indices, FactorId factor,
                         FactorId& next_label) {
  const int dim = dim_labelled(data, factor);
  LabelledValue result = data;
  const auto* own =
      std::ranges::find_if(indices.labels, [&](FactorId id) { return std::ranges::count(data.labels, id) == 0; });
  result.labels[dim] = own == indices.labels.end() ? next_label-- : *own;
  result.extents[dim] = own == indices.labels.end() ? 1 : indices.extents[own - indices.labels.begin()];
  const ValueId places = builder.broadcast(arranged(builder, indices, result.labels), result.extents);
  result.value = builder.gather(builder.reshape(data.value, data.extents), places, dim, true);
  return result;
}

LabelledValue resized(Builder& builder, LabelledValue value, FactorId factor, std::int64_t length) {
  const int dim = dim_labelled(value, factor);
  const ValueId own = builder.reshape(value.value, value.extents);
  Shape extra = value.extents;
  extra[dim] = length - value.extents[dim];
  value.extents[dim] = length;
  value.value = extra[dim] <= 0
                    ? builder.slice(own, dim, {0, length})
                    : builder.concat({own, builder.fill(identity_of(Reduction::sum, builder.dtype(own)), extra)}, dim);
  return value;
}

}  // namespace shardwright
