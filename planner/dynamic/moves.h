// A rank's part in a move of a tensor that has dynamic dimensions.
//
// The tensor is viewed with a dimension for each digit that the move changes: [batch * heads, d] as [batch, heads, d].
// A collective joins pieces of any lengths, but cuts only by fixed counts. So to cut a length, each member's piece is
// laid out in a slot as long as the longest, and the slots are dealt out.
#pragma once

#include "planner/dynamic/formula_writer.h"
#include "reshard/move.h"

namespace shardwright {

// As emit_move(), for a move that reshard/dynamic_move.h admits.
ValueId emit_dynamic_move(FormulaWriter& writer, ValueId value, const TensorType& type, const Symbolic& formulas,
                          const Layout& from, const Move& move, Rank rank);

}  // namespace shardwright
