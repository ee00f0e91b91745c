// A plugin sees only numbers, so it is asked about a dynamic call at other values of the atoms (formulas.h). Each such
// call is a probe. Two are at the stand-ins. The others, at 0, 1, the typical lengths and a huge one, test the formulas
// that are fitted to the outputs' extents. A slice that is cut short by the end of its operand has none.
//
// A plugin may refuse unless two atoms are equal, as it does when a mask's "total" meets "past + seq". Such atoms count
// as one, under a guard. If it wants an extent to be a multiple of something, the numbers are multiples of the typical
// values.
#pragma once

#include "planner/dynamic/general_call.h"

namespace shardwright {

// As general_call().
std::optional<GeneralCall> probed_call(const Rule& rule, const Call& call, const FactorMap* typical,
                                       std::span<const Symbolic> inputs, Formulas& formulas);

}  // namespace shardwright
