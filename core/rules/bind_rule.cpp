#include "core/rules/bind_rule.h"

#include <algorithm>
#include <utility>

#include "core/rules/bind_window.h"
#include "core/rules/call_traits.h"
#include "core/rules/pieces.h"
#include "core/support/limits.h"

namespace shardwright {
namespace {

void map_inputs(MatchedCall& matched) {
  matched.map.inputs.resize(matched.call.inputs.size());
  for (int i = 0; i < matched.call.inputs.size(); ++i) {
    const std::optional<Operand>& input = matched.call.inputs[i];
    if (input && std::ranges::count(matched.positions, i) == 0)
      matched.map.inputs[i] = TensorMap::whole(input->type, input->value ? Use::argument : Use::tensor);
  }
  for (std::size_t i = 0; i < matched.subjects.size(); ++i) {
    const Matcher::MatchedShape& subject = matched.subjects[i];
    if (!subject.holds_sizes) {
      const auto is_in = [&](const CompiledRule::Names& names) { return std::ranges::count(names, subject.name) > 0; };
      TensorMap& input = matched.map.inputs[matched.positions[i]];
      input.use = Use::tensor;
      input.type = matched.call.inputs[matched.positions[i]]->type;
      if (matched.tracer) input.type.shape = subject.shape;
      input.dims = subject.dims;
      input.once = is_in(matched.rule.once);
      input.sampled = is_in(matched.rule.samples);
    } else if (const std::optional<Slot>& slot = matched.scope.argument(subject.name)->slot) {
      Localiser::SizeArgument& argument =
          matched.localiser.sizes.emplace_back(*slot, matched.integers_in(matched.value_of(subject.name)));
      for (const DimMap& dim : subject.dims)
        argument.entries.push_back({dim.fit == Fit::exact ? dim.factors : FactorIds()});
    }
  }
}

// By default the dtype of the input that the output belongs to.
DType output_dtype(MatchedCall& matched, const CompiledRule::TensorPattern& output, std::size_t subject) {
  const RuleValue named = output.dtype ? matched.interpreter.evaluate(*output.dtype) : RuleValue();
  if (const auto* number = std::get_if<Literal>(&named); number && number->type == TensorType{DType::int64, {}}) {
    if (const std::optional<DType> dtype = dtype_numbered(number->ints[0])) return *dtype;
    unsupported("no dtype has the number {}", number->ints[0]);
  }
  if (!is_none(named)) return matched.interpreter.dtype_of(named);
  if (matched.positions.empty()) refuse("nothing gives the result's dtype");
  return matched.call.inputs[matched.positions[subject]]->type.dtype;
}

// `subject` is the input that the output belongs to, in a call on lists of tensors.
void add_output(MatchedCall& matched, const CompiledRule::TensorPattern& output, const FactorIds& piece,
                std::size_t subject = 0) {
  const Pattern& pattern = *output.pattern.chosen(matched.interpreter);
  matched.map.outputs.push_back(
      matched.matcher.output(pattern, std::span(matched.subjects).subspan(subject), matched.rule.pieces, piece));
  matched.map.outputs.back().type.dtype = output_dtype(matched, output, subject);
  matched.scope.outputs.emplace_back(output.variadic ? std::string_view() : output.name);
}

// As many as `outputs` says. Else one for each tensor of the list that the output is the same as, or of the first.
void add_listed_outputs(MatchedCall& matched, const CompiledRule::TensorPattern& output) {
  if (matched.rule.output_count) {
    const std::int64_t count = as_integer(matched.interpreter.evaluate(*matched.rule.output_count));
    if (count < 1 || count > kMaxLiteralElements) unsupported("its rule does not cover {} outputs", count);
    for (std::int64_t i = 0; i < count; ++i) add_output(matched, output, {});
    return;
  }
  const Pattern& pattern = *output.pattern.chosen(matched.interpreter);
  const bool is_same = !pattern.empty() && pattern[0].kind == PatternTerm::Kind::same;
  for (std::size_t subject = 0; subject < matched.positions.size(); ++subject) {
    if (matched.subjects[subject].name == (is_same ? pattern[0].name : matched.subjects[0].name))
      add_output(matched, output, {}, subject);
  }
}

OutputNames map_outputs(MatchedCall& matched, const Signature& signature, const std::vector<FactorIds>& pieces) {
  const std::vector<CompiledRule::TensorPattern>& all = matched.rule.outputs;
  const std::vector<TensorMap>& mapped = matched.map.outputs;
  const int wanted = matched.call.output_count;  // 0 for as many as the rule gives.
  OutputNames names;
  for (std::size_t i = 0; i < (signature.outputs.empty() ? all.size() : signature.outputs.size()); ++i) {
    if (wanted > 0 && mapped.size() >= wanted) break;
    const CompiledRule::TensorPattern& output =
        signature.outputs.empty() ? all[i]
                                  : *std::ranges::find(all, signature.outputs[i], &CompiledRule::TensorPattern::name);
    if (output.variadic && matched.rule.pieces.empty()) {
      add_listed_outputs(matched, output);
    } else {
      for (const FactorIds& piece : std::span(pieces).first(output.variadic ? pieces.size() : 1))
        add_output(matched, output, piece);
    }
    names.resize(mapped.size(), output.name);
  }
  if (wanted > 0 && wanted != mapped.size())
    unsupported("it has {} outputs, and its rule gives {}", wanted, mapped.size());
  return names;
}

// A set with a member that is a plain number is left out: every rank would count that number.
void add_linear(MatchedCall& matched, const CompiledRule::Names& names) {
  absl::InlinedVector<int, 2> set;
  for (const std::string& name : names) {
    const Scope::Argument* argument = matched.scope.argument(name);
    if (!argument || argument->count == 0) continue;
    if (argument->slot->input < 0) return;
    for (int i = 0; i < argument->count; ++i) set.push_back(argument->slot->input + i);
  }
  matched.map.linear.push_back(std::move(set));
}

// If no operand and no argument changes with a factor, every rank's kernel would give all of it.
void keep_unreached_whole(FactorMap& map, const Localiser& localiser) {
  for (FactorId id = 0; id < map.factors.size(); ++id) {
    const auto passes_it = [&](const Localiser::SizeArgument& argument) {
      return std::ranges::any_of(argument.entries,
                                 [&](const auto& entry) { return std::ranges::count(entry.factors, id) > 0; });
    };
    const bool reaches_kernel =
        std::ranges::any_of(map.inputs, [&](const TensorMap& input) { return input.has(id); }) ||
        std::ranges::any_of(localiser.sizes, passes_it);
    if (!reaches_kernel && !map.has_decomposition(id)) map.factors[id].whole = true;
  }
}

void mark_factors(MatchedCall& matched) {
  for (const auto& entry : matched.rule.whole) {
    for (const FactorId id : matched.factors_named(entry.chosen(matched.interpreter)))
      matched.map.factors[id].whole = true;
  }
  for (const CompiledRule::ReducedFactor& reduced : matched.rule.reduce) {
    const std::string* kind = reduced.kind.chosen(matched.interpreter);
    for (const FactorId id : kind ? matched.scope.factors_named(reduced.factor) : FactorIds()) {
      matched.map.factors[id].reduction = find_reduction(*kind).value_or(Reduction::sum);
      matched.map.factors[id].mean = *kind == "mean";
    }
  }
  for (const CompiledRule::StepsEntry& stepped : matched.rule.steps) {
    const FactorIds factors = matched.factors_named(stepped.factors.chosen(matched.interpreter));
    if (!factors.empty()) matched.map.decompositions.push_back({factors, stepped.steps});
  }
  keep_unreached_whole(matched.map, matched.localiser);
  for (const auto& entry : matched.rule.linear) {
    const CompiledRule::Names* names = entry.chosen(matched.interpreter);
    if (names) add_linear(matched, *names);
  }
}

// For a map in which a dimension lacks its factor: steps line their operands up by factor, so they could not run.
void drop_steps(FactorMap& map) {
  for (const Decomposition& decomposition : std::exchange(map.decompositions, {})) {
    for (const FactorId id : decomposition.factors) map.factors[id].whole = true;
  }
}

}  // namespace

FactorMap bind_rule(const std::shared_ptr<const CompiledRule>& rule, std::string_view op, const Signature& signature,
                    const Call& call, Tracer* tracer) {
  MatchedCall matched(rule, signature, call, tracer);
  FactorMap& map = matched.map;
  Localiser& localiser = matched.localiser;
  const std::vector<FactorIds> pieces = bind_pieces(matched);
  map_inputs(matched);
  if (rule->window) bind_window(matched, *rule->window);
  const OutputNames output_names = map_outputs(matched, signature, pieces);
  for (SlidingWindow& window : localiser.windows) window.find_tensors(map);
  mark_factors(matched);
  if (matched.lacks_factors) drop_steps(map);
  map.is_random = localiser.is_random = matched.holds(rule->random);
  const double density = add_traits(matched, op, output_names);

  matched.scope.tracer = nullptr;  // The map outlives it.
  if (!localiser.changes_nothing()) map.localise = std::move(localiser);
  map.value = rule->value;
  if (map.value || !map.decompositions.empty()) map.scope = std::make_shared<const Scope>(std::move(matched.scope));
  FactorMap complete = completed(std::move(map), call);
  for (FlopTerm& term : *complete.flops) term.coefficient *= density;
  return complete;
}

}  // namespace shardwright
