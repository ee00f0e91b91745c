// The sizes of a dynamic call's factors, as formulas.
//
// The matcher is given a dynamic extent as an unknown one, so it finds the structure that holds at every length. For
// `a: m k` against [batch, seq] and `b: k n` against [total, 8], it follows here that m = batch, k = seq and n = 8,
// with the guard seq == total.
#pragma once

#include <optional>
#include <span>

#include "core/rules/matcher.h"
#include "core/rules/tracer.h"

namespace shardwright {

// After Matcher::match(). Fills in the tracer's sizes, and gives the factors and the shapes their stand-ins.
//
// A dimension that only a run can tell from a broadcast one loses its factor, which stays whole. Returns whether there
// was any, since steps could then not line the operands up.
bool solve_sizes(std::span<Matcher::MatchedShape> subjects, std::vector<Factor>& factors, Tracer& tracer);

// The lengths of a Split's pieces: `listed`, or else `count` equal ones of which the last may be short.
FormulaIds piece_formulas(FormulaId total, const RuleValue& listed, std::int64_t count, Tracer& tracer);

struct WindowFormulas {
  FormulaId extent, span, stride, before, after;
  bool rounds_up;
};

// As SlidingWindow::positions().
FormulaId positions_of(const WindowFormulas& window, Tracer& tracer);

}  // namespace shardwright
