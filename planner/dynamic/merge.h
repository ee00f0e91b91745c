// From a rank's program at each of the two stand-ins (core/program/stand_ins.h) to one that serves every length.
#pragma once

#include <vector>

#include "core/program/builder.h"
#include "core/program/stand_ins.h"

namespace shardwright {

// A small tensor that is computed from the extents at run time.
struct RuntimeSize {
  TensorType type;
  std::vector<Monomial> elements;
};

// A piece of a rank's program that serves every length.
struct Fragment {
  RankProgram program;  // Its inputs are those of the two programs, and then the sizes.
  std::vector<RuntimeSize> sizes;
  std::vector<Guard> guards;  // That the rule's steps rest on.
};

// Refused as unsupported if the two differ in anything but extents and constants that can be decoded.
Fragment merged(const Twice<RankProgram>& pair, const StandIns& stand_ins);

// Appends `instruction` of `program`. `values` maps the program's values to the builder's, and gets the results.
void copy_instruction(Builder& builder, const RankProgram& program, const Instruction& instruction,
                      std::vector<ValueId>& values);

}  // namespace shardwright
