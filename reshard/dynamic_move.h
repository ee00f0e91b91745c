// Moves of a tensor of which some extents change from run to run.
#pragma once

#include "reshard/move.h"

namespace shardwright {

// Whether the move works at every length. One with flat pieces does not, since its element counts are fixed. And the
// pieces of a length line up only if a step cuts them further, or undoes the last cuts.
bool admits(const TensorType& type, const Layout& from, const Move& move);

// A move that always does: it reduces, gathers each digit that is to change, and slices.
Move gathering_move(const TensorType& type, const Layout& from, const Layout& to, const Machine& machine);

}  // namespace shardwright
