// What the names in a rule's expressions stand for, once the rule is bound to a call.
//
// For Softmax with `args: x, *, axis = -1` and `in: {x: A s@axis B}`, the arguments are x (input 0) and axis (an
// attribute), and each of A, s and B names the factors that it matched.
#pragma once

#include <algorithm>
#include <memory>
#include <string_view>
#include <vector>

#include "core/rules/expression.h"
#include "core/strategy/factor_map.h"

namespace shardwright {

struct Scope {
  struct Argument {
    std::string_view name;
    std::optional<Slot> slot;  // Where the call passes it, or would. None for a name that the rule defines itself.
    int count = 0;             // How many inputs or attributes the call gives it; above 1 only for `xs...`.
    bool is_tensor = false;    // It has a pattern, so its contents are not read.
    const Expression* fallback = nullptr;  // Its value if the call gives none, or an empty list.
    int skipped = 0;                       // Of `xs...`: the absent inputs before its first.
  };

  struct NamedFactors {
    std::string_view name;
    FactorIds factors;
  };

  std::shared_ptr<const void> owner;  // Keeps alive the rule that the names and expressions point into.
  std::vector<Argument> arguments;
  std::vector<NamedFactors> factors;
  std::vector<std::string_view> outputs;
  Tracer* tracer = nullptr;  // While a dynamic call is bound or written.

  const Argument* argument(std::string_view name) const {
    const auto found = std::ranges::find(arguments, name, &Argument::name);
    return found == arguments.end() ? nullptr : &*found;
  }

  // None for a name that the call leaves unbound.
  FactorIds factors_named(std::string_view name) const {
    const auto found = std::ranges::find(factors, name, &NamedFactors::name);
    return found == factors.end() ? FactorIds() : found->factors;
  }
};

}  // namespace shardwright
