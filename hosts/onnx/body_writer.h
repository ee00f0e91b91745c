// Builds an If, a Loop or a Scan again from the boundaries of its inlined bodies (planner/control/nesting.h).
#pragma once

#include <map>
#include <string>
#include <vector>

#include "hosts/onnx/graph_builder.h"
#include "planner/graph/control.h"

namespace shardwright::onnx {

// Its functions are called in the order of the boundaries. Between them, the builder adds nodes to the open body.
class BodyWriter {
 public:
  explicit BodyWriter(GraphBuilder& builder) : builder_(builder) {}

  // `input` is the place among the node's.
  void give_input(int input, std::string name);
  proto::Node& open(const proto::Node& original, const Control& control);
  proto::ValueInfo& take_input(int feed);
  // `output` is the place among the body's.
  proto::ValueInfo& give_output(int output);
  void close();
  void take_result(int output, const std::string& name);

  // Whether the value can be an output of the open body: a node there makes it, and it is not one yet.
  bool can_give(const std::string& name) const;

 private:
  struct Open {
    proto::Node* node;
    const Control* control;
    proto::Graph* parent;
    std::size_t body = 0;
  };

  void begin_body();

  GraphBuilder& builder_;
  std::map<int, std::string> inputs_;  // Of the node that opens next.
  std::vector<Open> open_;             // The innermost last.
  proto::Node* closed_ = nullptr;      // The latest.
};

// Replaces the builder's last node, an If, by the branch that it takes. The other branch may be invalid at these
// shapes, and a runtime would check it.
void inline_branch(GraphBuilder& builder, proto::Graph& taken,
                   absl::FunctionRef<void(const proto::Tensor&)> add_initializer);

}  // namespace shardwright::onnx
