// The results of a call whose rule wants an argument that only a run will tell, as the end of a Slice may be.
#pragma once

#include <optional>

#include "core/strategy/factor_map.h"

namespace shardwright {

// Binds the call with trial values for such arguments. Gives one of those maps, with a caveat, and with kUnknown for
// each extent that the values changed or that comes from no operand. None if the rule took no values, or if they
// changed a rank.
std::optional<FactorMap> map_by_trials(const Rule& rule, Call call);

}  // namespace shardwright
