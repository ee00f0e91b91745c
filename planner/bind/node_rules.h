// From a node to its rule, and what to tell the user where there is none.
#pragma once

#include <map>
#include <set>
#include <string>

#include "planner/graph/control.h"
#include "planner/graph/graph.h"
#include "registry/registry.h"

namespace shardwright {

class NodeRules {
 public:
  explicit NodeRules(const Registry& registry) : registry_(registry) {}

  // The rule that the host gave the node, else the registry's, else null.
  const Rule* find(const Node& node) const;

  // Adds the operators in the bodies, at any depth, that have no rule.
  void add_missing(const Control& control, std::set<std::string>& operators) const;

  // For an operator that has no rule: names a rule of the user's that may be meant for it but misspelt. Else empty.
  std::string misspelling_hint(const std::string& op);

 private:
  const Registry& registry_;
  std::map<std::string, std::string> hints_;
};

}  // namespace shardwright
