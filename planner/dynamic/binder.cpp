#include "planner/dynamic/binder.h"

#include <algorithm>

#include "core/layout/varying.h"
#include "core/steps/emit_call.h"
#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "core/support/text.h"
#include "planner/dynamic/arithmetic.h"
#include "planner/dynamic/general_call.h"
#include "planner/dynamic/general_map.h"

namespace shardwright {
namespace {

// For a length that depends on the data, if nothing says more. It is long enough for most windows.
constexpr std::int64_t kGuessedLength = 32;

std::vector<TensorType> types_of(const std::vector<TensorId>& tensors, const BoundGraph& bound) {
  std::vector<TensorType> types;
  types.reserve(tensors.size());
  for (const TensorId tensor : tensors) types.push_back(tensor == kAbsent ? TensorType() : bound.types[tensor]);
  return types;
}

// What a kernel finds in its operands is seldom longer than they are.
std::int64_t longest_extent_in(const Call& call) {
  std::int64_t longest = 0;
  for (const std::optional<Operand>& input : call.inputs) {
    for (const std::int64_t extent : input ? input->type.shape : Shape()) longest = std::max(longest, extent);
  }
  return longest > 1 ? longest : kGuessedLength;
}

}  // namespace

DynamicBinder::DynamicBinder(BoundGraph& bound, const Symbols& symbols)
    : bound_(bound), graph_(*bound.graph), symbols_(symbols), is_graph_output_(graph_.tensors.size()) {
  bound.dynamic = dynamic_;
  dynamic_->tensors.resize(graph_.tensors.size());
  for (const TensorId output : graph_.outputs) is_graph_output_[output] = true;
  for (const TensorId input : graph_.inputs)
    at_place([&] { return "tensor " + in_quotes(bound.name_of(input)); }, [&] { type_input(input); });
}

void DynamicBinder::type_input(TensorId input) {
  const Tensor& tensor = graph_.tensors[input];
  TensorType& type = bound_.types[input];
  FormulaIds shape;
  for (int dim = 0; dim < type.shape.size(); ++dim) {
    const std::int64_t extent = type.shape[dim];
    const std::optional<Symbols::Value> value = symbols_.value_of(tensor, dim);
    if (tensor.type->shape[dim] != kUnknown || !value->dynamic) {
      shape.push_back(formulas_.integer(extent));
      continue;
    }
    // Some exporters give the one symbol "?" to extents that have nothing in common.
    const std::string symbol = symbol_of(tensor, dim);
    const auto [entry, is_new] = named_.try_emplace({symbol, extent});
    if (is_new || symbol == "?") entry->second = formulas_.extent(input, dim, extent, value->longest);
    shape.push_back(entry->second);
  }
  const Symbolic symbolic = with_lengths(std::move(shape));
  type = type_of(type.dtype, symbolic, formulas_);
  set_shape(input, symbolic);
}

// Each dynamic dimension is one length.
Symbolic DynamicBinder::with_lengths(FormulaIds shape) const {
  Symbolic symbolic{std::move(shape)};
  for (const FormulaId extent : symbolic.shape)
    symbolic.lengths.push_back(graph_.computes_extents && !formulas_.is_constant(extent) ? extent : kAbsent);
  return symbolic;
}

void DynamicBinder::set_shape(TensorId tensor, const Symbolic& symbolic) {
  if (tensor != kAbsent && !formulas_.are_constant(symbolic.shape)) dynamic_->tensors[tensor] = symbolic;
}

TensorType DynamicBinder::typical_type(TensorId tensor) const {
  TensorType type{bound_.types[tensor].dtype, bound_.types[tensor].shape};
  const FormulaIds& shape = dynamic_->tensors[tensor].shape;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (formulas_.typical(shape[dim]) >= 0) type.shape[dim] = formulas_.typical(shape[dim]);
  }
  return type;
}

