// Evaluates a rule's expressions on formulas, for a call of which some extents or arguments are dynamic.
//
// With x of shape [m, 8], `x.shape[0] // 2` is the formula m / 2. A comparison is decided at the typical lengths and
// recorded as a guard: with m at 512, `x.shape[0] > 128` is true, and the programs will check that m > 128.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "core/program/stand_ins.h"
#include "core/rules/interpreter.h"

namespace shardwright {

// One for each binding of a call, or run of its steps. The Interpreter finds it in the Scope.
struct Tracer {
  Formulas& formulas;
  StandIns& stand_ins;
  int turn;                          // Which of the two stand-ins it gives.
  std::span<const Symbolic> inputs;  // One for each of the call's.
  // The factors that are dynamic, with kAbsent for one that only the kernel finds.
  std::map<FactorId, FormulaId> sizes;
  std::map<FactorId, Piece> shards;  // In steps: those of them that are split.

  std::vector<Guard> guards;
  // Whether a length equalled a number only because it is typical. It was taken to differ, as it does at most lengths.
  bool met_coincidence = false;
  bool read_shard = false;  // No guard may depend on a shard, which differs from rank to rank.

  std::int64_t stand_in(FormulaId id) { return stand_ins.encode(formulas[id].monomial)[turn]; }
  Literal stand_in(const TracedValue& value);

  // A Literal if all are constant.
  RuleValue value(TensorType type, FormulaIds elements);
  // Of a number or a list, each an int64 or a float64.
  FormulaIds elements(const RuleValue& term);

  // Refused as unsupported if it depends on the data.
  bool decide(Function comparison, FormulaId left, FormulaId right);
  FormulaId floor_divided(FormulaId a, FormulaId b);

  // For operands that are numbers, lists or traced. Refused as unsupported if the function has no formula.
  RuleValue apply(const Builtin& function, std::span<const RuleValue> operands);
  // In place of the number that steps give for a function of a dynamic factor's shard.
  RuleValue of_shard(const Builtin& function, FactorId factor);
};

}  // namespace shardwright
