#include "core/rules/tracer.h"

#include <algorithm>

#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

const Shape& shape_in(const RuleValue& term) {
  const auto* traced = std::get_if<TracedValue>(&term);
  return traced ? traced->type.shape : as_literal(term).type.shape;
}

// The functions of literal_functions.h, on formulas.
class TracedArithmetic {
 public:
  TracedArithmetic(Tracer& tracer, std::span<const RuleValue> operands)
      : tracer_(tracer), formulas_(tracer.formulas), operands_(operands) {}

  RuleValue apply(const Builtin& function) {
    using Id = Builtin::Id;
    switch (function.id) {
      case Id::list: return list();
      case Id::len: return Literal::integer(std::ssize(first()));
      case Id::index: return index();
      case Id::sublist: return sublist();
      case Id::truncate: return cast(DType::int64);
      case Id::nonzero: return nonzero();
      case Id::floor_divide:
        return each([&](const FormulaIds& ids) { return tracer_.floor_divided(ids[0], ids[1]); }, false);
      case Id::elementwise:
        if (operands_.size() == 1 && function.max_operands > 1) break;
        return each([&](const FormulaIds& ids) { return element(function.lowering, ids); },
                    function.lowers_to(Function::divide));
      case Id::reduce:
        if (operands_.size() == 1) return reduced(function.reduction);
        break;
      case Id::cast:
        if (const auto* dtype = std::get_if<std::string>(&operands_[1])) return cast(parse_dtype(*dtype));
        break;
      default: break;
    }
    unsupported("{} is applied to a dynamic length", in_quotes(function.name));
  }

 private:
  FormulaIds first() { return tracer_.elements(operands_[0]); }

  // All take one dtype.
  void promote(FormulaIds& ids, bool to_floats) {
    if (!to_floats && std::ranges::all_of(ids, [&](FormulaId id) { return formulas_.is_integral(id); })) return;
    for (FormulaId& id : ids) id = formulas_.cast(id, DType::float64);
  }

  RuleValue result(Shape shape, FormulaIds ids) {
    const DType dtype = ids.empty() ? DType::int64 : formulas_.dtype(ids[0]);
    return tracer_.value({dtype, std::move(shape)}, std::move(ids));
  }

  RuleValue as_list(FormulaIds ids) {
    Shape shape{std::ssize(ids)};
    return result(std::move(shape), std::move(ids));
  }

  RuleValue list() {
    FormulaIds all;
    for (const RuleValue& operand : operands_) std::ranges::copy(tracer_.elements(operand), std::back_inserter(all));
    promote(all, false);
    return as_list(std::move(all));
  }

  RuleValue index() {
    const FormulaIds all = first();
    FormulaIds picked;
    for (const std::int64_t at : as_integers(operands_[1])) {
      if (at < -std::ssize(all) || at >= std::ssize(all)) refuse("there is no element {} of {}", at, all.size());
      picked.push_back(all[at < 0 ? at + all.size() : at]);
    }
    return result(shape_in(operands_[1]), std::move(picked));
  }

  RuleValue sublist() {
    const FormulaIds all = first();
    const auto bound = [&](const RuleValue& term, std::int64_t otherwise) {
      const std::int64_t at = is_none(term) ? otherwise : as_integer(term);
      return std::clamp<std::int64_t>(at < 0 ? at + std::ssize(all) : at, 0, std::ssize(all));
    };
    const std::int64_t begin = bound(operands_[1], 0), end = std::max(bound(operands_[2], std::ssize(all)), begin);
    return as_list({all.begin() + begin, all.begin() + end});
  }

  RuleValue cast(DType dtype) {
    FormulaIds ids = first();
    for (FormulaId& id : ids) id = formulas_.cast(id, dtype);
    return result(shape_in(operands_[0]), std::move(ids));
  }

  bool is_nonzero(FormulaId id) {
    return !tracer_.decide(Function::equal, id, formulas_.cast(formulas_.integer(0), formulas_.dtype(id)));
  }

  RuleValue nonzero() {
    const FormulaIds all = first();
    std::vector<std::int64_t> positions;
    for (std::int64_t i = 0; i < std::ssize(all); ++i) {
      if (is_nonzero(all[i])) positions.push_back(i);
    }
    return Literal::integers(std::move(positions));
  }

  RuleValue reduced(Reduction reduction) {
    const FormulaIds all = first();
    FormulaId total = all[0];
    for (const FormulaId id : std::span(all).subspan(1)) total = formulas_.reduce(reduction, total, id);
    return result({}, {total});
  }