std::vector<Symbolic> DynamicBinder::operands_of(const Node& node, const Call& call) const {
  std::vector<Symbolic> operands(node.inputs.size());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!call.inputs[i]) continue;
    operands[i] = dynamic_->tensors[node.inputs[i]];
    if (!call.inputs[i]->value) operands[i].elements.clear();
  }
  return operands;
}

bool DynamicBinder::affects(const Node& node, const Call& call) const {
  return !std::ranges::all_of(operands_of(node, call), &Symbolic::is_fixed);
}

bool DynamicBinder::is_guessed(const Symbolic& symbolic) const {
  const auto is_guess = [&](FormulaId id) { return formulas_[id].is_guessed; };
  return std::ranges::any_of(symbolic.shape, is_guess) || std::ranges::any_of(symbolic.elements, is_guess);
}

bool DynamicBinder::guesses_for(const Node& node, const Call& call) const {
  return std::ranges::any_of(operands_of(node, call), [&](const Symbolic& operand) { return is_guessed(operand); });
}

std::optional<std::int64_t> DynamicBinder::declared_extent(TensorId id, int dim) const {
  const Tensor& tensor = graph_.tensors[id];
  if (!tensor.type || dim >= tensor.type->shape.size()) return std::nullopt;
  if (tensor.type->shape[dim] != kUnknown) return tensor.type->shape[dim];
  const std::optional<Symbols::Value> value = symbols_.value_of(tensor, dim);
  return value && !value->dynamic ? std::optional(value->extent) : std::nullopt;
}

// An extent that the programs read from the node's result, unless the model says what it is. `guess` is for one of
// which neither the rule nor the user gives a typical value.
FormulaId DynamicBinder::measured(const Node& node, const Call& call, TensorId id, int dim, Estimate estimate,
                                  std::int64_t guess) {
  if (id == kAbsent) return formulas_.integer(estimate.typical == kUnknown ? guess : estimate.typical);
  const bool is_open = estimate.typical == kUnknown, is_guess = is_open || guesses_for(node, call);
  if (const std::optional<std::int64_t> declared = declared_extent(id, dim);
      declared && (is_guess || declared == estimate.typical))
    return formulas_.integer(*declared);
  if (is_open) {
    const Tensor& tensor = graph_.tensors[id];
    const Symbols::Value stated = symbols_.value_of(tensor, dim).value_or(Symbols::Value{guess, true, guess});
    bound_.lengths.push_back({position_of(tensor, dim), stated.extent, stated.longest, Length::Origin::data});
    return formulas_.extent(id, dim, stated.extent, stated.longest, /*is_guessed=*/true);
  }
  // Failing anything better, it is taken to grow as fast as the fastest of the operands' extents.
  double growth = 1;
  for (const Symbolic& operand : estimate.longest == kUnknown ? operands_of(node, call) : std::vector<Symbolic>()) {
    for (const FormulaId extent : operand.shape) {
      if (!formulas_.is_constant(extent))
        growth = std::max(growth, static_cast<double>(formulas_.longest(extent)) / formulas_.nominal(extent));
    }
  }
  const auto grown = static_cast<std::int64_t>(std::min<double>(growth * estimate.typical, kMaxElements));
  return formulas_.extent(id, dim, estimate.typical, std::max(grown, estimate.longest), is_guess);
}

