#include "hosts/mindir/strategies.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/counts/counts.h"
#include "core/support/refusal.h"
#include "core/support/text.h"
#include "hosts/mindir/values.h"

namespace shardwright::mindir {
namespace {

// For each dimension, the axes of a device matrix that cut it, the outermost first.
using Cuts = std::vector<Axes>;

const proto::Attribute* setting(const proto::Primitive& primitive, std::string_view name) {
  const proto::Attribute* found = find_attribute(primitive.attribute(), name);
  return found != nullptr && is_sequence(*found) ? found : nullptr;
}

Shape whole_numbers(const proto::Attribute& stored) {
  const Attribute value = value_of(stored);
  const auto* literal = std::get_if<Literal>(&value);
  if (literal == nullptr || is_float(literal->type.dtype)) refuse("it holds something other than whole numbers");
  return {literal->ints.begin(), literal->ints.end()};
}

Counts counts_in(const proto::Attribute& strategy) {
  Counts counts;
  for (const proto::Attribute& each : strategy.values()) counts.push_back(whole_numbers(each));
  return counts;
}

// `index` counts from the right, as a tensor map's entries do.
Axis matrix_axis(const Shape& matrix, std::int64_t index) {
  if (index < 0 || index >= std::ssize(matrix)) refuse("the device matrix {} has no axis {}", to_text(matrix), index);
  const auto at = matrix.end() - 1 - index;
  return {static_cast<std::int32_t>(elements(Shape(at + 1, matrix.end()))), static_cast<std::int32_t>(*at)};
}

Cuts cuts_of(const TensorInfo& tensor) {
  Cuts cuts;
  for (int dim = 0; dim < tensor.shape.size(); ++dim) cuts.push_back(axes_of(on_dim(tensor.layout.splits, dim)));
  return cuts;
}

// Of what `Layout.to_dict()` gives.
Cuts cuts_of(const proto::Attribute& layout, std::int64_t devices) {
  const auto entry = [&](const char* key) -> const proto::Attribute& {
    const proto::Attribute* found = find_attribute(layout.values(), key);
    if (found == nullptr || found->values_size() != 1) refuse("a layout lacks its {}", key);
    return found->values(0);
  };
  if (whole_numbers(entry("interleaved_parallel")) != Shape{0}) refuse("no pin says interleaved_parallel");
  const Shape matrix = whole_numbers(entry("device_matrix"));
  check_shape(matrix);
  if (!is_known(matrix) || elements(matrix) != devices)
    refuse("the device matrix {} is not of the mesh's {} devices", to_text(matrix), devices);
  Cuts cuts;
  for (const proto::Attribute& dim : entry("tensor_map").values()) {
    Axes& axes = cuts.emplace_back();
    for (const std::int64_t index : whole_numbers(dim)) {
      if (index != -1) axes.push_back(matrix_axis(matrix, index));
    }
  }
  return cuts;
}

// An out_strategy may ask that the ranks which share a sum scatter it along a dimension.
Cuts output_cuts(const CountedCall& counted, std::size_t output, const Shape& counts) {
  Cuts cuts = cuts_of(counted.outputs[output]);
  if (counts.size() != cuts.size()) refuse("the out_strategy {} has the wrong length", to_text(counts));
  for (std::size_t dim = 0; dim < cuts.size(); ++dim) {
    if (counts[dim] != group_size(cuts[dim]) && !counted.forward.empty())
      std::ranges::copy(counted.forward[0].group, std::back_inserter(cuts[dim]));
    if (counts[dim] != group_size(cuts[dim]))
      refuse("the out_strategy {} does not follow from the in_strategy", to_text(counts));
  }
  return cuts;
}

// A device matrix and a mesh both number the ranks row-major, so an axis of one is parts of the other's.
std::string layout_text(const Cuts& cuts, const Mesh& mesh) {
  std::vector<std::string> dims;
  for (const Axes& axes : cuts) {
    Axes parts;
    for (const Axis axis : axes) {
      for (const Axis own : mesh.axes()) {
        const std::int32_t stride = std::max(axis.stride, own.stride), span = std::min(axis.span(), own.span());
        if (stride >= span) continue;
        if (stride % own.stride != 0 || span % stride != 0 || own.span() % span != 0)
          refuse("it groups the ranks in a way that does not fit the mesh {}", mesh.text());
        parts.push_back({stride, span / stride, own.index});
      }
    }
    dims.push_back(parts.empty() ? "_" : mesh.text(parts));
  }
  return fmt::format("[{}]", fmt::join(dims, ", "));
}

std::map<TensorId, Cuts> cuts_around(const proto::Primitive& primitive, const BoundNode& node, const Binding& binding,
                                     std::int64_t devices) {
  std::map<TensorId, Cuts> cuts;
  if (const proto::Attribute* strategy = setting(primitive, "in_strategy")) {
    const CountedCall counted = apply_counts(binding.call, binding.map, counts_in(*strategy), devices);
    for (std::size_t i = 0; i < counted.inputs.size(); ++i) {
      if (counted.inputs[i]) cuts[node.inputs[i]] = cuts_of(*counted.inputs[i]);
    }
    const proto::Attribute* wanted = setting(primitive, "out_strategy");
    const Counts counts = wanted != nullptr ? counts_in(*wanted) : Counts();
    for (std::size_t i = 0; i < std::min(counts.size(), counted.outputs.size()); ++i)
      cuts[node.outputs[i]] = output_cuts(counted, i, counts[i]);
  }
  const auto add_layouts = [&](const char* name, std::vector<TensorId> tensors) {
    const proto::Attribute* layouts = setting(primitive, name);
    if (layouts == nullptr) return;
    std::erase(tensors, kAbsent);
    if (layouts->values_size() > std::ssize(tensors)) refuse("it has more layouts than the call has tensors");
    for (int i = 0; i < layouts->values_size(); ++i) cuts[tensors[i]] = cuts_of(layouts->values(i), devices);
  };
  add_layouts("in_layout", node.inputs);
  add_layouts("out_layout", node.outputs);
  return cuts;
}

}  // namespace

bool pins_inputs(const proto::Primitive& primitive) {
  return setting(primitive, "in_strategy") != nullptr || setting(primitive, "in_layout") != nullptr;
}

bool pins_outputs(const proto::Primitive& primitive) {
  return setting(primitive, "out_strategy") != nullptr || setting(primitive, "out_layout") != nullptr;
}

bool has_strategies(const Source& source) { return std::ranges::any_of(source.model.primitives(), pins_inputs); }

std::map<TensorId, Pin> pins_of(const Source& source, const BoundGraph& bound, const Mesh& mesh) {
  std::map<TensorId, Pin> pins;
  for (const BoundNode& node : bound.nodes) {
    const SourceCall& call = source.calls[node.node];
    if (call.primitive == nullptr || !pins_inputs(*call.primitive)) continue;
    const std::string place = "the shard() of " + in_quotes(call.scope);
    at_place(
        [&]() -> const std::string& { return place; },
        [&] {
          for (const auto& [tensor, cuts] : cuts_around(*call.primitive, node, bound.binding_of(node), mesh.devices()))
            pins[tensor] = {bound.name_of(tensor), layout_text(cuts, mesh), place};
        });
  }
  return pins;
}

}  // namespace shardwright::mindir