  FormulaId element(PrimitiveOp how, const FormulaIds& ids) {
    if (how.function == Function::select) return ids[is_nonzero(ids[0]) ? 1 : 2];
    if (how.function != Function::equal && how.function != Function::less) return formulas_.apply(how.function, ids);
    const bool holds = tracer_.decide(how.function, ids[how.swapped], ids[!how.swapped]);
    return formulas_.cast(formulas_.integer(holds != how.negated), DType::boolean);
  }

  // `combine` makes an element of the result from one of each operand.
  template <typename Combine>
  RuleValue each(const Combine& combine, bool in_floats) {
    std::vector<FormulaIds> lists;
    Shape shape;
    for (const RuleValue& operand : operands_) {
      lists.push_back(tracer_.elements(operand));
      if (shape.empty() || (elements(shape) == 1 && !shape_in(operand).empty())) shape = shape_in(operand);
    }
    FormulaIds results;
    for (std::int64_t i = 0; i < elements(shape); ++i) {
      FormulaIds own;
      for (const FormulaIds& list : lists) {
        if (list.size() != 1 && std::ssize(list) != elements(shape))
          refuse("lists of {} and {} do not go together", elements(shape), list.size());
        own.push_back(list[list.size() == 1 ? 0 : i]);
      }
      promote(own, in_floats);
      results.push_back(combine(own));
    }
    return result(std::move(shape), std::move(results));
  }

  Tracer& tracer_;
  Formulas& formulas_;
  std::span<const RuleValue> operands_;
};

}  // namespace

Literal Tracer::stand_in(const TracedValue& value) {
  Literal literal = formulas.typical(value.elements, value.type);
  for (std::size_t i = 0; i < value.elements.size(); ++i) {
    if (formulas.is_constant(value.elements[i])) continue;
    const std::int64_t number = stand_in(value.elements[i]);
    if (literal.floats.empty()) literal.ints[i] = number;
    if (literal.ints.empty()) literal.floats[i] = static_cast<double>(number);
  }
  return literal;
}

RuleValue Tracer::value(TensorType type, FormulaIds elements) {
  if (formulas.are_constant(elements)) return formulas.typical(elements, type);
  return TracedValue{this, std::move(type), std::move(elements)};
}

FormulaIds Tracer::elements(const RuleValue& term) {
  const auto* traced = std::get_if<TracedValue>(&term);
  FormulaIds ids = traced ? traced->elements : formulas.elements_of(as_literal(term));
  for (FormulaId& id : ids) id = formulas.cast(id, is_float(formulas.dtype(id)) ? DType::float64 : DType::int64);
  return ids;
}

bool Tracer::decide(Function comparison, FormulaId left, FormulaId right) {
  const FormulaId condition = formulas.apply(comparison, {left, right});
  bool holds = formulas.typical(condition) != 0;
  if (formulas.is_constant(condition)) return holds;
  if (formulas[condition].is_guessed || read_shard) unsupported("it compares a length that only a run can tell");
  if (holds && comparison == Function::equal && (formulas.is_constant(left) || formulas.is_constant(right))) {
    met_coincidence = true;
    holds = false;
  }
  guards.push_back({comparison, left, right, holds});
  return holds;
}

FormulaId Tracer::floor_divided(FormulaId a, FormulaId b) {
  if (!formulas.is_integral(a) || formulas[a].may_be_negative || formulas[b].may_be_negative)
    a = formulas.apply(Function::subtract, {a, formulas.apply(Function::mod, {a, b})});
  return formulas.apply(Function::divide, {a, b});
}

RuleValue Tracer::apply(const Builtin& function, std::span<const RuleValue> operands) {
  return TracedArithmetic(*this, operands).apply(function);
}

RuleValue Tracer::of_shard(const Builtin& function, FactorId factor) {
  const auto split = shards.find(factor);
  const Piece piece = split != shards.end() ? split->second : Piece{formulas.integer(0), sizes.at(factor)};
  const FormulaId id = function.id == Builtin::Id::start   ? piece.start
                       : function.id == Builtin::Id::local ? piece.length
                                                           : kAbsent;
  if (id == kAbsent) unsupported("{} is applied to a dynamic length", in_quotes(function.name));
  read_shard = read_shard || split != shards.end();
  return value({DType::int64, {}}, {id});
}

}  // namespace shardwright