std::optional<DynamicBinder::General> DynamicBinder::generalise(const Node& node, const Rule& rule, const Call& call,
                                                                const FactorMap* typical) {
  std::vector<Symbolic> inputs = operands_of(node, call);
  std::optional<GeneralCall> found = general_call(rule, call, typical, inputs, formulas_);
  if (!found) return std::nullopt;
  const auto dynamic =
      std::make_shared<DynamicCall>(&formulas_, std::move(found->pair), std::move(found->stand_ins), std::move(inputs));
  General general{static_cast<std::int32_t>(bound_.bindings.size()), {}, std::move(found->guards)};
  std::vector<GeneralOutput> outputs;
  for (std::size_t i = 0; i < found->extents.size(); ++i) {
    const TensorId tensor = i < node.outputs.size() ? node.outputs[i] : kAbsent;
    FormulaIds& shape = found->extents[i];
    for (int dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] != kAbsent) continue;
      const Estimate estimate{typical ? typical->outputs[i].type.shape[dim] : kUnknown,
                              found->longest.empty() ? kUnknown : found->longest[i][dim]};
      shape[dim] = measured(node, call, tensor, dim, estimate, typical ? longest_extent_in(call) : kGuessedLength);
      general.is_measured = true;
      dynamic->knows_outputs = false;
    }
    outputs.push_back({with_lengths(std::move(shape)), tensor != kAbsent && is_graph_output_[tensor]});
  }
  bound_.bindings.push_back(std::make_shared<const Binding>(
      general_binding(call, types_of(node.inputs, bound_), outputs, formulas_, dynamic)));
  for (GeneralOutput& output : outputs) general.outputs.push_back(std::move(output.formulas));
  dynamic_->calls[general.binding] = dynamic;
  return general;
}

std::optional<std::int32_t> DynamicBinder::bind(NodeId id, const Node& node, const Rule& rule, const Call& call,
                                                const FactorMap* typical) {
  std::vector<Shape> declared;
  for (const TensorId output : node.outputs) {
    Shape& own = declared.emplace_back();
    if (output == kAbsent) continue;
    own.push_back(is_graph_output_[output]);
    const std::optional<TensorType>& type = graph_.tensors[output].type;
    for (int dim = 0; type && dim < type->shape.size(); ++dim)
      own.push_back(declared_extent(output, dim).value_or(kUnknown));
  }
  const auto [entry, is_new] =
      known_.try_emplace({&rule, call, operands_of(node, call), types_of(node.inputs, bound_), declared});
  std::optional<General>& general = entry->second;
  if (is_new || (general && general->is_measured)) general = generalise(node, rule, call, typical);
  if (!general) return std::nullopt;
  for (std::size_t i = 0; i < std::min(general->outputs.size(), node.outputs.size()); ++i)
    set_shape(node.outputs[i], general->outputs[i]);
  for (const Guard& guard : general->guards) dynamic_->requirements.push_back({guard, id});
  return general->binding;
}

// Whether the output's dimension has the same factors as some operand's, and is fixed in every such operand. False if
// an argument is dynamic, as a Reshape's may be, since dimensions can then match at the typical lengths by chance.
bool DynamicBinder::inherits_fixed(const Node& node, const FactorMap& guess, int output, int dim) const {
  const FactorIds& factors = guess.outputs[output].dims[dim].factors;
  const std::int64_t extent = guess.outputs[output].type.shape[dim];
  bool is_fixed = false, is_dynamic = false;
  for (std::size_t i = 0; i < node.inputs.size() && !factors.empty(); ++i) {
    const TensorMap& input = guess.inputs[i];
    if (input.use == Use::argument && varies(node.inputs[i])) return false;
    for (int at = 0; input.use == Use::tensor && at < input.dims.size(); ++at) {
      if (input.dims[at].factors != factors) continue;
      if (input.dims[at].fit == Fit::window) return false;
      if (input.type.shape[at] != extent && !varying_on(bound_.types[node.inputs[i]], at)) continue;
      (varying_on(bound_.types[node.inputs[i]], at) ? is_dynamic : is_fixed) = true;
    }
  }
  return is_fixed && !is_dynamic;
}

