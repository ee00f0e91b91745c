#include "core/strategy/factor_map.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/support/limits.h"
#include "core/support/refusal.h"

namespace shardwright {
namespace {

void check_ids(const FactorMap& map, const FactorIds& ids) {
  for (const FactorId id : ids) {
    if (id < 0 || id >= map.factors.size()) refuse("there is no factor number {}", id);
  }
}

void check_dim(const FactorMap& map, const DimMap& dim, std::int64_t extent, bool is_input) {
  check_ids(map, dim.factors);
  if (dim.fit == Fit::window && (!is_input || dim.factors.size() != 1 || !map.localise)) {
    refuse("a window needs an input, one factor, and a way to localise the call");
  }
  if (dim.fit == Fit::broadcast && extent != 1) refuse("it is broadcast, but is {} long", extent);
  if (dim.fit != Fit::exact || dim.factors.empty()) return;
  if (dim.factors.size() == 1 && map.factors[dim.factors[0]].size == extent) return;
  Shape sizes;
  for (const FactorId id : dim.factors) sizes.push_back(map.factors[id].size);
  check_shape(sizes);
  if (extent != kUnknown && is_known(sizes) && elements(sizes) != extent) {
    refuse("it is {} long, but its factors make {}", extent, elements(sizes));
  }
}

void check_tensors(const FactorMap& map, const std::vector<TensorMap>& tensors, bool are_inputs) {
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const TensorMap& tensor = tensors[index];
    at_place([&] { return fmt::format("{} {}", are_inputs ? "input" : "output", index); },
             [&] {
               check_shape(tensor.type.shape);
               if (tensor.dims.size() != tensor.type.shape.size()) {
                 refuse("{} dimensions are mapped, of {}", tensor.dims.size(), to_text(tensor.type.shape));
               }
               for (std::size_t dim = 0; dim < tensor.dims.size(); ++dim) {
                 at_place([&] { return fmt::format("dimension {}", dim); },
                          [&] { check_dim(map, tensor.dims[dim], tensor.type.shape[dim], are_inputs); });
               }
             });
  }
}

void check(const FactorMap& map, const Call& call) {
  if (map.outputs.empty()) refuse("there is no output");
  if (map.inputs.size() < call.inputs.size())
    refuse("{} inputs are mapped, of {}", map.inputs.size(), call.inputs.size());
  for (const Factor& factor : map.factors) {
    if (factor.size < kUnknown || factor.size > kMaxElements) refuse("{} has the size {}", factor.name, factor.size);
  }
  check_tensors(map, map.inputs, true);
  check_tensors(map, map.outputs, false);
  for (const auto& set : map.linear) {
    for (const int input : set) {
      if (input < 0 || input >= map.inputs.size()) refuse("there is no input number {} to be linear in", input);
    }
  }
  for (const Decomposition& decomposition : map.decompositions) check_ids(map, decomposition.factors);
  if (!map.flops) return;
  for (const FlopTerm& term : *map.flops) {
    check_ids(map, term.factors);
    if (std::isnan(term.coefficient) || term.coefficient < 0 || term.coefficient >= 1e30)
      refuse("the flops have the coefficient {}", term.coefficient);
  }
}

void forbid(FactorMap& map, FactorId id) {
  map.factors[id].whole = true;
  for (Decomposition& decomposition : map.decompositions)
    decomposition.factors.erase(std::ranges::remove(decomposition.factors, id).begin(), decomposition.factors.end());
}

// A diagonal has no layout, and neither has a digit whose neighbours' extents are unknown.
void forbid_unplaceable(FactorMap& map, const TensorMap& tensor) {
  FactorIds seen;
  for (const DimMap& dim : tensor.dims) {
    if (dim.fit == Fit::broadcast) continue;
    const auto is_unknown = [&](FactorId id) { return map.factors[id].size == kUnknown; };
    const bool vague = dim.factors.size() > 1 && std::ranges::any_of(dim.factors, is_unknown);
    for (const FactorId id : dim.factors) {
      if (vague || std::ranges::count(seen, id) > 0) forbid(map, id);
      seen.push_back(id);
    }
  }
}

bool carries_floats(const TensorMap& tensor) { return tensor.use == Use::absent || is_float(tensor.type.dtype); }

FlopTerm default_flops(const FactorMap& map) {
  FlopTerm term;
  const TensorMap& output = map.outputs[0];
  for (std::size_t dim = 0; dim < output.dims.size(); ++dim) {
    if (output.dims[dim].factors.empty()) term.coefficient *= std::abs(output.type.shape[dim]);
  }
  for (FactorId id = 0; id < map.factors.size(); ++id) {
    if (output.has(id) || map.factors[id].reduction) term.factors.push_back(id);
  }
  return term;
}

std::string tensors_text(const FactorMap& map, const std::vector<TensorMap>& tensors) {
  std::vector<std::string> texts;
  for (const TensorMap& tensor : tensors) {
    if (tensor.use != Use::tensor) continue;
    std::vector<std::string> dims;
    for (std::size_t index = 0; index < tensor.dims.size(); ++index) {
      const DimMap& dim = tensor.dims[index];
      std::vector<std::string_view> names;
      for (const FactorId id : dim.factors) names.push_back(map.factors[id].name);
      if (names.empty() || dim.fit == Fit::broadcast) {
        dims.push_back(std::to_string(tensor.type.shape[index]));
      } else if (names.size() == 1 && dim.fit == Fit::exact) {
        dims.emplace_back(names[0]);
      } else {
        dims.push_back(fmt::format("{}({})", dim.fit == Fit::window ? "window" : "", fmt::join(names, " ")));
      }
    }
    texts.push_back(fmt::format("[{}]", fmt::join(dims, ", ")));
  }
  return fmt::format("{}", fmt::join(texts, " "));
}

}  // namespace

