// The planner's graph as the reader builds it: from a call as the file has it to a node, and the way back.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "hosts/mindir/source.h"

namespace shardwright::mindir {

// What a name in the file stands for.
struct Value {
  enum class Kind : std::uint8_t {
    tensor,
    constant,  // Anything else that the file spells out: a number, a tuple of them, None.
    extent,    // A number that follows from a dynamic shape, held as a vector of one.
    tuple,
    ordering,  // One of the monads by which MindSpore orders side effects.
  };

  Kind kind;
  TensorId tensor = kAbsent;
  const proto::Attribute* constant = nullptr;
  std::vector<Value> items;
};

using Values = std::vector<Value>;

// What the file declares of a call's results.
struct Results {
  std::vector<std::optional<TensorType>> types{std::nullopt};
  bool is_tuple = false;
};

class Draft {
 public:
  explicit Draft(Source& source) : source_(source) {}

  // A name that is taken gets a number.
  Value input(const std::string& name, TensorType type);
  Value stored(const std::string& name, const proto::Tensor& data, bool is_parameter);
  Value constant(const Attribute& value);

  Value call(const proto::Primitive& primitive, const Values& inputs, const Results& results, const std::string& scope);
  // Of an operator that the file does not call there.
  Value call(const std::string& op, const Values& inputs, const Results& results, const std::string& scope);

  // One of ONNX's operators on extents. Their rules can compute them, so planning leaves only the results.
  Value arithmetic(const std::string& op, const Values& inputs, Attributes attributes, const std::string& scope);

  void output(const std::string& name, const Value& value);

  const std::optional<TensorType>& type(const Value& value) const { return source_.graph.tensors[value.tensor].type; }

 private:
  std::string unique(const std::string& name);
  TensorId add_tensor(const std::string& name, Role role, std::optional<TensorType> type, SourceTensor origin = {});
  TensorId add_literal(Literal literal);
  void add_argument(const Value& value, const std::string& name, Node& node, SourceCall& origin);
  Value copy(TensorId tensor, const std::string& scope);
  void add_node(Node node, SourceCall origin);

  Source& source_;
  absl::flat_hash_map<std::string, int> names_;  // With how often each was asked for.
  absl::flat_hash_map<const proto::Attribute*, TensorId> literals_;
  std::set<TensorId> pinned_;  // By a strategy of the node that reads or makes them.
};

}  // namespace shardwright::mindir
