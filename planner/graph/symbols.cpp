#include "planner/graph/symbols.h"

#include <algorithm>
#include <cmath>

#include "core/rules/expression.h"
#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

using Texts = std::vector<std::string>;

// Calls visit(dim) for each extent that the tensor's declaration leaves open.
template <typename Visit>
void for_each_open(const Tensor& tensor, const Visit& visit) {
  for (std::size_t dim = 0; tensor.type && dim < tensor.type->shape.size(); ++dim) {
    if (tensor.type->shape[dim] == kUnknown) visit(dim);
  }
}

bool names_computed_extent(const Graph& graph, const std::string& name) {
  const std::size_t dot = name.rfind('.');
  const bool is_position = dot != std::string::npos && parse_integer(name.substr(dot + 1));
  return std::ranges::any_of(graph.tensors, [&](const Tensor& tensor) {
    return tensor.role == Role::computed &&
           (std::ranges::count(tensor.symbols, name) > 0 || (is_position && tensor.name == name.substr(0, dot)));
  });
}

// The one dimension in which the output's declaration differs from the input's, as a cache's does that grows.
std::optional<std::size_t> growing_dim(const Tensor& input, const Tensor& output) {
  constexpr std::size_t kLeastRank = 3;
  if (!output.type || input.type->shape != output.type->shape || input.type->shape.size() < kLeastRank)
    return std::nullopt;
  std::vector<std::size_t> differing;
  for_each_open(input, [&](std::size_t dim) {
    if (symbol_of(input, dim) != symbol_of(output, dim)) differing.push_back(dim);
  });
  return differing.size() == 1 ? std::optional(differing[0]) : std::nullopt;
}

}  // namespace

std::string position_of(const Tensor& tensor, std::size_t dim) { return fmt::format("{}.{}", tensor.name, dim); }

std::string symbol_of(const Tensor& tensor, std::size_t dim) {
  return dim < tensor.symbols.size() && !tensor.symbols[dim].empty() ? tensor.symbols[dim] : position_of(tensor, dim);
}

Symbols::Symbols(const Graph& graph, Dims dims, const std::vector<std::string>& dynamic, Dims longest)
    : dims_(std::move(dims)), dynamic_(dynamic.begin(), dynamic.end()), longest_(std::move(longest)) {
  check_names(graph);
  derive_mask_length(graph);
}

void Symbols::check_names(const Graph& graph) {
  Texts known;
  for (const TensorId id : graph.inputs) {
    const Tensor& input = graph.tensors[id];
    for_each_open(
        input, [&](std::size_t dim) { known.insert(known.end(), {symbol_of(input, dim), position_of(input, dim)}); });
  }
  const auto check = [&](const std::string& name) {
    if (std::ranges::count(known, name) > 0) return;
    if (!names_computed_extent(graph, name))
      refuse("no input has the symbolic dimension {}{}", in_quotes(name), suggestion(name, known));
    guesses_.insert(name);
  };
  for (const auto& [name, value] : dims_) {
    check(name);
    if (value < 0) refuse("the dimension {} cannot be {}", in_quotes(name), value);
  }
  std::ranges::for_each(dynamic_, check);
  for (const auto& [name, value] : longest_) {
    if (!dims_.contains(name) || !dynamic_.contains(name))
      refuse("the dimension {} has a longest value, so it must be dynamic and have a typical one", in_quotes(name));
    if (value < dims_.at(name) || value > kMaxElements)
      refuse("the dimension {} is typically {}, and cannot be at most {}", in_quotes(name), dims_.at(name), value);
  }
}

