#include "core/steps/collectives.h"

#include "core/steps/labelled.h"
#include "core/steps/shard_positions.h"

namespace shardwright {

double StepCollectives::mean_bytes(const LabelledValue& value) const {
  double count = 1;
  for (std::size_t dim = 0; dim < value.labels.size(); ++dim) {
    const FactorId factor = value.labels[dim];
    const std::int32_t parts = factor < 0 ? 1 : group_size(axes_on(rank_call_.strategy, {factor}));
    count *= parts == 1 ? value.extents[dim] : static_cast<double>(rank_call_.map.factors[factor].size) / parts;
  }
  return count * bits_of(builder_.dtype(value.value)) / 8;
}

void StepCollectives::record(CollectiveKind kind, Reduction reduction, const Axes& group,
                             const LabelledValue& operand) {
  if (!log_) return;
  const double bytes = mean_bytes(operand);
  const double received =
      kind == CollectiveKind::all_reduce ? all_reduce_bytes(bytes, group) : bytes * (group_size(group) - 1);
  log_->push_back({kind, reduction, group, builder_.dtype(operand.value), bytes, received});
}

LabelledValue StepCollectives::all_reduce(const LabelledValue& operand, Reduction reduction, const FactorIds& factors) {
  LabelledValue value = reduce(builder_, operand, reduction, factors);
  const Axes group = sorted(axes_on(rank_call_.strategy, factors));
  if (group.empty()) return value;
  record(CollectiveKind::all_reduce, reduction, group, value);
  value.value =
      builder_.collective({CollectiveKind::all_reduce, group, reduction}, value.value, builder_.shape(value.value));
  return value;
}

LabelledValue StepCollectives::all_gather(LabelledValue value, int dim, FactorId across) {
  contiguous_shard(rank_call_, across);
  const Axes group = axes_on(rank_call_.strategy, {across});
  if (!group.empty()) record(CollectiveKind::all_gather, Reduction::sum, group, value);
  const ValueId own = builder_.reshape(value.value, value.extents);
  value.extents[dim] *= group_size(group);
  value.labels[dim] = across;
  value.value = group.empty()
                    ? own
                    : builder_.collective({.kind = CollectiveKind::all_gather, .group = group, .concat_axis = dim}, own,
                                          value.extents);
  return value;
}

LabelledValue StepCollectives::sum_of_others(const LabelledValue& value, FactorId factor, bool before,
                                             FactorId spare_label) {
  LabelledValue total = reduce(builder_, value, Reduction::sum, {factor});
  total.labels.insert(total.labels.begin(), spare_label);
  total.extents.insert(total.extents.begin(), 1);
  LabelledValue totals = all_gather(total, 0, factor);
  const std::int64_t own = group_position(axes_on(rank_call_.strategy, {factor}), rank_call_.rank);
  const Interval others = before ? Interval{0, own} : Interval{own + 1, totals.extents[0]};
  totals.value = builder_.slice(totals.value, 0, others);
  totals.extents[0] = others.length();
  return reduce(builder_, totals, Reduction::sum, {factor});
}

}  // namespace shardwright
