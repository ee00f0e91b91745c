#include "hosts/mindir/masked_slice.h"

#include <bit>

#include "core/support/limits.h"
#include "core/support/refusal.h"

namespace shardwright::mindir {

PlainSlice without_masks(const MaskedSlice& slice, const Shape& input) {
  const std::size_t count = slice.begin.size();
  if (slice.end.size() != count || slice.strides.size() != count || count > kMaxRank)
    refuse("its begin, end and strides must be equally long, and at most {}", kMaxRank);
  const std::uint64_t all = (std::uint64_t{1} << count) - 1;
  const std::uint64_t ellipsis = slice.ellipsis_mask & all;
  const std::size_t indexed = count - std::popcount((slice.new_axis_mask | ellipsis) & all);
  if (indexed > input.size() || std::popcount(ellipsis) > 1) refuse("its indices do not fit {}", to_text(input));

  PlainSlice plain;
  // Bounds are clamped, so any large number stands for an extent that is not yet known.
  const auto next_extent = [&] {
    const std::int64_t extent = input[plain.begin.size()];
    return extent == kUnknown ? kMaxElements : extent;
  };
  const auto add = [&](std::int64_t begin, std::int64_t end, std::int64_t stride) {
    plain.begin.push_back(begin);
    plain.end.push_back(end);
    plain.strides.push_back(stride);
  };
  for (std::size_t i = 0; i < count; ++i) {
    const auto has = [i](std::uint64_t mask) { return (mask >> i & 1) != 0; };
    const std::int64_t begin = slice.begin[i], stride = slice.strides[i];
    if (has(ellipsis)) {
      for (std::size_t left = input.size() - indexed; left > 0; --left) add(0, next_extent(), 1);
    } else if (has(slice.new_axis_mask)) {
      plain.inserted.push_back(std::ssize(plain.begin) - std::ssize(plain.dropped) + std::ssize(plain.inserted));
    } else if (has(slice.shrink_axis_mask)) {
      if (begin < -next_extent() || begin >= next_extent()) refuse("the index {} is outside {}", begin, to_text(input));
      plain.dropped.push_back(std::ssize(plain.begin));
      add(begin, begin == -1 ? next_extent() : begin + 1, 1);
    } else {
      const std::int64_t first = stride > 0 ? 0 : -1, past = stride > 0 ? next_extent() : -next_extent() - 1;
      add(has(slice.begin_mask) ? first : begin, has(slice.end_mask) ? past : slice.end[i], stride);
    }
  }
  while (plain.begin.size() < input.size()) add(0, next_extent(), 1);
  return plain;
}

}  // namespace shardwright::mindir
