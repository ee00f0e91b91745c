#include "planner/graph/names.h"

#include <fnmatch.h>

#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {

std::multimap<std::string, TensorId> weight_aliases(const Graph& graph) {
  // A module's weight is its parameter of the most dimensions; the others are biases.
  std::map<std::string_view, std::vector<TensorId>> weights;
  const auto rank_of = [&](TensorId id) { return graph.tensors[id].type->shape.size(); };
  for (const Node& node : graph.nodes) {
    for (const TensorId input : node.inputs) {
      if (input == kAbsent || node.module.empty()) continue;
      if (graph.tensors[input].role != Role::parameter || graph.tensors[input].name.ends_with(".bias")) continue;
      std::vector<TensorId>& own = weights[node.module];
      if (!own.empty() && rank_of(own[0]) < rank_of(input)) own.clear();
      if (own.empty() || (rank_of(own[0]) == rank_of(input) && std::ranges::count(own, input) == 0))
        own.push_back(input);
    }
  }
  std::multimap<std::string, TensorId> aliases;
  for (const auto& [module, tensors] : weights) {
    for (const TensorId tensor : tensors) aliases.emplace(fmt::format("{}.weight", module), tensor);
  }
  return aliases;
}

TensorNames::TensorNames(const Graph& graph) {
  names_.reserve(graph.tensors.size() + graph.tensors.size() / 4);
  for (const auto& [alias, tensor] : weight_aliases(graph)) names_[alias].push_back(tensor);
  for (TensorId id{}; id < graph.tensors.size(); ++id) {
    if (!graph.tensors[id].local_name.empty()) names_[graph.tensors[id].local_name].push_back(id);
  }
  for (TensorId id{}; id < graph.tensors.size(); ++id) {
    if (graph.tensors[id].is_link) {
      links_[graph.tensors[id].name] = id;
    } else {
      names_[graph.tensors[id].name] = {id};  // Its own name wins.
    }
  }
}

std::vector<TensorId> TensorNames::named(const std::string& name) const {
  if (const auto link = links_.find(name); link != links_.end()) return {link->second};
  const auto found = names_.find(name);
  return found == names_.end() ? std::vector<TensorId>() : std::vector(found->second.begin(), found->second.end());
}

std::vector<TensorId> TensorNames::matching(const std::string& pattern, std::string_view place) const {
  if (names_.contains(pattern)) return named(pattern);
  std::vector<TensorId> found;
  for (const auto& [name, tensors] : names_) {
    if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) found.insert(found.end(), tensors.begin(), tensors.end());
  }
  if (!found.empty()) return found;
  std::vector<std::string> known;
  known.reserve(names_.size());
  for (const auto& entry : names_) known.push_back(entry.first);
  std::ranges::sort(known);
  const std::string hint = suggestion(pattern, known);
  refuse("{}: {} matches no tensor{}", place, in_quotes(pattern),
         hint.empty() ? "; `shardwright tensors` lists them" : hint);
}

}  // namespace shardwright
