#include "planner/bind/declared_types.h"

#include <algorithm>
#include <set>

#include <absl/strings/str_join.h>

#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

// "batch=N,seq=N"
std::string open_dims(const Graph& graph, const Symbols& symbols) {
  std::set<std::string> names;
  for (const TensorId input : graph.inputs) {
    const Shape shape = symbols.declared(graph.tensors[input]).value_or(TensorType()).shape;
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] == kUnknown) names.insert(symbol_of(graph.tensors[input], dim) + "=N");
    }
  }
  return absl::StrJoin(names, ",");
}

TensorType source_type(const Tensor& tensor, const Graph& graph, const Symbols& symbols, bool may_be_open) {
  if (!tensor.type) refuse("the model does not give its shape");
  TensorType type = *symbols.declared(tensor);
  check_shape(type.shape);
  if (may_be_open || is_known(type.shape)) return type;
  const auto dim = std::ranges::find(type.shape, kUnknown) - type.shape.begin();
  refuse("the dimension {} has no value; give it one with --dim {}", in_quotes(symbol_of(tensor, dim)),
         open_dims(graph, symbols));
}

}  // namespace

void DeclaredTypes::type_sources(BoundGraph& bound, bool may_be_open) const {
  for (TensorId id{}; id < graph_.tensors.size(); ++id) {
    const Tensor& tensor = graph_.tensors[id];
    if (tensor.role == Role::computed) continue;
    at_place([&] { return "tensor " + in_quotes(tensor.name); },
             [&] { bound.types[id] = source_type(tensor, graph_, symbols_, may_be_open); });
  }
}

void DeclaredTypes::inherit_trust(const std::vector<TensorId>& inputs, TensorId output) {
  for (const TensorId input : inputs) {
    if (input != kAbsent && trusted_[output] == kAbsent) trusted_[output] = trusted_[input];
  }
}

bool DeclaredTypes::check(const BoundGraph& bound, TensorId output, const TensorType& inferred) const {
  const auto agrees = [&](const TensorType& stated) {
    const auto equal = [](std::int64_t a, std::int64_t b) { return a == b || a == kUnknown || b == kUnknown; };
    return stated.dtype == inferred.dtype && std::ranges::equal(stated.shape, inferred.shape, equal);
  };
  const TensorId trusted = trusted_[output];
  if (trusted == kAbsent) return agrees(*graph_.tensors[output].type);
  const TensorType stated = *symbols_.declared(graph_.tensors[output]);
  if (agrees(stated)) return true;
  refuse("the model declares {} as {} and {} as {}, which makes the latter {}. Correct the model's shapes",
         in_quotes(bound.name_of(trusted)), to_text(bound.types[trusted]), in_quotes(bound.name_of(output)),
         to_text(stated), to_text(inferred));
}

}  // namespace shardwright
