#pragma once

#include <algorithm>
#include <span>

#include "core/layout/layout.h"

namespace shardwright {

// Calls visit(split, interval) for each cut digit, with the digit's values that `rank` holds.
template <typename Visit>
void for_each_digit(std::span<const Split> splits, Rank rank, const Visit& visit) {
  for (std::size_t i = 0; i < splits.size();) {
    const Split& first = splits[i];
    Interval held{0, first.extent()};
    for (; i < splits.size() && same_digit(splits[i], first); ++i) {
      const std::int64_t chunk = first.uneven != 0 ? ceil_div(held.length(), splits[i].axis.size) : 1;
      const std::int64_t begin = held.begin + chunk * splits[i].axis.coordinate(rank);
      held = {std::min(begin, held.end), std::min(begin + chunk, held.end)};
    }
    visit(first, held);
  }
}

}  // namespace shardwright
