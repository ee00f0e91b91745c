// The functions of steps that communicate across the shards of a factor.
#pragma once

#include <vector>

#include "core/rules/interpreter.h"
#include "core/steps/run_steps.h"

namespace shardwright {

// Where the factors are not split, each function is only its local part.
class StepCollectives {
 public:
  // Each collective is appended to `log`, unless that is null.
  StepCollectives(Builder& builder, const RankCall& rank_call, std::vector<InnerCollective>* log)
      : builder_(builder), rank_call_(rank_call), log_(log) {}

  LabelledValue all_reduce(const LabelledValue& operand, Reduction reduction, const FactorIds& factors);
  // The values of the ranks that share the factor `across`, one after another along `dim`.
  LabelledValue all_gather(LabelledValue value, int dim, FactorId across);
  // The sum over the shards of `factor` that come before this rank's, or else after it. No value has `spare_label`.
  LabelledValue sum_of_others(const LabelledValue& value, FactorId factor, bool before, FactorId spare_label);

 private:
  double mean_bytes(const LabelledValue& value) const;
  void record(CollectiveKind kind, Reduction reduction, const Axes& group, const LabelledValue& operand);

  Builder& builder_;
  const RankCall& rank_call_;
  std::vector<InnerCollective>* log_;
};

}  // namespace shardwright
