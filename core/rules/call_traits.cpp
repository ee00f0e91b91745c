#include "core/rules/call_traits.h"

#include <algorithm>
#include <utility>

#include "core/rules/tracer.h"

namespace shardwright {
namespace {

void describe_costs(MatchedCall& matched) {
  matched.map.aliases = matched.rule.aliases;
  matched.map.kernel = matched.rule.kernel;
  if (!matched.rule.flops) return;
  matched.map.flops.emplace();
  for (const ProductTerm& term : *matched.rule.flops)
    matched.map.flops->push_back({term.coefficient, matched.factors_named(&term.names)});
}

// The share of the flops that the kernel does, as for causal attention.
double density_of(MatchedCall& matched) {
  if (!matched.rule.density) return 1;
  try {
    const RuleValue value = matched.interpreter.evaluate(*matched.rule.density);
    const Literal& part = as_literal(value);
    if (part.size() == 1 && part.number(0) >= 0 && part.number(0) <= 1) return part.number(0);
    refuse("the density must be one number from 0 to 1");
  } catch (const Refusal& refusal) {
    if (!is_unsupported(refusal)) throw;
    return 1;  // It depends on something known only at run time, which is no reason to keep the call whole.
  }
}

void mark_saved(const MatchedCall& matched, const CompiledRule::SavedTensor& tensor, const OutputNames& output_names,
                Saved& saved) {
  const auto bit = [](std::size_t position) { return position < 64 ? std::uint64_t{1} << position : 0; };
  if (tensor.is_output) {
    for (std::size_t i = 0; i < output_names.size(); ++i) {
      if (output_names[i] == tensor.name) saved.outputs |= bit(i);
    }
    return;
  }
  const Scope::Argument* argument = matched.scope.argument(tensor.name);
  if (!argument || argument->count == 0 || argument->slot->input < 0) return;
  for (int i = 0; i < argument->count; ++i) {
    if (tensor.index.value_or(i) == i) saved.inputs |= bit(argument->slot->input + i);
  }
}

void describe_training(MatchedCall& matched, std::string_view op, const OutputNames& output_names) {
  matched.map.backward_flops = matched.rule.backward_flops;
  matched.map.keeps_mask = matched.holds(matched.rule.keeps_mask);
  const auto* tensors = matched.rule.saves_for(op);
  if (!tensors) return;
  Saved& saved = matched.map.saves.emplace();
  for (const CompiledRule::SavedTensor& tensor : *tensors) mark_saved(matched, tensor, output_names, saved);
}

void describe_counts(MatchedCall& matched) {
  matched.map.counts = {matched.rule.counts_cut_output, matched.factors_named(&matched.rule.counts_matrix),
                        matched.rule.counts_unit_dims_unmapped, matched.holds(matched.rule.counts_partial_if)};
}

// Only where every result is split with the leader, and no tensor would have an axis twice.
void pair_factors(MatchedCall& matched, const CompiledRule::Paired& paired, bool is_sparse) {
  const FactorIds leaders = matched.scope.factors_named(paired.leader),
                  followers = matched.scope.factors_named(paired.follower);
  if (leaders.size() != 1 || followers.size() != 1) return;
  Pairing pairing{paired.kind, leaders[0], followers[0], 1, is_sparse && paired.kind == Pairing::Kind::ring};
  const auto has_both = [&](const TensorMap& each) { return each.has(pairing.leader) && each.has(pairing.follower); };
  const auto follows_leader = [&](const TensorMap& each) { return each.has(pairing.leader) && !has_both(each); };
  const bool are_alike = matched.map.factors[pairing.leader].size == matched.map.factors[pairing.follower].size;
  if (std::ranges::any_of(matched.map.inputs, has_both) || !std::ranges::all_of(matched.map.outputs, follows_leader) ||
      (paired.kind == Pairing::Kind::ring && !are_alike) || (paired.condition && !matched.holds(paired.condition)))
    return;
  for (const FactorId id : paired.copies.empty() ? FactorIds() : matched.scope.factors_named(paired.copies))
    pairing.copies *= static_cast<double>(matched.map.factors[id].size);
  matched.map.pairing = pairing;
}

}  // namespace

double add_traits(MatchedCall& matched, std::string_view op, const OutputNames& output_names) {
  // These conditions need no guards, so a copy of the tracer takes them.
  std::optional<Tracer> unguarded;
  if (matched.tracer) matched.scope.tracer = &unguarded.emplace(*matched.tracer);
  describe_costs(matched);
  describe_training(matched, op, output_names);
  describe_counts(matched);
  const double density = density_of(matched);
  if (matched.rule.paired) pair_factors(matched, *matched.rule.paired, density < 1);
  matched.scope.tracer = matched.tracer;
  return density;
}

}  // namespace shardwright
