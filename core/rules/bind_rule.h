// From a YAML rule and a call to a factor map. The stages have a file each: matched_call.h finds the factors, pieces.h
// and bind_window.h those of concatenations and windows, and call_traits.h adds the costs.
#pragma once

#include <memory>
#include <string_view>

#include "core/rules/compiled_rule.h"

namespace shardwright {

// `signature` is the rule's for `op`. `tracer` is null unless the call is dynamic.
FactorMap bind_rule(const std::shared_ptr<const CompiledRule>& rule, std::string_view op, const Signature& signature,
                    const Call& call, Tracer* tracer);

}  // namespace shardwright
