// A graph that a host describes piece by piece, as JSON. docs/c-api.md has the format.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "api/json/json.h"
#include "planner/graph/control.h"

namespace shardwright {

// Tensor names are unique, bodies included, and a node reads only tensors that were added before it. A piece that is
// refused leaves the graph as it was.
class GraphDraft {
 public:
  void add_tensor(const Json& entry);
  void add_node(const Json& entry);
  void add_output(const std::string& name);

  const Graph& graph() const { return top_.graph; }

 private:
  // The graph itself, or a body that is being read.
  struct Scope {
    Scope* outer = nullptr;
    Graph graph;
    std::map<std::string, TensorId> ids;
    std::vector<std::string> captured;  // What it reads from outside.
  };

  TensorId id_of(Scope& scope, const std::string& name);
  void require_new(const std::string& name) const;
  TensorId add(Scope& scope, Tensor tensor);
  std::shared_ptr<const Rule> rule_from(const Json& keys, const std::string& op);

  void add_node(Scope& scope, const Json& entry);
  void add_nodes(Scope& body, const Json& block);
  void add_call(Scope& scope, const Json& entry, Node& node);
  void add_loop(Scope& scope, const Json& loop, Node& node);
  void add_branch(Scope& scope, const Json& branch, Node& node);
  void attach(std::vector<Scope> bodies, Control control, Scope& scope, Node& node);

  Scope top_;
  std::map<std::string, std::size_t> names_;                  // Of all scopes, each with how many came before it.
  std::map<std::string, std::shared_ptr<const Rule>> rules_;  // By their text, so that equal calls are bound once.
};

}  // namespace shardwright
