#pragma once

#include "core/program/builder.h"
#include "reshard/move.h"

namespace shardwright {

// One rank's part in a move, in primitives. `value` is its slice, in layout `from`, of a tensor of shape `shape`.
ValueId emit_move(Builder& builder, ValueId value, const Shape& shape, const Layout& from, const Move& move, Rank rank);

// The rank's slice in `layout` of a value that it holds whole, as it does a constant.
ValueId take_slice(Builder& builder, ValueId whole, const Shape& shape, const Layout& layout, Rank rank);

}  // namespace shardwright
