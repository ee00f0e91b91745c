#include "core/program/formulas.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/program/evaluate.h"
#include "core/support/limits.h"

namespace shardwright {
namespace {

// A longer product or sum is an atom, or repeated squaring would grow without bound.
constexpr std::size_t kMostAtoms = 8, kMostTerms = 8;

bool is_wide(DType dtype) { return dtype == DType::int64 || dtype == DType::int32; }

// Integers wrap, as they do in the kernels.
std::int64_t wrapping_sum(std::uint64_t a, std::uint64_t b) { return static_cast<std::int64_t>(a + b); }
std::int64_t wrapping_product(std::uint64_t a, std::uint64_t b) { return static_cast<std::int64_t>(a * b); }

// With like terms added up. The positive ones come first, and of those the number last.
std::vector<Monomial> collected(const std::vector<Monomial>& terms) {
  std::map<FormulaIds, std::int64_t> sums;
  for (const Monomial& term : terms) sums[term.atoms] = wrapping_sum(sums[term.atoms], term.coefficient);
  std::vector<Monomial> result;
  for (const auto& [atoms, coefficient] : sums) {
    if (coefficient != 0) result.push_back({coefficient, atoms});
  }
  std::ranges::stable_sort(result, {},
                           [](const Monomial& term) { return std::pair(term.coefficient < 0, term.atoms.empty()); });
  return result;
}

}  // namespace

Monomial operator*(const Monomial& a, const Monomial& b) {
  Monomial result{wrapping_product(a.coefficient, b.coefficient)};
  std::ranges::merge(a.atoms, b.atoms, std::back_inserter(result.atoms));
  return result;
}

Formulas Formulas::over(const Formulas& base) {
  Formulas formulas;
  formulas.base_ = &base;
  formulas.first_ = base.size();
  return formulas;
}

bool Formulas::are_constant(const FormulaIds& ids) const {
  return std::ranges::all_of(ids, [&](FormulaId id) { return is_constant(id); });
}

bool Formulas::is_integral(FormulaId id) const { return is_wide(dtype(id)); }

std::int64_t Formulas::nominal(const Monomial& extent) const {
  std::int64_t value = extent.coefficient;
  for (const FormulaId atom : extent.atoms) {
    const bool is_empty = typical(atom) == 0 || (typical(atom) < 0 && (*this)[atom].is_guessed);
    value = wrapping_product(value, is_empty ? 1 : typical(atom));
  }
  return value;
}

std::int64_t Formulas::longest(FormulaId extent) const {
  const Monomial& monomial = (*this)[extent].monomial;
  std::int64_t value = monomial.coefficient;
  for (const FormulaId atom : monomial.atoms) {
    const std::int64_t least = nominal(Monomial{1, {atom}});
    value = wrapping_product(value, least < 0 ? least : std::max(least, (*this)[atom].longest.ints[0]));
  }
  return value;
}

Literal Formulas::typical(const FormulaIds& elements, const TensorType& type) const {
  Literal literal{type, {}, {}};
  for (const FormulaId id : elements) {
    std::ranges::copy((*this)[id].typical.ints, std::back_inserter(literal.ints));
    std::ranges::copy((*this)[id].typical.floats, std::back_inserter(literal.floats));
  }
  return literal;
}

FormulaId Formulas::find(const Key& key) const {
  if (const auto found = ids_.find(key); found != ids_.end()) return found->second;
  const FormulaId inherited = base_ ? base_->find(key) : kAbsent;
  return inherited < first_ ? inherited : kAbsent;
}

FormulaId Formulas::add(Formula formula, const Monomial* monomial) {
  Key key{formula.kind, formula.typical, formula.operands, formula.function, formula.tensor, formula.dim};
  if (const FormulaId known = find(key); known != kAbsent) return known;
  const FormulaId id = ids_[std::move(key)] = size();
  formula.monomial = monomial ? *monomial : Monomial{1, {id}};
  for (const FormulaId operand : formula.operands) formula.is_guessed |= (*this)[operand].is_guessed;
  own_.push_back(std::move(formula));
  return id;
}

FormulaId Formulas::constant(Literal scalar) {
  const Monomial monomial{scalar.ints.empty() ? 0 : scalar.ints[0]};
  const bool is_negative = scalar.number(0) < 0;
  Formula formula{.kind = Formula::Kind::constant, .typical = std::move(scalar), .may_be_negative = is_negative};
  formula.longest = formula.typical;
  return add(std::move(formula), &monomial);
}

FormulaIds Formulas::elements_of(const Literal& literal) {
  FormulaIds ids;
  for (const std::int64_t value : literal.ints) ids.push_back(constant(Literal::integer(value, literal.type.dtype)));
  for (const double value : literal.floats) ids.push_back(constant(Literal::real(value, literal.type.dtype)));
  return ids;
}

FormulaId Formulas::extent(TensorId tensor, int dim, std::int64_t typical, std::int64_t longest, bool is_guessed) {
  return add({.kind = Formula::Kind::extent,
              .typical = Literal::integer(typical),
              .longest = Literal::integer(std::max(typical, longest)),
              .tensor = tensor,
              .dim = dim,
              .is_guessed = is_guessed});
}

Formula Formulas::cast_formula(FormulaId id, DType dtype) const {
  const Formula& operand = (*this)[id];
  return {.kind = Formula::Kind::cast,
          .typical = converted(operand.typical, dtype),
          .longest = converted(operand.longest, dtype),
          .operands = {id},
          .may_be_negative = operand.may_be_negative || (is_integer(dtype) && !is_wide(dtype))};
}

// A float32 holds any length up to 2^24 exactly.
bool Formulas::is_whole_float(FormulaId id) const {
  const Formula& formula = (*this)[id];
  return formula.kind == Formula::Kind::cast && is_float(dtype(id)) && bits_of(dtype(id)) >= 32 &&
         is_integral(formula.operands[0]);
}

FormulaId Formulas::cast(FormulaId id, DType dtype) {
  if (this->dtype(id) == dtype) return id;
  if (is_constant(id)) return constant(converted((*this)[id].typical, dtype));
  if (is_whole_float(id)) return cast((*this)[id].operands[0], dtype);
  if (!is_integral(id) || !is_wide(dtype)) return add(cast_formula(id, dtype));
  const Monomial& monomial = (*this)[id].monomial;
  return dtype == DType::int64 ? product(monomial) : add(cast_formula(id, dtype), &monomial);
}

Formula Formulas::applied(Function function, FormulaIds operands) const {
  if (function == Function::add || function == Function::multiply) std::ranges::sort(operands);
  std::vector<const Literal*> typicals, longests;
  bool may_be_negative = function == Function::subtract || function == Function::negate || function == Function::log;
  for (const FormulaId id : operands) {
    typicals.push_back(&(*this)[id].typical);
    longests.push_back(&(*this)[id].longest);
    may_be_negative = may_be_negative || (*this)[id].may_be_negative;
  }
  if (function == Function::maximum)
    may_be_negative = std::ranges::all_of(operands, [&](FormulaId id) { return (*this)[id].may_be_negative; });
  const bool compares = function == Function::equal || function == Function::less;
  const TensorType type{compares ? DType::boolean : typicals.back()->type.dtype, {}};
  return {.kind = Formula::Kind::apply,
          .typical = evaluate(primitive::Elementwise{function}, typicals, type),
          .longest = evaluate(primitive::Elementwise{function}, longests, type),
          .operands = std::move(operands),
          .function = function,
          .may_be_negative = may_be_negative};
}

std::vector<Monomial> Formulas::terms_of(const Monomial& monomial) const {
  if (monomial.atoms.size() != 1 || (*this)[monomial.atoms[0]].terms.empty()) return {monomial};
  std::vector<Monomial> terms = (*this)[monomial.atoms[0]].terms;
  for (Monomial& term : terms) term = term * Monomial{monomial.coefficient};
  return terms;
}

FormulaId Formulas::sum(std::vector<Monomial> terms) {
  terms = collected(terms);
  if (terms.size() < 2) return terms.empty() ? integer(0) : product(terms[0]);
  const auto is_vast = [](const Monomial& term) {
    return term.coefficient > kMaxElements || term.coefficient < -kMaxElements;
  };
  if (terms.size() > kMostTerms || std::ranges::any_of(terms, is_vast)) return kAbsent;
  std::int64_t common = 0;
  for (const Monomial& term : terms) common = std::gcd(common, term.coefficient);
  for (Monomial& term : terms) term.coefficient /= common;
  FormulaId total = product(terms[0]);
  for (auto term = terms.begin() + 1; term != terms.end(); ++term) {
    const bool subtracts = term->coefficient < 0;
    const FormulaId next = product(*term * Monomial{subtracts ? -1 : 1});
    Formula formula = applied(subtracts ? Function::subtract : Function::add, {total, next});
    formula.terms.assign(terms.begin(), term + 1);
    total = add(std::move(formula));
  }
  return product({common, {total}});
}

FormulaId Formulas::quotient(FormulaId a, FormulaId b) {
  const Monomial &dividend = (*this)[a].monomial, &divisor = (*this)[b].monomial;
  if (dividend.coefficient == 0) return a;
  if (divisor.coefficient < 1 || dividend.coefficient % divisor.coefficient != 0 ||
      !std::ranges::includes(dividend.atoms, divisor.atoms))
    return kAbsent;
  Monomial result{dividend.coefficient / divisor.coefficient};
  std::ranges::set_difference(dividend.atoms, divisor.atoms, std::back_inserter(result.atoms));
  return product(result);
}

// Of integers: the result in the normal form, or kAbsent if it has none.
FormulaId Formulas::combined(Function function, FormulaId a, FormulaId b) {
  const Monomial &first = (*this)[a].monomial, &second = (*this)[b].monomial;
  switch (function) {
    case Function::negate: return product(first * Monomial{-1});
    case Function::add:
    case Function::subtract: {
      std::vector<Monomial> terms = terms_of(first);
      std::ranges::move(terms_of(second * Monomial{function == Function::add ? 1 : -1}), std::back_inserter(terms));
      return sum(std::move(terms));
    }
    case Function::multiply:
      return first.atoms.size() + second.atoms.size() <= kMostAtoms ? product(first * second) : kAbsent;
    case Function::divide: return quotient(a, b);
    case Function::mod: return quotient(a, b) != kAbsent ? integer(0) : kAbsent;
    case Function::floor:
    case Function::ceil: return a;
    default: return kAbsent;
  }
}

// Exporters compare extents with -1 and 0, to give those their special meanings.
FormulaId Formulas::by_sign(Function function, FormulaId a, FormulaId b) {
  const auto is_at_least = [&](FormulaId x, FormulaId bound) {
    return x == bound || (!(*this)[x].may_be_negative && is_constant(bound) && typical(bound) <= 0);
  };
  const auto is_above = [&](FormulaId x, FormulaId bound) {
    return x != bound && is_at_least(x, bound) && typical(bound) < 0;
  };
  const auto truth = [&](bool holds) { return constant(Literal::integer(holds, DType::boolean)); };
  switch (function) {
    case Function::maximum: return is_at_least(a, b) ? a : is_at_least(b, a) ? b : kAbsent;
    case Function::minimum: return is_at_least(a, b) ? b : is_at_least(b, a) ? a : kAbsent;
    case Function::less: return is_at_least(a, b) || is_above(b, a) ? truth(is_above(b, a)) : kAbsent;
    case Function::equal: return a == b || is_above(a, b) || is_above(b, a) ? truth(a == b) : kAbsent;
    default: return kAbsent;
  }
}

FormulaId Formulas::simplified(Function function, const FormulaIds& operands) {
  using enum Function;
  const FormulaId a = operands.front(), b = operands.back();
  if (function == select) return !is_constant(a) ? kAbsent : typical(a) != 0 ? operands[1] : b;
  if (is_whole_float(a)) {
    const auto is_by = [&](double number) { return is_constant(b) && (*this)[b].typical.number(0) == number; };
    const bool changes_nothing =
        function == floor || function == ceil || (function == divide && is_by(1)) || (function == subtract && is_by(0));
    return changes_nothing ? a : kAbsent;
  }
  if (!is_integral(a)) return kAbsent;
  const FormulaId result = combined(function, a, b);
  return result != kAbsent ? cast(result, dtype(a)) : by_sign(function, a, b);
}

FormulaId Formulas::apply(Function function, FormulaIds operands) {
  if (are_constant(operands)) return constant(applied(function, std::move(operands)).typical);
  const FormulaId simpler = simplified(function, operands);
  return simpler != kAbsent ? simpler : add(applied(function, std::move(operands)));
}

FormulaId Formulas::reduce(Reduction reduction, FormulaId a, FormulaId b) {
  switch (reduction) {
    case Reduction::sum: return apply(Function::add, {a, b});
    case Reduction::prod: return apply(Function::multiply, {a, b});
    case Reduction::max: return apply(Function::maximum, {a, b});
    case Reduction::min: return apply(Function::minimum, {a, b});
  }
  return kAbsent;
}

FormulaId Formulas::product(const Monomial& monomial) {
  Monomial done{monomial.coefficient};
  FormulaId result = integer(done.coefficient);
  if (done.coefficient == 0) return result;
  for (const FormulaId atom : monomial.atoms) {
    const Monomial alone{1, {atom}};
    const FormulaId factor = dtype(atom) != DType::int64 ? add(cast_formula(atom, DType::int64), &alone) : atom;
    done = done * alone;
    result = done == alone ? factor : add(applied(Function::multiply, {result, factor}), &done);
  }
  return result;
}

Piece Formulas::piece(FormulaId length, const Axes& axes, Rank rank) {
  Piece held{integer(0), length};
  for (const Axis axis : axes) {
    const FormulaId rounded = apply(Function::add, {held.length, integer(axis.size - 1)});
    const FormulaId chunk = apply(Function::divide, {rounded, integer(axis.size)});
    const auto border = [&](std::int32_t coordinate) {
      const FormulaId full = apply(Function::multiply, {chunk, integer(coordinate)});
      if (coordinate == axis.size) return held.length;
      return coordinate < 2 ? full : apply(Function::minimum, {full, held.length});
    };
    const FormulaId begin = border(axis.coordinate(rank)), end = border(axis.coordinate(rank) + 1);
    held = {apply(Function::add, {held.start, begin}), apply(Function::subtract, {end, begin})};
  }
  return held;
}

}  // namespace shardwright
