#include "planner/bind/node_rules.h"

#include <fmt/format.h>

#include "core/support/text.h"

namespace shardwright {

const Rule* NodeRules::find(const Node& node) const {
  if (node.rule) return node.rule.get();
  const Registry::Entry* entry = registry_.find(node.op);
  return entry ? entry->rule.get() : nullptr;
}

void NodeRules::add_missing(const Control& control, std::set<std::string>& operators) const {
  for (const Graph& body : control.bodies) {
    for (const Node& node : body.nodes) {
      if (node.control) {
        add_missing(*node.control, operators);
      } else if (!find(node)) {
        operators.insert(node.op);
      }
    }
  }
}

std::string NodeRules::misspelling_hint(const std::string& op) {
  const auto [hint, is_new] = hints_.try_emplace(op);
  if (!is_new) return hint->second;
  for (const auto& [name, entry] : registry_.entries()) {
    if (!entry.built_in && nearest_name(op.substr(op.rfind('.') + 1), {{name.substr(name.rfind('.') + 1)}}))
      return hint->second = fmt::format(" (the one at {} is for {})", entry.place(), name);
  }
  return {};
}

}  // namespace shardwright
