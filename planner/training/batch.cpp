#include "planner/training/batch.h"

#include <limits>
#include <map>

#include "core/strategy/strategy.h"

namespace shardwright {
namespace {

// The digit of a factor that a digit of an operand or a result falls in.
std::optional<Split> on_factor(const FactorMap& map, const TensorMap& tensor, const Split& digit) {
  if (tensor.dims[digit.dim].fit != Fit::exact) return std::nullopt;
  std::int64_t outer = 1;
  for (const FactorId factor : tensor.dims[digit.dim].factors) {
    const std::int64_t end = outer * map.factors[factor].size;
    if (digit.outer % outer == 0 && end % digit.end() == 0) return Split{factor, digit.axis, digit.outer / outer};
    outer = end;
  }
  return std::nullopt;
}

// Forward from the inputs. Then back too, to reach what is broadcast from constants to the batch's size.
class BatchTracer {
 public:
  BatchTracer(const BoundGraph& bound, const ById<TensorId, Uses>& uses)
      : bound_(bound),
        uses_(uses),
        trace_{std::vector<std::optional<Split>>(bound.nodes.size()),
               ById<TensorId, std::optional<Split>>(uses.size())} {}

  // From the inputs that have the batch, and whose dimension `dim` is `whole` long.
  Trace follow(std::int32_t dim, std::int64_t whole, std::int64_t extent) && {
    if (extent < 2 || extent > std::numeric_limits<std::int32_t>::max()) return std::move(trace_);
    const std::int64_t batch = batch_of(bound_);
    for (const TensorId id : bound_.inputs) {
      const Shape& shape = bound_.types[id].shape;
      if (shape.size() > dim && shape[0] == batch && shape[dim] == whole)
        trace_.tensors[id] = Split{dim, {1, static_cast<std::int32_t>(extent)}, whole / extent};
    }
    for (std::size_t node = 0; node < bound_.nodes.size(); ++node) forward(node);
    for (std::size_t node = bound_.nodes.size(); dim == 0 && node-- > 0;) back(node);
    return std::move(trace_);
  }

 private:
  void take(std::size_t node, const std::vector<TensorId>& ids, const std::vector<TensorMap>& tensors) {
    for (std::size_t i = 0; i < ids.size() && !trace_.nodes[node]; ++i) {
      if (ids[i] != kAbsent && trace_.tensors[ids[i]])
        trace_.nodes[node] = on_factor(map_of(node), tensors[i], *trace_.tensors[ids[i]]);
    }
  }

  void give(std::size_t node, const std::vector<TensorId>& ids, const std::vector<TensorMap>& tensors) {
    for (std::size_t i = 0; trace_.nodes[node] && i < ids.size(); ++i) {
      if (ids[i] == kAbsent || trace_.tensors[ids[i]] || uses_[ids[i]].producer.node == kAbsent) continue;
      const Splits own = splits_of(map_of(node), {{*trace_.nodes[node]}}, tensors[i]);
      if (own.size() == 1) trace_.tensors[ids[i]] = own[0];
    }
  }

  void forward(std::size_t node) {
    take(node, bound_.nodes[node].inputs, map_of(node).inputs);
    give(node, bound_.nodes[node].outputs, map_of(node).outputs);
  }

  void back(std::size_t node) {
    take(node, bound_.nodes[node].outputs, map_of(node).outputs);
    give(node, bound_.nodes[node].inputs, map_of(node).inputs);
  }

  const FactorMap& map_of(std::size_t node) const { return bound_.binding_of(bound_.nodes[node]).map; }

