// Finding tensors by what users call them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "planner/graph/graph.h"

namespace shardwright {

// The other names of weights, which exporters rename: the module path of a node that reads one, plus ".weight".
std::multimap<std::string, TensorId> weight_aliases(const Graph& graph);

class TensorNames {
 public:
  explicit TensorNames(const Graph& graph);

  // None unless it is a tensor's name, a weight's other name, or what their bodies call some tensors.
  std::vector<TensorId> named(const std::string& name) const;
  // Also takes a glob. Refuses a pattern that matches nothing, as written at `place`.
  std::vector<TensorId> matching(const std::string& pattern, std::string_view place) const;

 private:
  absl::flat_hash_map<std::string, absl::InlinedVector<TensorId, 1>> names_;
  absl::flat_hash_map<std::string, TensorId> links_;  // Plan files name them, and patterns do not.
};

}  // namespace shardwright
