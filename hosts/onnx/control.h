// What the host knows of If, Loop and Scan.
#pragma once

#include <memory>
#include <string_view>

#include "hosts/onnx/scopes.h"
#include "planner/graph/control.h"

namespace shardwright::onnx {

// Reads a subgraph. Its inputs are its own, and then what its node reads from outside.
using BodyReader = absl::FunctionRef<Graph(proto::Graph&)>;

// Null for any other operator, and for a node that its subgraphs do not fit.
std::shared_ptr<const Control> control_of(proto::Node& original, const Node& node, BodyReader read);

// The name of the attribute that holds that body.
std::string_view body_attribute(const Control& control, std::size_t body);

// Null unless the node is an If.
proto::Graph* branch_taken(proto::Node& node, bool condition);

// Clears the extents in the types that the node's subgraphs declare, and keeps their dtypes and ranks.
void forget_extents(proto::Node& node);

}  // namespace shardwright::onnx
