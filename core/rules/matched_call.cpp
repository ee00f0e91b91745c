#include "core/rules/matched_call.h"

#include <algorithm>

#include "core/rules/symbolic_sizes.h"

namespace shardwright {
namespace {

void check_arguments(MatchedCall& matched, const Signature& signature) {
  int taken = 0;
  for (std::size_t i = 0; i < signature.parameters.size(); ++i) {
    const Parameter& parameter = signature.parameters[i];
    const Scope::Argument& argument = matched.scope.arguments[i];
    if (argument.count == 0 && !parameter.optional) refuse("the argument {} is missing", parameter.spelling);
    if (parameter.requirement && !matched.holds(parameter.requirement)) {
      unsupported("its rule does not cover this value of {}", parameter.spelling);
    }
    if (argument.slot->input >= 0) taken += argument.count;
  }
  if (matched.rule.covers && !matched.holds(matched.rule.covers)) unsupported("its rule does not cover this call");
  const auto given = std::ranges::count_if(matched.call.inputs, [](const auto& input) { return input.has_value(); });
  if (given > taken) unsupported("it has {} inputs, and its rule takes {}", given, taken);
}

// PyTorch lets a tensor of shape [0] be joined with those of any shape, and a key-value cache starts as one.
bool is_passed_over(const MatchedCall& matched, const Scope::Argument& list, int position) {
  const auto inputs = std::span(matched.call.inputs).subspan(list.slot->input, list.count);
  return !matched.rule.pieces.empty() && matched.call.inputs[position]->type.shape == Shape{0} &&
         std::ranges::any_of(inputs, [](const auto& input) { return input->type.shape.size() > 1; });
}

// The matcher is not shown the dynamic extents. `formulas` is empty if there are none.
void trace_extents(Matcher::MatchedShape& subject, const FormulaIds& formulas, Formulas& all) {
  for (std::size_t dim = 0; dim < subject.shape.size(); ++dim) {
    subject.formulas.push_back(formulas.empty() ? all.integer(subject.shape[dim])
                                                : all.cast(formulas[dim], DType::int64));
    if (!all.is_constant(subject.formulas.back())) subject.shape[dim] = kUnknown;
  }
}

void gather_tensors(MatchedCall& matched) {
  for (const CompiledRule::TensorPattern& input : matched.rule.inputs) {
    const Scope::Argument* argument = matched.scope.argument(input.name);
    if (!argument || argument->count == 0 || argument->slot->input < 0) continue;
    const Pattern* pattern = input.pattern.chosen(matched.interpreter);
    for (int position = argument->slot->input; position < argument->slot->input + argument->count; ++position) {
      if (matched.call.inputs[position]->type.dtype == DType::opaque) unsupported("{} is not a tensor", input.name);
      if (is_passed_over(matched, *argument, position)) continue;
      matched.subjects.push_back({input.name, pattern, matched.call.inputs[position]->type.shape});
      matched.positions.push_back(position);
      if (matched.tracer)
        trace_extents(matched.subjects.back(), matched.tracer->inputs[position].shape, matched.tracer->formulas);
    }
  }
}

void gather_sizes(MatchedCall& matched) {
  for (const CompiledRule::TensorPattern& sizes : matched.rule.sizes) {
    const Pattern* pattern = sizes.pattern.chosen(matched.interpreter);
    const RuleValue value = matched.value_of(sizes.name);
    if (is_none(value) || matched.is_about_pieces(*pattern)) continue;
    const auto* traced = std::get_if<TracedValue>(&value);
    const std::vector<std::int64_t> extents = matched.integers_in(value).ints;
    matched.subjects.push_back({sizes.name, pattern, Shape(extents.begin(), extents.end()), true});
    if (matched.tracer)
      trace_extents(matched.subjects.back(), traced ? traced->elements : FormulaIds(), matched.tracer->formulas);
    at_place([&] { return sizes.name; }, [&] { check_shape(matched.subjects.back().shape); });
  }
}

}  // namespace

MatchedCall::MatchedCall(const std::shared_ptr<const CompiledRule>& owner, const Signature& signature,
                         const Call& given, Tracer* dynamic)
    : rule(*owner), call(given), tracer(dynamic), scope{owner, match_arguments(signature, given)} {
  scope.tracer = tracer;
  for (const auto& [name, expression] : rule.lets) scope.arguments.push_back({.name = name, .fallback = &expression});
  check_arguments(*this, signature);
  gather_tensors(*this);
  gather_sizes(*this);
  matcher.match(subjects, rule.pieces);
  if (tracer) lacks_factors = solve_sizes(subjects, map.factors, *tracer);
}

RuleValue MatchedCall::value_of(std::string_view name) {
  const Scope::Argument* argument = scope.argument(name);
  return argument ? interpreter.value_of(*argument) : RuleValue();
}

Literal MatchedCall::integers_in(const RuleValue& sizes) const {
  const auto* traced = std::get_if<TracedValue>(&sizes);
  return converted(traced ? tracer->stand_in(*traced) : as_literal(sizes), DType::int64);
}

FactorIds MatchedCall::factors_named(const CompiledRule::Names* names) const {
  FactorIds all;
  for (const std::string& name : names ? std::span(*names) : std::span<const std::string>()) {
    for (const FactorId id : scope.factors_named(name)) all.push_back(id);
  }
  return all;
}

}  // namespace shardwright
