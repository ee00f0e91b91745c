// The options that take lists: --dim, --dynamic and --carry.
#pragma once

#include "cli/commands.h"
#include "planner/bind/carry.h"

namespace shardwright::cli {

// Each word is "batch=8", or several of those with commas between.
Dims parse_dims(const Words& words);

// What --dim and --dynamic say together.
struct Lengths {
  Dims dims;
  Words dynamic;
  Dims longest;
};

// An entry of `dynamic` is "seq", "seq=1" or "past=64..4096". One of either may be a sum of others, as
// "total=past+seq", and is dynamic if one of those is.
Lengths parse_lengths(const Words& dims, const Words& dynamic);

// From words such as "present*=past*".
std::vector<Carry> parse_carries(const Words& words);

}  // namespace shardwright::cli
