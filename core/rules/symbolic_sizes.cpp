#include "core/rules/symbolic_sizes.h"

#include <algorithm>

#include "core/support/limits.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

class SizeSolver {
 public:
  SizeSolver(std::vector<Factor>& factors, Tracer& tracer)
      : factors_(factors), tracer_(tracer), formulas_(tracer.formulas), solved_(factors.size()) {}

  bool solve(std::span<Matcher::MatchedShape> subjects) && {
    for (FactorId id = 0; id < factors_.size(); ++id) {
      if (parse_integer(factors_[id].name)) solved_[id] = {formulas_.integer(factors_[id].size), true};
    }
    std::vector<Place> places;
    for (Matcher::MatchedShape& subject : subjects) {
      for (int dim = 0; dim < subject.shape.size(); ++dim) {
        const Place place{subject.formulas[dim], subject.terms[dim], &subject.dims[dim], &subject.shape[dim]};
        if (place.extent != formulas_.integer(kUnknown)) places.push_back(place);
      }
    }
    // The dimensions that say most come first.
    std::ranges::stable_sort(places, {}, [](const Place& place) {
      return std::tuple(place.map->factors.size() > 1, place.term->at_least, place.term->broadcast);
    });
    std::vector<Place> waiting = places;
    for (bool progressed = true; progressed;)
      progressed = std::erase_if(waiting, [&](const Place& place) { return take(place); }) > 0;
    if (!waiting.empty()) unsupported("nothing tells the factors of a dynamic dimension apart");
    for (FactorId id = 0; id < factors_.size(); ++id) number(id);
    for (const Place& place : places) number(place);
    return std::ranges::any_of(solved_, &Solved::is_loose);
  }

 private:
  struct Place {
    FormulaId extent;
    const PatternTerm* term;
    DimMap* map;
    std::int64_t* number;
  };

  struct Solved {
    FormulaId size = kAbsent;
    bool is_firm = false;   // Otherwise `size` may turn out to be a 1 that is broadcast.
    bool is_loose = false;  // Some dimension may or may not be as long.
  };

  bool is_broadcast(const Place& place) { return place.term->broadcast && place.extent == formulas_.integer(1); }

  void equate(FormulaId a, FormulaId b) {
    if (a == b) return;
    if (formulas_.are_constant({a, b})) refuse("{} and {} must be equal", formulas_.typical(a), formulas_.typical(b));
    tracer_.guards.push_back({Function::equal, a, b});
  }

  // Two lengths that the user gave one value are taken to be equal, so that they can be split alike. At 1 nothing
  // would be split, and one of them may well stay 1.
  bool seem_equal(FormulaId a, FormulaId b) const {
    const auto is_stated = [&](FormulaId id) { return !formulas_.is_constant(id) && !formulas_[id].is_guessed; };
    return is_stated(a) && is_stated(b) && formulas_.typical(a) == formulas_.typical(b) && formulas_.typical(a) != 1;
  }

  // False if it must wait for other dimensions.
  bool take(const Place& place) {
    if (is_broadcast(place)) return true;
    if (place.term->kind == PatternTerm::Kind::number && !place.term->broadcast)
      equate(place.extent, formulas_.integer(place.term->number));
    if (place.map->factors.size() == 1) take_single(place, solved_[place.map->factors[0]]);
    return place.map->factors.size() < 2 || take_product(place);
  }

  void take_single(const Place& place, Solved& factor) {
    const FormulaId extent = place.extent;
    const bool is_firm = !place.term->broadcast || formulas_.is_constant(extent);
    if (factor.size == kAbsent || factor.size == extent) {
      factor.size = extent;
    } else if (place.term->at_least) {
      factor.is_loose = true;
    } else if ((is_firm && factor.is_firm) || seem_equal(factor.size, extent)) {
      equate(factor.size, extent);
      const auto vagueness = [&](FormulaId id) { return formulas_[id].is_guessed + !formulas_.is_constant(id); };
      if (vagueness(extent) < vagueness(factor.size)) factor.size = extent;
    } else {
      factor.is_loose = true;
      if (factor.is_firm) return;
      const FormulaId is_one = formulas_.apply(Function::equal, {factor.size, formulas_.integer(1)});
      factor.size = is_firm ? extent : formulas_.apply(Function::select, {is_one, extent, factor.size});
    }
    factor.is_firm = factor.is_firm || is_firm;
  }

