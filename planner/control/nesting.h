// A model with the bodies of its branches and loops inlined, so that the search plans their nodes like any others.
// Boundary nodes stand where a value enters or leaves a body. They pass it through a link, a tensor that is never
// resharded, which ties the layouts on its two sides. The loop y = repeat h <- f(h, w), from x, becomes
//
//   a = give(x)
//   open(trips)
//     h = take(a)   next = f(h, w)   b = give(next)
//     close()
//   y = take(a, b)
//
// So x and next move to the layout of h before they are given. What a body only reads, like w, needs no boundary. A
// branch has a close for each of its bodies, and a result takes a link from each.
#pragma once

#include <optional>
#include <vector>

#include "planner/graph/bound_graph.h"
#include "planner/graph/control.h"

namespace shardwright {

using BodyId = std::int32_t;
inline constexpr BodyId kTopLevel = 0;

struct Boundary {
  enum class Kind : std::uint8_t {
    give_input,   // `index` is that of the feed.
    open,         // It reads the condition and the limit of rounds, replicated, so that all ranks go the same way.
    take_input,   // `index` is that of the feed.
    give_output,  // `index` is that of the yield.
    close,        // Its second input is the condition for a further round.
    take_result,  // `index` is that of the yield.
    copy,         // A result of a branch whose condition is known, and which is inlined with no boundary.
  };

  Kind kind;
  BodyId body;  // That which it bounds; the first, if it lies outside a branch.
  int index = 0;
};

struct Nesting {
  // Where a tensor or a node is in the model: in its graph, or in one of the bodies.
  template <typename Index>
  struct Origin {
    const Graph* graph = nullptr;
    Index id = kAbsent;
  };

  struct Body {
    const Control* control = nullptr;
    NodeId owner = kAbsent;  // In the graph that has the branch or loop.
    int index = 0;           // Among the control's bodies.
    BodyId parent = kAbsent;
    // In one call of the model, the product of the trip counts around it; and that with each branch at its share.
    double rounds = 1;
    double runs = 1;
  };

  struct TensorPlace {
    Origin<TensorId> origin;  // A link has none.
    BodyId body;              // Stored tensors are all at the top level.
  };

  struct NodePlace {
    Origin<NodeId> origin;  // Of a boundary, the branch or loop.
    BodyId body;
    std::optional<Boundary> boundary;
  };

  const Graph* model = nullptr;
  Graph graph;  // The model's own tensors keep their ids. The nodes are in order of execution.
  std::vector<Body> bodies{Body()};
  ById<TensorId, TensorPlace> tensors;
  ById<NodeId, NodePlace> nodes;

  bool is_within(BodyId body, BodyId outer) const {
    while (body != outer && body != kTopLevel) body = bodies[body].parent;
    return body == outer;
  }

  // The outermost loop that runs `body` and does not run `outer`, or kAbsent.
  BodyId loop_between(BodyId outer, BodyId body) const {
    BodyId loop = kAbsent;
    for (; !is_within(outer, body); body = bodies[body].parent) {
      if (!bodies[body].control->is_branch) loop = body;
    }
    return loop;
  }
};

// These take a position in BoundGraph::nodes, of a graph that need not have bodies.

inline BodyId body_at(const BoundGraph& bound, std::int32_t position) {
  return bound.nesting ? bound.nesting->nodes[bound.nodes[position].node].body : kTopLevel;
}

// Null for any other node.
inline const Boundary* boundary_at(const BoundGraph& bound, std::int32_t position) {
  if (!bound.nesting) return nullptr;
  const std::optional<Boundary>& boundary = bound.nesting->nodes[bound.nodes[position].node].boundary;
  return boundary ? &*boundary : nullptr;
}

// How often the node is expected to run in one call. At kAbsent, which is where inputs come from, it is 1.
inline double runs_at(const BoundGraph& bound, std::int32_t position) {
  return bound.nesting && position != kAbsent ? bound.nesting->bodies[body_at(bound, position)].runs : 1;
}

// How often it runs if its branches are taken.
inline std::int64_t rounds_at(const BoundGraph& bound, std::int32_t position) {
  return bound.nesting ? static_cast<std::int64_t>(bound.nesting->bodies[body_at(bound, position)].rounds) : 1;
}

// The graph that the host gave.
inline const Graph& model_of(const BoundGraph& bound) { return bound.nesting ? *bound.nesting->model : *bound.graph; }

}  // namespace shardwright
