// Binding a model whose branches and loops may be planned inside.
//
// The bodies that matter are inlined (planner/control/nesting.h): those that hold or read large tensors, or in which a
// pin names one. Any other branch or loop is one node with a derived rule (planner/control/control_rule.h). So is one
// that cannot be inlined, with a warning.
#pragma once

#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "planner/bind/pins.h"

namespace shardwright {

// As bind_graph(), with the graph's other settings fixed.
using BindGraph = absl::FunctionRef<BoundGraph(const Graph&, BoundaryBinder*)>;

// The result refers to `model`. If `why_not` is given, nothing is inlined, and the warnings have it for their reason.
BoundGraph bind_with_bodies(const Graph& model, const std::vector<Pin>& pins, const std::string& why_not,
                            BindGraph bind);

}  // namespace shardwright