  bool take_product(const Place& place) {
    FactorIds open;
    FormulaId known = formulas_.integer(1);
    for (const FactorId id : place.map->factors) {
      if (solved_[id].size == kAbsent) open.push_back(id);
      if (solved_[id].size != kAbsent) known = formulas_.apply(Function::multiply, {known, solved_[id].size});
    }
    if (open.size() == 1) solved_[open[0]] = {divided(place.extent, known), true};
    if (!open.empty() || known == place.extent) return open.size() < 2;
    if (!place.term->broadcast || formulas_.is_constant(place.extent) || seem_equal(known, place.extent)) {
      equate(known, place.extent);
    } else {
      for (const FactorId id : place.map->factors) solved_[id].is_loose = true;
    }
    return true;
  }

  FormulaId divided(FormulaId extent, FormulaId part) {
    if (const FormulaId exact = formulas_.quotient(extent, part); exact != kAbsent) return exact;
    part = formulas_.apply(Function::maximum, {part, formulas_.integer(1)});
    equate(formulas_.apply(Function::mod, {extent, part}), formulas_.integer(0));
    return formulas_.apply(Function::divide, {extent, part});
  }

  void number(FactorId id) {
    Factor& factor = factors_[id];
    const FormulaId size = solved_[id].size;
    factor.whole = factor.whole || solved_[id].is_loose;
    if (size == kAbsent && factor.size != kUnknown) return;
    factor.size = size == kAbsent ? kUnknownStandIns[tracer_.turn] : tracer_.stand_in(size);
    if (size == kAbsent || !formulas_.is_constant(size)) tracer_.sizes[id] = size;
  }

  void number(const Place& place) {
    DimMap& map = *place.map;
    Shape sizes;
    for (const FactorId id : map.factors) sizes.push_back(factors_[id].size);
    check_shape(sizes);
    if (is_broadcast(place)) {
      map.fit = elements(sizes) == 1 ? Fit::exact : Fit::broadcast;
      return;
    }
    map.fit = Fit::exact;
    const auto may_differ = [&](FactorId id) { return solved_[id].is_loose && solved_[id].size != place.extent; };
    if (std::ranges::any_of(map.factors, may_differ)) map.factors.clear();
    *place.number = map.factors.empty() ? tracer_.stand_in(place.extent) : elements(sizes);
  }

  std::vector<Factor>& factors_;
  Tracer& tracer_;
  Formulas& formulas_;
  std::vector<Solved> solved_;
};

}  // namespace

bool solve_sizes(std::span<Matcher::MatchedShape> subjects, std::vector<Factor>& factors, Tracer& tracer) {
  return SizeSolver(factors, tracer).solve(subjects);
}

FormulaIds piece_formulas(FormulaId total, const RuleValue& listed, std::int64_t count, Tracer& tracer) {
  Formulas& formulas = tracer.formulas;
  if (const FormulaIds given = is_none(listed) ? FormulaIds() : tracer.elements(listed); !given.empty()) {
    const auto* traced = std::get_if<TracedValue>(&listed);
    if ((traced ? traced->type : as_literal(listed).type).shape.empty())
      unsupported("the number of its pieces depends on a dynamic length");
    return given;
  }
  if (count < 1 || count > kMaxLiteralElements) refuse("there cannot be {} pieces", count);
  if (const FormulaId each = formulas.quotient(total, formulas.integer(count)); each != kAbsent)
    return FormulaIds(count, each);
  const Axis pieces{.size = static_cast<std::int32_t>(count)};
  FormulaIds lengths;
  for (Rank piece = 0; piece < count; ++piece) lengths.push_back(formulas.piece(total, {pieces}, piece).length);
  return lengths;
}

FormulaId positions_of(const WindowFormulas& window, Tracer& tracer) {
  Formulas& formulas = tracer.formulas;
  const auto plus = [&](FormulaId a, FormulaId b) { return formulas.apply(Function::add, {a, b}); };
  const FormulaId reach = plus(window.extent, window.before);
  FormulaId room = formulas.apply(Function::subtract, {plus(reach, window.after), window.span});
  if (window.rounds_up) room = plus(room, plus(window.stride, formulas.integer(-1)));
  const FormulaId last = tracer.floor_divided(room, window.stride);
  FormulaId count = plus(last, formulas.integer(1));
  if (window.rounds_up) {
    const FormulaId start = formulas.apply(Function::multiply, {last, window.stride});
    count = formulas.apply(Function::select, {formulas.apply(Function::less, {start, reach}), count, last});
  }
  return formulas.apply(Function::maximum, {count, formulas.integer(0)});
}

}  // namespace shardwright
