#include "planner/dynamic/emitter.h"

#include <algorithm>

#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {

DynamicEmitter::DynamicEmitter(Builder& builder, const BoundGraph& bound, Rank rank)
    : builder_(builder), bound_(bound), dynamic_(*bound.dynamic), rank_(rank), formulas_(dynamic_.formulas) {
  for (FormulaId id = 0; id < formulas_.size(); ++id) {
    if (formulas_[id].kind == Formula::Kind::extent) sources_.emplace(formulas_[id].tensor, id);
  }
  for (const Requirement& requirement : dynamic_.requirements) unchecked_.push_back(&requirement);
}

bool DynamicEmitter::is_known(FormulaId id) {
  if (formulas_[id].kind == Formula::Kind::extent || scalars_.contains(id)) return scalars_.contains(id);
  if (!std::ranges::all_of(formulas_[id].operands, [&](FormulaId operand) { return is_known(operand); })) return false;
  scalar(id);
  return true;
}

void DynamicEmitter::check() {
  std::erase_if(unchecked_, [&](const Requirement* each) {
    if (!is_known(each->condition)) return false;
    builder_.emit(primitive::Require{each->message}, {scalar(each->condition)}, {DType::int64, {1}});
    return true;
  });
}

void DynamicEmitter::observe(TensorId tensor, ValueId value) {
  const auto [first, last] = sources_.equal_range(tensor);
  for (const auto& [source, id] : std::ranges::subrange(first, last))
    scalars_[id] = builder_.emit(primitive::Extent{formulas_[id].dim}, {value}, {DType::int64, {1}});
  sources_.erase(first, last);
  const FormulaIds& shape = dynamic_.tensors[tensor].shape;
  for (int dim = 0; dim < shape.size(); ++dim) {
    if (formulas_[shape[dim]].kind == Formula::Kind::extent && !scalars_.contains(shape[dim]))
      scalars_[shape[dim]] = builder_.emit(primitive::Extent{dim}, {value}, {DType::int64, {1}});
  }
}

ValueId DynamicEmitter::scalar(FormulaId id) {
  if (const auto known = scalars_.find(id); known != scalars_.end()) return known->second;
  const Formula& formula = formulas_[id];
  const DType dtype = formula.typical.type.dtype;
  ValueIds operands;
  for (const FormulaId operand : formula.operands) operands.push_back(scalar(operand));
  switch (formula.kind) {
    case Formula::Kind::constant: return scalars_[id] = builder_.constant(formulas_.typical({id}, {dtype, {1}}));
    case Formula::Kind::cast: return scalars_[id] = builder_.cast(operands[0], dtype);
    case Formula::Kind::apply: return scalars_[id] = builder_.apply(formula.function, operands);
    default:
      refuse("a stage needs a length of {}, which none of its own tensors has; plan with fewer stages",
             in_quotes(bound_.name_of(formula.tensor)));
  }
}

ValueId DynamicEmitter::small_tensor(const FormulaIds& elements, const TensorType& type) {
  const std::pair key(elements, type.shape);
  if (const auto known = tensors_.find(key); known != tensors_.end()) return known->second;
  std::vector<ValueId> pieces;
  for (auto first = elements.begin(); first != elements.end();) {
    const auto last = std::find_if(first, elements.end(), [&](FormulaId id) { return !formulas_.is_constant(id); });
    if (first != last)
      pieces.push_back(builder_.constant(formulas_.typical({first, last}, {type.dtype, {last - first}})));
    if (last == elements.end()) break;
    pieces.push_back(scalar(*last));
    first = last + 1;
  }
  return tensors_[key] = builder_.reshape(builder_.concat(pieces, 0), type.shape);
}

std::vector<ValueId> DynamicEmitter::splice(const Fragment& fragment, std::vector<ValueId> inputs) {
  for (const RuntimeSize& size : fragment.sizes) {
    FormulaIds elements;
    for (const Monomial& element : size.elements)
      elements.push_back(formulas_.cast(formulas_.product(element), size.type.dtype));
    inputs.push_back(small_tensor(elements, size.type));
  }
  const RankProgram& program = fragment.program;
  std::vector<ValueId> values(program.values.size(), kAbsent), outputs = program.outputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) values[program.inputs[i]] = inputs[i];
  for (const Instruction& instruction : program.instructions) copy_instruction(builder_, program, instruction, values);
  for (ValueId& output : outputs) output = values[output];
  return outputs;
}

ValueId DynamicEmitter::folded(TensorId tensor) {
  const FormulaIds& elements = dynamic_.tensors[tensor].elements;
  return elements.empty() ? builder_.constant(*bound_.folded[tensor]) : small_tensor(elements, bound_.types[tensor]);
}

ValueId DynamicEmitter::move(TensorId tensor, ValueId value, const Layout& from, const Move& move) {
  std::vector<Monomial> extents;
  for (const FormulaId extent : dynamic_.tensors[tensor].shape) extents.push_back(formulas_[extent].monomial);
  return splice(move_fragment(bound_.types[tensor], extents, from, move, rank_), {value})[0];
}

bool DynamicEmitter::covers(const BoundNode& node) const {
  const auto varies = [](const TensorMap& output) { return !output.type.varying.empty(); };
  return dynamic_.calls.contains(node.binding) || std::ranges::any_of(bound_.binding_of(node).map.outputs, varies);
}

ValueIds DynamicEmitter::call(const BoundNode& node, const Strategy& strategy, const ValueIds& operands) {
  const FactorMap& map = bound_.binding_of(node).map;
  const auto found = dynamic_.calls.find(node.binding);
  if (found == dynamic_.calls.end()) {
    std::vector<std::optional<TensorType>> types;
    types.reserve(map.outputs.size());
    for (const TensorMap& output : map.outputs)
      types.push_back(output.use == Use::absent ? std::nullopt
                                                : std::optional(open_type(output.type, output.type.shape)));
    return builder_.invoke({node.node, {}}, operands, types);
  }
  const DynamicCall& dynamic = *found->second;
  std::vector<ValueId> inputs;
  for (std::size_t i = 0; i < map.inputs.size(); ++i) {
    if (map.inputs[i].use == Use::tensor) {
      inputs.push_back(operands[i]);
    } else if (!dynamic.inputs[i].elements.empty()) {
      inputs.push_back(small_tensor(dynamic.inputs[i].elements, map.inputs[i].type));
    }
  }
  const std::vector<ValueId> made = splice(call_fragment(dynamic, strategy, rank_, node.node), std::move(inputs));
  ValueIds results;
  auto next = made.begin();
  for (const TensorMap& output : map.outputs) results.push_back(output.use == Use::absent ? kAbsent : *next++);
  return results;
}

}  // namespace shardwright
