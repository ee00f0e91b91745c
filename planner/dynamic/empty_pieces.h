// A rank's piece of a split dynamic length may turn out to be empty. It must then sit the kernel out, since many refuse
// empty operands, and still take part in the collectives.
#pragma once

#include "core/program/local_call.h"

namespace shardwright {

// Rewrites a rank's program at one of the stand-ins to do so. `pieces` are the stand-ins of the rank's pieces, and
// `may_be_empty` of those that can be empty while the whole length is not.
RankProgram allowing_empty_pieces(const RankProgram& program, const RankCall& rank_call, Shape pieces,
                                  Shape may_be_empty);

}  // namespace shardwright
