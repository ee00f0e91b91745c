#include "core/layout/varying.h"

#include <algorithm>

namespace shardwright {

const Varying* varying_on(const TensorType& type, int dim) {
  const auto found = std::ranges::find(type.varying, dim, &Varying::dim);
  return found == type.varying.end() ? nullptr : &*found;
}

bool cuts_length(const TensorType& type, const Split& split) {
  const Varying* varying = varying_on(type, split.dim);
  return varying && varying->length > 0 && split.outer % varying->outer == 0 &&
         varying->outer * varying->length % split.end() == 0;
}

bool cuts_lengths(const TensorType& type, const Splits& splits) {
  return std::ranges::any_of(splits, [&](const Split& split) { return cuts_length(type, split); });
}

Axes length_axes(const TensorType& type, const Splits& splits, int dim) {
  Axes axes;
  for (const Split& split : on_dim(splits, dim)) {
    if (cuts_length(type, split)) axes.push_back(split.axis);
  }
  return axes;
}

Splits fixed_splits(const TensorType& type, const Splits& splits, int dim) {
  Splits fixed;
  std::ranges::copy_if(on_dim(splits, dim), std::back_inserter(fixed),
                       [&](const Split& split) { return !cuts_length(type, split); });
  return fixed;
}

bool admits(const TensorType& type, const Splits& splits) {
  for (const Varying& varying : type.varying) {
    std::int64_t next = varying.outer;  // Where a split of the length must start, so that no blocks lie before it.
    for (const Split& split : on_dim(splits, varying.dim)) {
      if (cuts_length(type, split)) {
        if (split.outer != next || (split.uneven != 0 && split.end() != varying.outer * varying.length)) return false;
        if (split.uneven == 0) next = split.end();
      } else if (varying.inner > 1 ? split.outer % (type.shape[varying.dim] / varying.inner) != 0
                                   : varying.outer == 1 || varying.outer % split.end() != 0) {
        return false;
      }
    }
  }
  return true;
}

Shape longest_shard(const TensorType& type, const Layout& layout) {
  Shape shard = local_shape(layout, type.shape, 0);
  for (const Varying& varying : type.varying) {
    if (varying.longest <= type.shape[varying.dim]) continue;
    const std::int64_t parts = group_size(length_axes(type, layout.splits, varying.dim));
    const std::int64_t fixed = varying.outer * varying.inner;
    std::int64_t& extent = shard[varying.dim];
    if (parts > 1) extent = extent / ceil_div(varying.length, parts) * varying.length;
    extent = extent / (type.shape[varying.dim] / fixed) * (varying.longest / fixed);
    if (parts > 1) extent = extent / varying.longest_length * ceil_div(varying.longest_length, parts);
  }
  return shard;
}

}  // namespace shardwright
