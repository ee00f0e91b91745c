#include "core/rules/bind_window.h"

#include <algorithm>

#include "core/rules/symbolic_sizes.h"

namespace shardwright {
namespace {

// `position` is that of the factor among the window's.
void slide_over_fixed(MatchedCall& matched, const CompiledRule::Window& window, const FactorIds& factors,
                      std::size_t position) {
  const auto setting = [&](std::string_view key, std::int64_t otherwise) {
    const auto found = window.settings.find(key);
    if (found == window.settings.end()) return otherwise;
    const std::vector<std::int64_t> values = as_integers(matched.interpreter.evaluate(found->second));
    if (values.size() != 1 && values.size() != factors.size())
      refuse("the window's {} has {} entries for {} dimensions", key, values.size(), factors.size());
    return values[position % values.size()];
  };
  FactorMap& map = matched.map;
  const std::int64_t before = setting("before", 0);
  const SlidingWindow sliding{.factor = factors[position],
                              .extent = map.factors[factors[position]].size,
                              .span = setting("span", 1),
                              .stride = setting("stride", 1),
                              .before = before,
                              .after = setting("after", before),
                              .rounds_up = setting("ceil", 0) != 0};
  if (sliding.changes_nothing()) return;
  sliding.mark(map);
  matched.localiser.windows.push_back(
      window.onto.empty() ? sliding : sliding.onto(matched.scope.factors_named(window.onto), map));
}

// What a shard would read depends on the length, so the factor is left only to the outputs, and stays whole.
void slide_over_dynamic(MatchedCall& matched, const CompiledRule::Window& window, FactorId factor,
                        std::size_t position) {
  Tracer& tracer = *matched.tracer;
  Formulas& formulas = tracer.formulas;
  FactorMap& map = matched.map;
  const FormulaId zero = formulas.integer(0), one = formulas.integer(1);
  const auto setting = [&](std::string_view key, FormulaId otherwise) {
    const auto found = window.settings.find(key);
    const FormulaIds values =
        found == window.settings.end() ? FormulaIds() : tracer.elements(matched.interpreter.evaluate(found->second));
    return values.empty() ? otherwise : formulas.cast(values[position % values.size()], DType::int64);
  };
  const auto known = tracer.sizes.find(factor);
  const FormulaId extent = known != tracer.sizes.end() ? known->second : formulas.integer(map.factors[factor].size);
  const FormulaId span = setting("span", one), stride = setting("stride", one), before = setting("before", zero);
  const FormulaId after = setting("after", before);
  if (span == one && stride == one && before == zero && after == zero) return;
  if (extent == kAbsent || !window.onto.empty()) unsupported("its window lies over a dynamic length");
  const FormulaId positions =
      positions_of({extent, span, stride, before, after, setting("ceil", zero) != zero}, tracer);
  map.factors[factor].size = tracer.stand_in(tracer.sizes[factor] = positions);
  map.factors[factor].whole = matched.lacks_factors = true;
  for (TensorMap& input : map.inputs) {
    for (DimMap& dim : input.dims) {
      if (dim.factors == FactorIds{factor}) dim = {};
    }
  }
}

}  // namespace

void bind_window(MatchedCall& matched, const CompiledRule::Window& window) {
  const FactorIds factors = matched.scope.factors_named(window.over);
  const bool is_dynamic =
      matched.tracer && std::ranges::any_of(factors, [&](FactorId id) { return matched.tracer->sizes.contains(id); });
  for (std::size_t i = 0; i < factors.size(); ++i)
    is_dynamic ? slide_over_dynamic(matched, window, factors[i], i) : slide_over_fixed(matched, window, factors, i);
}

}  // namespace shardwright
