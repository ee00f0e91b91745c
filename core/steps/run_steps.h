// Steps: a call written in primitives on a rank's shards. They serve the operators that depend on global position,
// those that share only statistics across a split factor, and shape arithmetic.
//
// Softmax with `s` split has the steps `e = exp(x - max(x, s))` and `e / sum(e, s)`. Each rank reduces its own shard,
// and `max` and `sum` each add an all-reduce of one number a row.
#pragma once

#include <vector>

#include "core/program/local_call.h"
#include "core/rules/expression.h"

namespace shardwright {

// A collective among the steps.
struct InnerCollective {
  CollectiveKind kind;
  Reduction reduction;
  Axes group;
  DType dtype;
  double operand_bytes;   // What a rank contributes, averaged over the ranks.
  double received_bytes;  // What a rank receives, averaged over the ranks.
  // It goes round a ring beside the call's kernel, and so does again in the backward pass.
  bool is_ring = false;
};

// Every rank makes the same collectives, which are appended to `log`. Steps that do not suit the strategy are refused
// as unsupported, on every rank alike.
ValueIds run_steps(Builder& builder, const RankCall& rank_call, const Steps& steps, const ValueIds& operands,
                   std::vector<InnerCollective>* log = nullptr);

}  // namespace shardwright
