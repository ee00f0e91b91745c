#include "planner/dynamic/dynamic_graph.h"

#include <set>

#include <fmt/format.h>

#include "planner/graph/symbols.h"

namespace shardwright {
namespace {

std::optional<char> infix_sign(Function function) {
  switch (function) {
    case Function::add: return '+';
    case Function::subtract: return '-';
    case Function::multiply: return '*';
    case Function::divide: return '/';
    case Function::mod: return '%';
    default: return std::nullopt;
  }
}

// Deep operands are elided: formulas share them, so the full text could be exponentially long.
std::string text_of(const Formulas& formulas, FormulaId id, const Graph& graph, int depth) {
  using Kind = Formula::Kind;
  constexpr int kDeepest = 3;
  const Formula& formula = formulas[id];
  if (formula.kind == Kind::constant) return fmt::to_string(formula.typical.number(0));
  if (formula.kind == Kind::extent) {
    const Tensor& tensor = graph.tensors[formula.tensor];
    return tensor.role == Role::input ? symbol_of(tensor, formula.dim) : position_of(tensor, formula.dim);
  }
  if (formula.kind == Kind::cast) return text_of(formulas, formula.operands[0], graph, depth);
  if (depth == kDeepest) return "...";
  std::vector<std::string> operands;
  for (const FormulaId operand : formula.operands) operands.push_back(text_of(formulas, operand, graph, depth + 1));
  const std::optional<char> sign = infix_sign(formula.function);
  const char* name = formula.function == Function::maximum   ? "max"
                     : formula.function == Function::minimum ? "min"
                                                             : "f";
  if (!sign) return fmt::format("{}({})", name, fmt::join(operands, ", "));
  const std::string text = fmt::format("{} {} {}", operands[0], *sign, operands[1]);
  return depth == 0 ? text : "(" + text + ")";
}

}  // namespace

std::vector<LengthSource> length_sources(const BoundGraph& bound) {
  std::vector<LengthSource> sources;
  if (!bound.dynamic) return sources;
  std::set<FormulaId> seen;
  for (const TensorId input : bound.inputs) {
    const FormulaIds& shape = bound.dynamic->tensors[input].shape;
    for (int dim = 0; dim < shape.size(); ++dim) {
      if (bound.dynamic->formulas[shape[dim]].kind == Formula::Kind::extent && seen.insert(shape[dim]).second)
        sources.push_back({input, dim});
    }
  }
  return sources;
}

std::string to_text(const Formulas& formulas, FormulaId id, const Graph& graph) {
  return text_of(formulas, id, graph, 0);
}

std::string to_text(const Formulas& formulas, const Requirement& requirement, const Graph& graph) {
  auto [comparison, left, right, holds] = requirement.guard;
  const bool turned = formulas.is_constant(left);
  if (turned) std::swap(left, right);
  const char* order = turned ? (holds ? ">" : "<=") : (holds ? "<" : ">=");
  const char* relation = comparison == Function::less ? order : holds ? "==" : "!=";
  const Node& node = graph.nodes[requirement.node];
  return fmt::format("the plan needs {} {} {} at {}", to_text(formulas, left, graph), relation,
                     to_text(formulas, right, graph), node.name.empty() ? node.op : node.name);
}

}  // namespace shardwright
