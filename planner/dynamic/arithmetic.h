// Shape arithmetic on formulas.
#pragma once

#include <optional>
#include <span>

#include "core/program/formulas.h"
#include "core/strategy/factor_map.h"

namespace shardwright {

// As call_value(), for inputs whose elements are formulas. The call's shapes and arguments are fixed.
std::optional<std::vector<FormulaIds>> symbolic_value(const Call& call, const FactorMap& map,
                                                      std::span<const FormulaIds> inputs, Formulas& formulas);

}  // namespace shardwright
