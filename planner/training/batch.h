// Following one digit of the inputs, such as the batch or the sequence, through a graph by its factor maps.
//
// For ids of [8, 16], the batch is Split{dim 0, extent 8}. After a Reshape to [128] it is the leading digit of that
// dimension, and the sequence is the digit of 16 under it.
#pragma once

#include <optional>
#include <vector>

#include "core/layout/layout.h"
#include "planner/graph/uses.h"

namespace shardwright {

struct Trace {
  std::vector<std::optional<Split>> nodes;  // Each `dim` is a factor.
  ById<TensorId, std::optional<Split>> tensors;
};

// The leading extent that most inputs and outputs have, or 0.
std::int64_t batch_of(const BoundGraph& bound);
// Dimension 1 of the first input that has the batch, or 0. A matrix of floats has features there, and does not count.
std::int64_t sequence_of(const BoundGraph& bound);
// The batch times the sequence if that input is a matrix of integers, as token ids are. Otherwise 0.
std::int64_t tokens_of(const BoundGraph& bound);

// The least significant digit of the batch, of that extent. Microbatches take it, which leaves the leading ones to the
// mesh. With the batch's own extent it is the whole batch.
Trace trace_batch(const BoundGraph& bound, const ById<TensorId, Uses>& uses, std::int64_t extent);
Trace trace_sequence(const BoundGraph& bound, const ById<TensorId, Uses>& uses);

// The nodes at which a row's results depend on other rows, as under batch normalisation, so that microbatches would
// change them. Summing rows into a loss does not count. `batch` is the trace of the whole batch.
std::vector<NodeId> coupling_nodes(const BoundGraph& bound, const Trace& batch);

// Whether there are any, or some row depends on a sum over rows.
bool couples_rows(const BoundGraph& bound, const Trace& batch);

}  // namespace shardwright