void Symbols::derive_mask_length(const Graph& graph) {
  std::set<std::string> missing, others;
  bool is_last = true;
  for (const TensorId id : graph.inputs) {
    const Tensor& input = graph.tensors[id];
    for_each_open(input, [&](std::size_t dim) {
      const bool has_value = value_of(input, dim).has_value();
      (has_value ? others : missing).insert(symbol_of(input, dim));
      is_last = is_last && (has_value || (dim > 0 && dim + 1 == input.type->shape.size()));
    });
  }
  if (missing.size() != 1 || !is_last) return;
  for (const TensorId input : graph.inputs) {
    for (const TensorId output : graph.outputs) {
      const Tensor& cache = graph.tensors[input];
      const std::optional<std::size_t> dim = cache.type ? growing_dim(cache, graph.tensors[output]) : std::nullopt;
      if (!dim) continue;
      std::set<std::string> added = others;
      for_each_open(cache, [&](std::size_t each) { added.erase(symbol_of(cache, each)); });
      const std::optional<Value> before = value_of(cache, *dim);
      const std::optional<Value> more = added.size() == 1 ? named(*added.begin()) : std::nullopt;
      if (!before || !more) continue;
      derived_ = *missing.begin();
      dims_[derived_] = before->extent + more->extent;
      longest_[derived_] = before->longest + more->longest;
      if (before->dynamic || more->dynamic) dynamic_.insert(derived_);
      return;
    }
  }
}

std::vector<Length> Symbols::lengths() const {
  std::vector<Length> all;
  for (const auto& [name, extent] : dims_) {
    if (name != derived_ && (!dynamic_.contains(name) || guesses_.contains(name))) continue;
    all.push_back(
        {name, extent, named(name)->longest, name == derived_ ? Length::Origin::derived : Length::Origin::given});
  }
  return all;
}

std::optional<Symbols::Value> Symbols::named(std::string_view name) const {
  const auto found = dims_.find(name);
  if (found == dims_.end()) return std::nullopt;
  const bool is_guess = guesses_.contains(name);
  const auto longest = longest_.find(name);
  return Value{found->second, is_guess || dynamic_.contains(name),
               (longest != longest_.end() ? longest : found)->second, is_guess};
}

std::optional<Symbols::Value> Symbols::computed(std::string_view sum) const {
  std::vector<ProductTerm> terms;
  try {
    terms = parse_polynomial(sum, Notation::dimension);
  } catch (const Refusal&) {
    return std::nullopt;  // A model may call a dimension anything.
  }
  double total = 0, longest = 0;
  Value value;
  for (const ProductTerm& term : terms) {
    double product = term.coefficient, at_longest = term.coefficient;
    for (const std::string& name : term.names) {
      const std::optional<Value> factor = named(name);
      if (!factor) return std::nullopt;
      product *= static_cast<double>(factor->extent);
      at_longest *= static_cast<double>(factor->longest);
      value.dynamic = value.dynamic || factor->dynamic;
      value.is_guess = value.is_guess || factor->is_guess;
    }
    total += product;
    longest += at_longest;
  }
  longest = std::max(longest, total);
  if (total < 0 || longest > kMaxElements) return std::nullopt;
  value.extent = std::llround(total);
  value.longest = std::llround(longest);
  return value;
}

std::optional<Symbols::Value> Symbols::value_of(const Tensor& tensor, std::size_t dim) const {
  const std::string position = position_of(tensor, dim);
  std::string symbol = symbol_of(tensor, dim);
  // A branch's own length, as in "past@then", has the values of the one that it was parted from.
  if (!dims_.contains(symbol)) symbol.resize(std::min(symbol.rfind('@'), symbol.size()));
  std::optional<Value> value = named(position);
  if (!value) value = named(symbol);
  // A symbol that is a bare number says nothing: some exporters number their unknown extents.
  if (!value && !parse_integer(symbol)) value = computed(symbol);
  if (value) value->dynamic = value->dynamic || dynamic_.contains(position) || dynamic_.contains(symbol);
  return value;
}

std::optional<TensorType> Symbols::declared(const Tensor& tensor) const {
  std::optional<TensorType> type = tensor.type;
  for (std::size_t dim = 0; type && dim < type->shape.size(); ++dim) {
    if (type->shape[dim] != kUnknown) continue;
    if (const std::optional<Value> value = value_of(tensor, dim); value && !value->is_guess)
      type->shape[dim] = value->extent;
  }
  return type;
}

}  // namespace shardwright
