#include "plugins/support.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

namespace shardwright::plugins {

const sw_tensor& Call::tensor(int index) const {
  if (!has_input(index)) refuse("input {} is missing", index);
  return *call_.inputs[index];
}

Ints Call::shape(int index) const {
  const sw_tensor& input = tensor(index);
  Ints shape(input.shape, input.shape + input.rank);
  if (std::ranges::count(shape, -1) > 0) unsupported("the shape of input {} is not known until run time", index);
  return shape;
}

const sw_value* Call::attribute(std::string_view name) const {
  for (const sw_attribute* each : std::span(call_.attributes, call_.attribute_count)) {
    if (each->name == name) return &each->value;
  }
  return nullptr;
}

const sw_value* Call::value(Argument argument) const {
  const sw_value* found = has_input(argument.input) ? &tensor(argument.input).value : attribute(argument.name);
  if (found && found->kind == SW_VALUE_NONE) unsupported("{} is not known until run time", argument.name);
  if (found && found->kind == SW_VALUE_TEXT) refuse("{} is a text, and numbers are needed", argument.name);
  return found;
}

std::optional<Ints> Call::ints(Argument argument) const {
  const sw_value* found = value(argument);
  if (!found) return std::nullopt;
  if (found->kind == SW_VALUE_FLOATS) refuse("{} must be whole numbers", argument.name);
  return Ints(found->ints, found->ints + found->count);
}

std::optional<std::vector<double>> Call::floats(Argument argument) const {
  const sw_value* found = value(argument);
  if (!found) return std::nullopt;
  if (found->kind == SW_VALUE_FLOATS) return std::vector(found->floats, found->floats + found->count);
  return std::vector<double>(found->ints, found->ints + found->count);
}

Ints Call::ints(Argument argument, std::size_t count, std::int64_t otherwise) const {
  Ints values = ints(argument).value_or(Ints(count, otherwise));
  if (values.size() != count) refuse("{} has {} entries, not {}", argument.name, values.size(), count);
  return values;
}

std::string Call::text(const char* name, const char* otherwise) const {
  const sw_value* found = attribute(name);
  if (found && found->kind != SW_VALUE_TEXT) refuse("{} must be a text", name);
  return found ? found->text : otherwise;
}

std::vector<int> Call::dims(Argument argument, std::size_t rank, std::size_t otherwise) const {
  std::optional<Ints> axes = ints(argument);
  if (!axes) {
    axes.emplace(otherwise);
    std::iota(axes->begin(), axes->end(), 0);
  }
  const auto count = static_cast<std::int64_t>(rank);
  std::vector<int> dims;
  for (const std::int64_t axis : *axes) {
    if (axis < -count || axis >= count) refuse("the axis {} is outside the {} dimensions", axis, rank);
    dims.push_back(static_cast<int>(axis < 0 ? axis + count : axis));
    if (std::ranges::count(dims, dims.back()) > 1) refuse("{} names dimension {} twice", argument.name, dims.back());
  }
  return dims;
}

std::int32_t Map::factor(const std::string& name, std::int64_t size, std::int32_t role) const {
  if (size > std::int64_t{1} << 46) refuse("the extent {} is above the limit of 2^46", size);
  return sink_.factor(sink_.self, name.c_str(), size, role);
}

void Map::dims(const Dims& dims) const {
  for (const Dim& dim : dims)
    sink_.dim(sink_.self, dim.fit, static_cast<std::int32_t>(dim.factors.size()), dim.factors.data());
}

void Map::input(int index, const Dims& own, std::uint32_t flags) const {
  sink_.input(sink_.self, index, flags);
  dims(own);
}

void Map::output(std::int32_t dtype, const Dims& own) const {
  sink_.output(sink_.self, dtype);
  dims(own);
}

void Map::linear(const Factors& inputs) const {
  sink_.linear(sink_.self, static_cast<std::int32_t>(inputs.size()), inputs.data());
}

void Map::flops(double coefficient, const Factors& factors) const {
  sink_.flops(sink_.self, coefficient, static_cast<std::int32_t>(factors.size()), factors.data());
}

void Map::windows(std::int32_t dtype, const Ints& shape, const std::vector<bool>& windowed,
                  const std::vector<bool>& whole, std::uint32_t input_flags) const {
  Dims in, out;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    const std::int32_t id = factor(fmt::format("d{}", dim), shape[dim], whole[dim] ? SW_FACTOR_WHOLE : SW_FACTOR_FREE);
    in.push_back({{id}, windowed[dim] ? SW_DIM_WINDOW : SW_DIM_EXACT});
    out.push_back({{id}});
  }
  input(0, in, input_flags);
  output(dtype, out);
}

void Local::replace(Argument argument, const sw_value& value) const {
  if (call_.has_input(argument.input)) {
    sink_.replace_input(sink_.self, argument.input, &value);
  } else {
    sink_.replace_attribute(sink_.self, argument.name, &value);
  }
}

void Local::replace(Argument argument, const Ints& values) const {
  replace(argument, sw_value{SW_VALUE_INTS, 1, static_cast<std::int64_t>(values.size()), values.data()});
}

void Local::replace(Argument argument, const std::vector<double>& values) const {
  replace(argument, sw_value{SW_VALUE_FLOATS, 1, static_cast<std::int64_t>(values.size()), nullptr, values.data()});
}

void Local::replace(const char* attribute, std::int64_t value) const {
  replace({attribute}, sw_value{SW_VALUE_INTS, 0, 1, &value});
}

void Local::remove(const char* attribute) const { replace({attribute}, sw_value{}); }

void check_resampled(std::int64_t length) {
  constexpr std::int64_t kLongest = 1 << 24;
  if (length > kLongest)
    unsupported("a shard of {} positions is above the limit of {} for resampling", length, kLongest);
}

void Local::resample(int dim, std::int64_t extent, const Ints& indices, const std::vector<double>& weights) const {
  sink_.resample(sink_.self, 0, dim, extent, static_cast<std::int64_t>(indices.size()), indices.data(),
                 weights.empty() ? nullptr : weights.data());
}

std::string list_text(const Ints& values) { return fmt::format("[{}]", fmt::join(values, ", ")); }

std::int64_t times(std::int64_t a, std::int64_t b) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 60;
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || result > kLargest || result < -kLargest)
    refuse("{} times {} is too large", a, b);
  return result;
}

std::int64_t product(std::span<const std::int64_t> values) {
  return std::accumulate(values.begin(), values.end(), std::int64_t{1}, times);
}

}  // namespace shardwright::plugins
