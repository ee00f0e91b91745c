// The terms `s` and `sum(s)` of a rule's patterns, which join tensors along a dimension or cut one into pieces.
//
// Two operands of length 6 are joined into the factors (2 s) with s = 6. A length of 12 that is cut into 8 and 4 is
// (3 s) with s = 4, and its pieces are (2 s) and s. Either way it is s that can be split.
#pragma once

#include <vector>

#include "core/rules/matched_call.h"

namespace shardwright {

// Gives the operands' dimensions of pieces their factors. Returns what `s` or `sum(s)` stands for in each output that
// has it: one entry unless the call cuts a tensor.
std::vector<FactorIds> bind_pieces(MatchedCall& matched);

}  // namespace shardwright
