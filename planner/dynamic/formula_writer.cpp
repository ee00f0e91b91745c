#include "planner/dynamic/formula_writer.h"

#include <algorithm>

#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {

bool FormulaWriter::is_known(FormulaId id) {
  if (formulas_[id].kind == Formula::Kind::extent || has(id)) return has(id);
  if (!std::ranges::all_of(formulas_[id].operands, [&](FormulaId operand) { return is_known(operand); })) return false;
  scalar(id);
  return true;
}

ValueId FormulaWriter::scalar(FormulaId id) {
  if (const auto known = scalars_.find(id); known != scalars_.end()) return known->second;
  const Formula& formula = formulas_[id];
  const DType dtype = formulas_.dtype(id);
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

ValueId FormulaWriter::tensor(const FormulaIds& elements, const TensorType& type) {
  if (formulas_.are_constant(elements)) return builder_.constant(formulas_.typical(elements, type));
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

}  // namespace shardwright