FormulaId DynamicBinder::whole_extent(NodeId id, const Node& node, const Call& call, const FactorMap* guess, int output,
                                      int dim, std::int64_t typical) {
  const TensorId result = node.outputs[output];
  const bool stays_unknown = typical == kUnknown && !graph_.computes_extents;
  if (stays_unknown || result == kAbsent || declared_extent(result, dim) == typical) return formulas_.integer(typical);
  const Tensor& tensor = graph_.tensors[result];
  const std::string symbol = symbol_of(tensor, dim);
  if (const auto named = named_.find({symbol, typical}); named != named_.end() && symbol != "?") return named->second;
  const bool rule_agrees = guess && typical != kUnknown && guess->outputs[output].type.shape.size() > dim &&
                           guess->outputs[output].type.shape[dim] == typical;
  const bool is_affected = affects(node, call) || !node.implicit_inputs.empty();
  if (!rule_agrees || (is_affected && !inherits_fixed(node, *guess, output, dim)))
    return measured(node, call, result, dim, {typical, kUnknown}, kGuessedLength);
  const FormulaId fixed = formulas_.integer(typical);
  if (!guess->caveat.empty())
    dynamic_->requirements.push_back({{Function::equal, formulas_.extent(result, dim, typical, typical), fixed}, id});
  return fixed;
}

void DynamicBinder::open_outputs(NodeId id, const Node& node, const Call& call, const FactorMap* guess,
                                 FactorMap& whole) {
  for (int i = 0; i < whole.outputs.size(); ++i) {
    TensorType& type = whole.outputs[i].type;
    FormulaIds shape;
    for (int dim = 0; dim < type.shape.size(); ++dim)
      shape.push_back(whole_extent(id, node, call, guess, i, dim, type.shape[dim]));
    const Symbolic symbolic = with_lengths(std::move(shape));
    type = type_of(type.dtype, symbolic, formulas_);
    set_shape(node.outputs[i], symbolic);
  }
}

bool DynamicBinder::is_symbolic(const BoundNode& node, bool reads_inputs) const {
  const auto has_formulas = [&](TensorId id) { return id != kAbsent && varies(id); };
  return dynamic_->calls.contains(node.binding) || (reads_inputs && std::ranges::any_of(node.inputs, has_formulas));
}

std::optional<std::vector<FormulaIds>> DynamicBinder::from_types(const DynamicCall& call) {
  const std::vector<const Literal*> none(call.inputs.size());
  const auto first = call_value(call.pair[0].call, call.pair[0].map, none);
  const auto second = call_value(call.pair[1].call, call.pair[1].map, none);
  if (!first || !second || !call.knows_outputs) return std::nullopt;
  std::vector<FormulaIds> outputs;
  for (std::size_t i = 0; i < first->size(); ++i) {
    const Literal &a = (*first)[i], &b = (*second)[i];
    if (a.type != b.type || a.floats != b.floats) return std::nullopt;
    FormulaIds& elements = outputs.emplace_back(formulas_.elements_of(a));
    for (std::size_t at = 0; at < a.ints.size(); ++at) {
      const FormulaId element = call.stand_ins.decode({a.ints[at], b.ints[at]}, formulas_);
      if (element == kAbsent) return std::nullopt;
      elements[at] = formulas_.cast(element, a.type.dtype);
    }
  }
  return outputs;
}

std::optional<std::vector<Literal>> DynamicBinder::fold(const BoundNode& node, bool reads_inputs,
                                                        std::span<const Literal* const> inputs) {
  const auto& [call, map] = bound_.binding_of(node);
  std::optional<std::vector<FormulaIds>> outputs;
  if (const auto found = dynamic_->calls.find(node.binding); found != dynamic_->calls.end()) {
    if (!reads_inputs) outputs = from_types(*found->second);
  } else {
    std::vector<FormulaIds> operands(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i]) operands[i] = dynamic_->tensors[node.inputs[i]].elements;
      if (inputs[i] && operands[i].empty()) operands[i] = formulas_.elements_of(*inputs[i]);
    }
    outputs = symbolic_value(call, map, operands, formulas_);
  }
  if (!outputs) return std::nullopt;
  std::vector<Literal> values;
  for (std::size_t i = 0; i < outputs->size(); ++i) {
    const FormulaIds& elements = (*outputs)[i];
    values.push_back(formulas_.typical(elements, map.outputs[i].type));
    if (node.outputs[i] != kAbsent && !formulas_.are_constant(elements))
      dynamic_->tensors[node.outputs[i]].elements = elements;
  }
  return values;
}

}  // namespace shardwright