bool TensorMap::has(FactorId factor) const {
  return std::ranges::any_of(dims, [&](const DimMap& dim) {
    return dim.fit != Fit::broadcast && std::ranges::count(dim.factors, factor) > 0;
  });
}

TensorMap TensorMap::whole(TensorType type, Use use) {
  const std::size_t rank = type.shape.size();
  return {use, std::move(type), decltype(dims)(rank)};
}

bool FactorMap::has_decomposition(FactorId factor) const {
  return std::ranges::any_of(decompositions, [&](const Decomposition& decomposition) {
    return std::ranges::count(decomposition.factors, factor) > 0;
  });
}

bool FactorMap::has_window(FactorId factor) const {
  const auto is_window = [&](const DimMap& dim) { return dim.fit == Fit::window && dim.factors[0] == factor; };
  return std::ranges::any_of(inputs,
                             [&](const TensorMap& input) { return std::ranges::any_of(input.dims, is_window); });
}

FactorMap completed(FactorMap map, const Call& call) {
  check(map, call);
  if (!map.flops) map.flops.emplace().push_back(default_flops(map));
  for (const TensorMap& tensor : map.inputs) forbid_unplaceable(map, tensor);
  for (const TensorMap& tensor : map.outputs) forbid_unplaceable(map, tensor);

  const bool gives_floats = std::ranges::all_of(map.outputs, carries_floats);
  const bool gives_numbers = std::ranges::all_of(
      map.outputs, [](const TensorMap& output) { return output.use == Use::absent || is_number(output.type.dtype); });
  for (FactorId id = 0; id < map.factors.size(); ++id) {
    Factor& factor = map.factors[id];
    if (!gives_numbers && (factor.reduction || map.has_decomposition(id))) forbid(map, id);
    if (factor.mean && !gives_floats) factor.reduction.reset();  // Truncated means do not add up.
    const auto lacks = [&](const TensorMap& output) { return output.use != Use::absent && !output.has(id); };
    if (!factor.reduction && !map.has_decomposition(id) && std::ranges::any_of(map.outputs, lacks)) factor.whole = true;
  }
  std::erase_if(map.linear, [&](const auto& set) {
    const auto is_float_tensor = [&](int input) {
      return map.inputs[input].use == Use::tensor && carries_floats(map.inputs[input]);
    };
    return set.empty() || !gives_floats || !std::ranges::all_of(set, is_float_tensor);
  });
  return map;
}

FactorMap kept_whole(FactorMap map, std::string caveat) {
  for (Factor& factor : map.factors) factor.whole = true;
  map.linear.clear();
  map.decompositions.clear();
  map.pairing.reset();
  map.value = nullptr;
  map.caveat = std::move(caveat);
  return map;
}

std::string to_text(const FactorMap& map) {
  std::string text = fmt::format("{} -> {}", tensors_text(map, map.inputs), tensors_text(map, map.outputs));
  for (FactorId id = 0; id < map.factors.size(); ++id) {
    const Factor& factor = map.factors[id];
    if (factor.reduction)
      text += fmt::format(" {}({})", factor.mean ? "mean" : name_of(*factor.reduction), factor.name);
    if (map.has_decomposition(id)) {
      text += fmt::format(" steps({})", factor.name);
    } else if (factor.whole) {
      text += fmt::format(" whole({})", factor.name);
    }
  }
  return text;
}

}  // namespace shardwright
