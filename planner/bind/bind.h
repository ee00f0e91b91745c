// Binding: one pass over the graph that gives every tensor its type and every node its factor map. It is shape
// inference, with constant folding of the shape arithmetic that a rule needs to read.
//
// In Reshape(x, Concat(Slice(Shape(x)), [4, 16])), the Reshape's rule reads its second operand. So the Concat, the
// Slice and the Shape are evaluated and their nodes dropped, and only the Reshape is left to plan.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "planner/graph/bound_graph.h"
#include "planner/graph/symbols.h"

namespace shardwright {

class BoundaryBinder;
class Registry;

// The result refers to `graph`. `dynamic` names those of `dims` that the programs are to take at any value, and
// `longest` gives for some of those the value at which memory is counted.
// `boundaries` is for a graph with inlined bodies (bodies.h).
BoundGraph bind_graph(const Graph& graph, const Registry& registry, const Dims& dims,
                      const std::vector<std::string>& dynamic = {}, const Dims& longest = {},
                      BoundaryBinder* boundaries = nullptr);

// Without the nodes that neither the outputs nor `kept` depend on.
BoundGraph pruned(BoundGraph bound, const std::vector<TensorId>& kept);

}  // namespace shardwright
