// What a rule says of a dynamic call at every length. A YAML rule is traced on formulas (core/rules/tracer.h), and any
// other is probed at numbers (probe.h). core/program/stand_ins.h says why either gives the call at two sets of primes.
#pragma once

#include <optional>
#include <span>

#include "planner/dynamic/dynamic_graph.h"

namespace shardwright {

struct GeneralCall {
  Twice<Binding> pair;  // At the stand-ins. The two maps have one structure.
  StandIns stand_ins;
  std::vector<Guard> guards;
  std::vector<FormulaIds> extents;  // Of each output, with kAbsent for one that has no formula.
  std::vector<Shape> longest;       // The outputs' shapes at the longest lengths, if a probe found them.
};

// `call` is at the typical lengths, and `typical` is the rule's map for it. That may be null if a length is only
// guessed. `inputs` has an entry for each of the call's. None if the rule takes no other lengths.
std::optional<GeneralCall> general_call(const Rule& rule, const Call& call, const FactorMap* typical,
                                        std::span<const Symbolic> inputs, Formulas& formulas);

// Whether the two differ only in sizes.
bool alike(const FactorMap& a, const FactorMap& b);

// Whether their outputs agree in number and in rank.
bool same_ranks(const FactorMap& a, const FactorMap& b);

// Refuses a call whose results have other ranks at the typical lengths than in general.
void check_ranks(const FactorMap& typical, const FactorMap& general);

}  // namespace shardwright
