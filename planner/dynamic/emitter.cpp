#include "planner/dynamic/emitter.h"

#include <algorithm>

#include "planner/dynamic/moves.h"

namespace shardwright {

DynamicEmitter::DynamicEmitter(Builder& builder, const BoundGraph& bound, Rank rank)
    : builder_(builder), bound_(bound), dynamic_(*bound.dynamic), rank_(rank), writer_(builder, bound) {
  const Formulas& formulas = dynamic_.formulas;
  for (FormulaId id = 0; id < formulas.size(); ++id) {
    if (formulas[id].kind == Formula::Kind::extent) sources_.emplace(formulas[id].tensor, id);
  }
  for (const Requirement& requirement : dynamic_.requirements) unchecked_.push_back(&requirement);
}

bool DynamicEmitter::check(const Requirement& requirement) {
  const auto& [comparison, left, right, holds] = requirement.guard;
  if (!writer_.is_known(left) || !writer_.is_known(right)) return false;
  if (!checked_.insert(requirement.guard).second) return true;
  Formulas& formulas = writer_.formulas();
  FormulaId condition = formulas.apply(comparison, {left, right});
  if (!holds) condition = formulas.apply(Function::logical_not, {condition});
  builder_.emit(primitive::Require{to_text(formulas, requirement, *bound_.graph)}, {writer_.scalar(condition)},
                {DType::int64, {1}});
  return true;
}

void DynamicEmitter::check(absl::FunctionRef<bool(NodeId)> applies) {
  std::erase_if(unchecked_, [&](const Requirement* each) { return applies(each->node) && check(*each); });
}

void DynamicEmitter::observe(TensorId tensor, ValueId value, const Layout& layout) {
  const auto read = [&](FormulaId id, int dim) {
    if (dynamic_.formulas[id].kind != Formula::Kind::extent || writer_.has(id)) return;
    const ValueId own = builder_.emit(primitive::Extent{dim}, {value}, {DType::int64, {1}});
    const Axes group = sorted(axes_of(on_dim(layout.splits, dim)));
    writer_.define(id, group.empty() ? own : builder_.collective({CollectiveKind::all_reduce, group}, own, {1}));
  };
  const FormulaIds& shape = dynamic_.tensors[tensor].shape;
  for (int dim = 0; dim < shape.size(); ++dim) read(shape[dim], dim);
  const auto [first, last] = sources_.equal_range(tensor);
  for (const auto& [source, id] : std::ranges::subrange(first, last)) read(id, dynamic_.formulas[id].dim);
}

std::vector<ValueId> DynamicEmitter::splice(const Fragment& fragment, std::vector<ValueId> inputs) {
  Formulas& formulas = writer_.formulas();
  for (const RuntimeSize& size : fragment.sizes) {
    FormulaIds elements;
    for (const Monomial& element : size.elements) {
      const bool is_atom = element.coefficient == 1 && element.atoms.size() == 1;  // Which may be a float.
      elements.push_back(formulas.cast(is_atom ? element.atoms[0] : formulas.product(element), size.type.dtype));
    }
    inputs.push_back(writer_.tensor(elements, size.type));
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
  return elements.empty() ? builder_.constant(*bound_.folded[tensor]) : writer_.tensor(elements, bound_.types[tensor]);
}

ValueId DynamicEmitter::move(TensorId tensor, ValueId value, const Layout& from, const Move& move) {
  return emit_dynamic_move(writer_, value, bound_.types[tensor], dynamic_.tensors[tensor], from, move, rank_);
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
      inputs.push_back(writer_.tensor(dynamic.inputs[i].elements, map.inputs[i].type));
    }
  }
  const Fragment fragment = call_fragment(dynamic, strategy, rank_, node.node, writer_.formulas());
  for (const Guard& guard : fragment.guards) check({guard, node.node});
  const std::vector<ValueId> made = splice(fragment, std::move(inputs));
  ValueIds results;
  auto next = made.begin();
  for (const TensorMap& output : map.outputs) results.push_back(output.use == Use::absent ? kAbsent : *next++);
  return results;
}

}  // namespace shardwright
