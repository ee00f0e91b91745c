#pragma once

#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include "core/tensor/call.h"
#include "hosts/onnx/scopes.h"

namespace shardwright::onnx {

struct Value {
  std::string name;
  TensorType type;
};

// Appends nodes and initializers to a graph, under names that clash with none of `taken`.
class GraphBuilder {
 public:
  GraphBuilder(proto::Graph& graph, const NameSet& taken) : graph_(graph), body_(&graph), taken_(taken) {}

  // Where nodes go: at first the graph itself. Initializers always go there, for all of its bodies to read.
  proto::Graph& body() const { return *body_; }
  void enter(proto::Graph& graph) { body_ = &graph; }

  std::string fresh_name();

  // Equal constants share one initializer.
  Value constant(const Literal& literal);
  Value integers(const Shape& values) { return constant(Literal::integers({values.begin(), values.end()})); }

  Value node(std::string_view op, const std::vector<Value>& inputs, TensorType type, const Attributes& attributes = {});

  int node_count() const { return body_->node_size(); }
  // Puts the nodes from `first` on, which give `results`, into an If. When `condition` holds it runs those that
  // `instead` adds, which return a value for each result.
  void unless(const Value& condition, int first, const std::vector<Value>& results,
              absl::FunctionRef<std::vector<Value>()> instead);

  // Of all the constants, and of all the nodes' results, so far.
  std::int64_t constant_bytes() const { return constant_bytes_; }
  std::int64_t result_bytes() const { return result_bytes_; }
  const auto& constants() const { return constants_; }

 private:
  proto::Graph branch_of(int first, const std::vector<Value>& results);

  proto::Graph& graph_;
  proto::Graph* body_;
  const NameSet& taken_;
  std::int64_t serial_ = 0;
  std::int64_t constant_bytes_ = 0;
  std::int64_t result_bytes_ = 0;
  // By their bytes, which tell 0 from -0 and take NaN for itself.
  absl::flat_hash_map<std::pair<TensorType, std::string>, std::string> constants_;
};

}  // namespace shardwright::onnx