  const BoundGraph& bound_;
  const ById<TensorId, Uses>& uses_;
  Trace trace_;
};

const TensorType* first_sequence(const BoundGraph& bound) {
  const std::int64_t batch = batch_of(bound);
  for (const TensorId id : bound.inputs) {
    const TensorType& type = bound.types[id];
    if (type.shape.size() > (is_integer(type.dtype) ? 1 : 2) && type.shape[0] == batch) return &type;
  }
  return nullptr;
}

// Whether a node that has the batch treats each row alone, but for summing them into scalars.
bool keeps_rows_apart(const FactorMap& map, const BoundNode& node, FactorId batch, const Trace& trace) {
  const Factor& factor = map.factors[batch];
  const auto is_scalar = [&](std::size_t i) { return elements(map.outputs[i].type.shape) == 1; };
  bool sums = false;
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == kAbsent || trace.tensors[node.outputs[i]]) continue;
    if (!is_scalar(i)) return false;
    sums = true;
  }
  if (sums) return factor.reduction.value_or(Reduction::sum) == Reduction::sum && map.is_splittable(batch);
  return !factor.whole && !map.has_window(batch);
}

}  // namespace

std::int64_t batch_of(const BoundGraph& bound) {
  // Of two extents with as many votes, that of the more elements wins.
  std::map<std::int64_t, std::pair<int, double>> votes{{0, {0, 0}}};
  for (const auto* ends : {&bound.inputs, &bound.outputs}) {
    for (const TensorId id : *ends) {
      const Shape& shape = bound.types[id].shape;
      if (shape.empty() || (ends == &bound.outputs && !votes.contains(shape[0]))) continue;
      votes[shape[0]] = {votes[shape[0]].first + 1, votes[shape[0]].second + elements(shape)};
    }
  }
  return std::max<std::int64_t>(
      std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first, 0);
}

std::int64_t sequence_of(const BoundGraph& bound) {
  const TensorType* input = first_sequence(bound);
  return input ? std::max<std::int64_t>(input->shape[1], 0) : 0;
}

std::int64_t tokens_of(const BoundGraph& bound) {
  const TensorType* input = first_sequence(bound);
  return input && input->shape.size() == 2 && is_integer(input->dtype) ? elements(input->shape) : 0;
}

Trace trace_batch(const BoundGraph& bound, const ById<TensorId, Uses>& uses, std::int64_t extent) {
  return BatchTracer(bound, uses).follow(0, batch_of(bound), extent);
}

Trace trace_sequence(const BoundGraph& bound, const ById<TensorId, Uses>& uses) {
  return BatchTracer(bound, uses).follow(1, sequence_of(bound), sequence_of(bound));
}

std::vector<NodeId> coupling_nodes(const BoundGraph& bound, const Trace& batch) {
  std::vector<NodeId> nodes;
  for (std::size_t index = 0; index < bound.nodes.size(); ++index) {
    const BoundNode& node = bound.nodes[index];
    const std::optional<Split>& digit = batch.nodes[index];
    const FactorMap& map = bound.binding_of(node).map;
    bool couples = digit && !keeps_rows_apart(map, node, digit->dim, batch);
    for (std::size_t i = 0; i < node.inputs.size() && !couples; ++i) {
      if (node.inputs[i] == kAbsent) continue;
      // An operand whose rows fall on another factor, as in a matrix of all pairs, or on none.
      const std::optional<Split>& rows = batch.tensors[node.inputs[i]];
      couples = rows && (!digit || on_factor(map, map.inputs[i], *rows) != digit);
    }
    if (couples) nodes.push_back(node.node);
  }
  std::ranges::sort(nodes);
  return nodes;
}

bool couples_rows(const BoundGraph& bound, const Trace& batch) {
  // A sum over rows is known only after the last microbatch, so no row may depend on it.
  ById<TensorId, bool> is_total(bound.types.size());
  for (std::size_t index = 0; index < bound.nodes.size(); ++index) {
    const BoundNode& node = bound.nodes[index];
    const bool has_rows = batch.nodes[index].has_value();
    const bool reads_total =
        std::ranges::any_of(node.inputs, [&](TensorId id) { return id != kAbsent && is_total[id]; });
    if (has_rows && reads_total) return true;
    for (const TensorId id : node.outputs) {
      if (id != kAbsent) is_total[id] = reads_total || (has_rows && !batch.tensors[id]);
    }
  }
  return !coupling_nodes(bound, batch).empty();
}

}  // namespace shardwright
