#include "planner/dynamic/general_call.h"

#include <algorithm>

#include "core/rules/tracer.h"
#include "core/support/refusal.h"
#include "planner/dynamic/probe.h"

namespace shardwright {
namespace {

bool alike(const TensorMap& a, const TensorMap& b) {
  const auto same = [](const DimMap& x, const DimMap& y) { return x.fit == y.fit && x.factors == y.factors; };
  return a.use == b.use && a.type.dtype == b.type.dtype && std::ranges::equal(a.dims, b.dims, same);
}

Call at_stand_ins(Call call, Tracer& tracer) {
  for (std::size_t i = 0; i < tracer.inputs.size(); ++i) {
    const Symbolic& input = tracer.inputs[i];
    for (std::size_t dim = 0; dim < input.shape.size(); ++dim)
      call.inputs[i]->type.shape[dim] = tracer.stand_in(input.shape[dim]);
    if (input.elements.empty()) continue;
    std::shared_ptr<const Literal>& value = call.inputs[i]->value;
    value = std::make_shared<const Literal>(tracer.stand_in(TracedValue{&tracer, value->type, input.elements}));
  }
  return call;
}

enum class Traced : std::uint8_t {
  fully,
  by_coincidence,  // See Tracer::met_coincidence.
  refused,
  not_symbolic,  // The rule is a plugin.
};

Traced trace(const Rule& rule, const Call& typical, std::span<const Symbolic> inputs, Formulas& formulas,
             GeneralCall& general) {
  bool met_coincidence = false;
  for (const int turn : {0, 1}) {
    Tracer tracer{formulas, general.stand_ins, turn, inputs};
    auto& [call, map] = general.pair[turn];
    try {
      call = at_stand_ins(typical, tracer);
      std::optional<FactorMap> traced = rule.trace(call, tracer);
      if (!traced) return Traced::not_symbolic;
      map = std::move(*traced);
    } catch (const Refusal&) {
      return Traced::refused;
    }
    // Extents that must be equal now have one stand-in.
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (call.inputs[i]) call.inputs[i]->type = map.inputs[i].type;
    }
    general.guards = std::move(tracer.guards);
    met_coincidence = tracer.met_coincidence;
  }
  if (!general.pair[0].map.caveat.empty() || !alike(general.pair[0].map, general.pair[1].map)) return Traced::refused;
  return met_coincidence ? Traced::by_coincidence : Traced::fully;
}

}  // namespace

bool alike(const FactorMap& a, const FactorMap& b) {
  const auto same_role = [](const Factor& x, const Factor& y) { return x.whole == y.whole; };
  const auto same_tensor = [](const TensorMap& x, const TensorMap& y) { return alike(x, y); };
  return std::ranges::equal(a.factors, b.factors, same_role) && std::ranges::equal(a.inputs, b.inputs, same_tensor) &&
         std::ranges::equal(a.outputs, b.outputs, same_tensor) && a.flops->size() == b.flops->size();
}

bool same_ranks(const FactorMap& a, const FactorMap& b) {
  const auto rank_of = [](const TensorMap& output) { return output.type.shape.size(); };
  return std::ranges::equal(a.outputs, b.outputs, {}, rank_of, rank_of);
}

void check_ranks(const FactorMap& typical, const FactorMap& general) {
  if (!same_ranks(typical, general))
    refuse("the rank of its result depends on a dynamic dimension; plan with none at 1");
}

std::optional<GeneralCall> general_call(const Rule& rule, const Call& call, const FactorMap* typical,
                                        std::span<const Symbolic> inputs, Formulas& formulas) {
  GeneralCall general;
  const Traced traced = trace(rule, call, inputs, formulas, general);
  if (traced == Traced::not_symbolic) return probed_call(rule, call, typical, inputs, formulas);
  if (traced != Traced::refused && typical) check_ranks(*typical, general.pair[0].map);
  if (traced != Traced::fully) return std::nullopt;
  for (std::size_t i = 0; i < general.pair[0].map.outputs.size(); ++i) {
    const Shape &first = general.pair[0].map.outputs[i].type.shape, &second = general.pair[1].map.outputs[i].type.shape;
    FormulaIds& extents = general.extents.emplace_back();
    for (std::size_t dim = 0; dim < first.size(); ++dim)
      extents.push_back(first[dim] == kUnknown ? kAbsent
                                               : general.stand_ins.decode({first[dim], second[dim]}, formulas));
  }
  return general;
}

}  // namespace shardwright
