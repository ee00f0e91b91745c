// What a mirrored backward pass does with the steps of the forward program, for hosts that differentiate it.
#pragma once

#include <optional>

#include "planner/lower/program.h"

namespace shardwright {

// If the step makes a copy of a held tensor that its reader's backward pass needs, and that is therefore made again:
// the step of that reader.
std::optional<std::size_t> remade_for(const Task& task, const Assignment& assignment, const Program& program,
                                      std::size_t step);

// Whether a gradient goes back through the step's collective of that number.
bool goes_back(const Task& task, const Program& program, std::size_t step, std::size_t collective);

}  // namespace shardwright
