// Binds the boundary nodes of inlined bodies. A dimension that is the same on both sides is a factor. One that the
// branches disagree on, or that a loop's rounds change, is known only at run time; the others can still be split.
#pragma once

#include <absl/functional/function_ref.h>

#include "planner/control/inline_bodies.h"
#include "planner/dynamic/dynamic_graph.h"

namespace shardwright {

// Nodes must come in order of execution.
class BoundaryBinder {
 public:
  // What the graph's binder has so far.
  struct Context {
    const BoundGraph& bound;
    DynamicGraph* dynamic;                            // Null while all extents are fixed.
    absl::FunctionRef<DynamicGraph*()> make_dynamic;  // Gives null if the host cannot read an extent at run time.
    absl::FunctionRef<std::shared_ptr<const Literal>(TensorId)> value_of;
  };

  // It sets how often the bodies run.
  BoundaryBinder(Nesting& nesting, const Inlinings& inlinings) : nesting_(nesting), inlinings_(inlinings) {}

  // Whether the node is a boundary. Ask before binding each node, so that a refusal can be traced to its body.
  bool visit(NodeId node) {
    latest_ = node;
    return nesting_.nodes[node].boundary.has_value();
  }
  NodeId latest() const { return latest_; }

  Binding bind(NodeId node, const Context& context);

  // Findings that call for inlining and binding again.
  const Inlinings& findings() const { return findings_; }

 private:
  struct Extent {
    std::int64_t size;
    FormulaId formula = kAbsent;  // If it is dynamic, and then `size` is typical.
    Varying digits;
    FormulaId length = kAbsent;  // That of `digits`.

    bool matches(const Extent& other) const {
      return size != kUnknown && size == other.size && formula == other.formula;
    }
  };
  using Extents = std::vector<Extent>;

  struct Trips {
    std::optional<Extent> count;  // If it is known, and not 0.
    std::int64_t costed = 1;
  };

  // A boundary's result. `left_out` is a dimension of the operand, and `added` one of the result, that the other lacks.
  struct Result {
    DType dtype;
    Extents extents;
    std::optional<int> left_out, added;
  };

  class NodeBinder;

  Nesting& nesting_;
  const Inlinings& inlinings_;
  Inlinings findings_;
  NodeId latest_ = kAbsent;
  std::map<TensorId, Extents> extents_;  // Of the boundaries' results.
  std::map<BodyId, Trips> trips_;
};

}  // namespace shardwright
