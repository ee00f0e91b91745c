// A call whose arguments and operands have been matched against a YAML rule. That finds its factors, and the later
// stages of binding (bind_rule.h) fill in the rest of `map`.
#pragma once

#include <memory>
#include <string_view>

#include "core/rules/compiled_rule.h"
#include "core/rules/localiser.h"
#include "core/rules/matcher.h"

namespace shardwright {

struct MatchedCall {
  // Refuses a call that the rule does not take. The tracer is null unless the call is dynamic.
  MatchedCall(const std::shared_ptr<const CompiledRule>& owner, const Signature& signature, const Call& given,
              Tracer* dynamic);
  MatchedCall(const MatchedCall&) = delete;
  MatchedCall& operator=(const MatchedCall&) = delete;

  // Of the argument with that name. None if the operator has no such argument.
  RuleValue value_of(std::string_view name);
  // An argument's value as int64 sizes, with stand-ins for the dynamic ones.
  Literal integers_in(const RuleValue& sizes) const;
  // False for a condition that the rule does not state.
  bool holds(const std::optional<Expression>& condition) {
    return condition && is_true(interpreter.evaluate(*condition));
  }
  // None for null.
  FactorIds factors_named(const CompiledRule::Names* names) const;
  // Whether an argument with this pattern lists or counts the pieces of a split.
  bool is_about_pieces(const Pattern& pattern) const {
    return !rule.pieces.empty() && pattern.size() == 1 && pattern[0].name == rule.pieces;
  }

  const CompiledRule& rule;
  const Call& call;
  Tracer* tracer;
  Scope scope;
  FactorMap map;
  Localiser localiser;
  Interpreter interpreter{call, scope, map.factors};
  Matcher matcher{map.factors, scope, interpreter};
  absl::InlinedVector<Matcher::MatchedShape, 3> subjects;  // The tensors first, then the sizes.
  absl::InlinedVector<int, 4> positions;                   // Of the tensors, among the call's inputs.
  bool lacks_factors = false;  // Whether a dynamic dimension was left without the factor that its pattern names.
};

}  // namespace shardwright
