#pragma once

#include "planner/lower/task.h"

namespace shardwright {

// Gives both sides of each link one layout: that of the last node to read it. The solver only pays for a difference, so
// it may leave one where it looks for the least memory, or runs out of time.
void tie_links(const Task& task, Assignment& assignment);

}  // namespace shardwright
