#include "planner/control/inline_bodies.h"

#include <algorithm>
#include <ranges>

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include "planner/graph/order.h"

namespace shardwright {
namespace {

// For each tensor of one graph, its id in the flat one.
using FlatIds = ById<TensorId, TensorId>;

std::string op_of(Boundary::Kind kind) {
  switch (kind) {
    case Boundary::Kind::open: return "control.open";
    case Boundary::Kind::close: return "control.close";
    case Boundary::Kind::give_input:
    case Boundary::Kind::give_output: return "control.give";
    default: return "control.take";
  }
}

class Inliner {
 public:
  Inliner(const Graph& model, const Inlinings& inlinings) : model_(model), inlinings_(inlinings) {
    flat_.computes_extents = model.computes_extents;
  }

  Nesting run() && {
    nesting_.model = &model_;
    flat_.inputs = model_.inputs;
    flat_.outputs = model_.outputs;
    FlatIds ids;
    for (TensorId id{}; id < model_.tensors.size(); ++id) {
      ids.push_back(add_tensor(model_.tensors[id], {{&model_, id}, kTopLevel}));
      ++bearers_[model_.tensors[id].name];
    }
    survey(model_);
    add_nodes(model_, ids, kTopLevel);
    part_symbols();
    return std::move(nesting_);
  }

 private:
  // A branch or a loop, with its tensors in the flat graph's ids.
  struct Site {
    const Node& node;
    const Control& control;
    std::vector<TensorId> operands;
    Nesting::Origin<NodeId> origin;
    BodyId parent;
  };

  // Counts names over all bodies, inlined or not, so that a tensor's name does not depend on which are.
  void survey(const Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (!node.control) continue;
      const Control& control = *node.control;
      for (std::size_t i = 0; i < control.bodies.size(); ++i) {
        const Graph& body = control.bodies[i];
        const std::string kind = !control.is_branch ? "body" : i == Control::kThenBody ? "then" : "else";
        const int number = ++bodies_called_[kind];
        labels_[&body] = number == 1 ? kind : kind + std::to_string(number);
        for (const Tensor& tensor : body.tensors) ++bearers_[tensor.name];
        for (std::size_t feed = 0; feed < control.feeds.size(); ++feed)
          bearers_[body.tensors[body.inputs[feed]].name] -= is_passed_on(control.feeds[feed]);
        survey(body);
      }
    }
  }

  std::string unused_name(std::string name) {
    while (!bearers_.try_emplace(name, 1).second) name += '\'';
    return name;
  }

  TensorId add_tensor(Tensor tensor, Nesting::TensorPlace place) {
    nesting_.tensors.push_back(place);
    return flat_.tensors.add(std::move(tensor));
  }

  TensorId add_link(BodyId body) {
    return add_tensor({.name = unused_name(fmt::format("link#{}", links_++)), .is_link = true}, {{}, body});
  }

  // Adds those of the body's tensors that `ids` does not have yet, and those that it passes on.
  void add_tensors(const Site& site, const Graph& graph, BodyId body, FlatIds& ids) {
    for (std::size_t i = 0; i < site.control.feeds.size(); ++i) {
      if (is_passed_on(site.control.feeds[i])) ids[graph.inputs[i]] = site.operands[site.control.feeds[i].input];
    }
    for (TensorId id{}; id < graph.tensors.size(); ++id) {
      if (ids[id] != kAbsent) continue;
      Tensor tensor = graph.tensors[id];
      if (tensor.role == Role::input) tensor.role = Role::computed;
      if (bearers_[tensor.name] > 1) {
        tensor.local_name = tensor.name;
        tensor.name = unused_name(tensor.name + "@" + labels_[&graph]);
      }
      const BodyId home = tensor.is_stored() ? kTopLevel : body;
      ids[id] = add_tensor(std::move(tensor), {{&graph, id}, home});
    }
  }

  void add_nodes(const Graph& graph, const FlatIds& ids, BodyId body) {
    for (const NodeId id : execution_order(graph)) {
      Node node = graph.nodes[id];
      for (auto* tensors : {&node.inputs, &node.implicit_inputs, &node.outputs}) {
        for (TensorId& tensor : *tensors) {
          if (tensor != kAbsent) tensor = ids[tensor];
        }
      }
      const auto inlining = inlinings_.find(node.control.get());
      if (inlining == inlinings_.end()) {
        flat_.nodes.push_back(std::move(node));
        nesting_.nodes.push_back({{&graph, id}, body});
        continue;
      }
      const Site site{node, *node.control, all_inputs(node), {&graph, id}, body};
      const std::optional<std::size_t> taken = inlining->second.taken;
      taken ? add_taken(site, site.control.bodies[*taken]) : add_bounded(site);
    }
  }

  // Without an `output`, it makes a link.
  TensorId add_boundary(const Site& site, BodyId in, Boundary boundary, std::vector<TensorId> inputs,
                        TensorId output = kAbsent) {
    if (output == kAbsent) output = add_link(in);
    flat_.nodes.push_back(
        {.op = op_of(boundary.kind), .name = site.node.name, .inputs = std::move(inputs), .outputs = {output}});
    nesting_.nodes.push_back({site.origin, in, boundary});
    return output;
  }

  // The body's nodes compute the results themselves where they can, so that shapes fold through them.
  void add_taken(const Site& site, const Graph& graph) {
    const std::vector<TensorId>& results = site.node.outputs;
    const auto source_of = [&](std::size_t i) { return graph.outputs[site.control.yields[i].output]; };
    FlatIds ids(graph.tensors.size(), kAbsent);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Tensor& source = graph.tensors[source_of(i)];
      if (results[i] == kAbsent || source.role != Role::computed || ids[source_of(i)] != kAbsent) continue;
      ids[source_of(i)] = results[i];
      flat_.tensors[results[i]].local_name = source.name;
    }
    add_tensors(site, graph, site.parent, ids);
    add_nodes(graph, ids, site.parent);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i] != kAbsent && ids[source_of(i)] != results[i])
        add_boundary(site, site.parent, {Boundary::Kind::copy, site.parent}, {ids[source_of(i)]}, results[i]);
    }
  }

  void add_bounded(const Site& site) {
    using enum Boundary::Kind;
    const Control& control = site.control;
    const auto first = static_cast<BodyId>(nesting_.bodies.size());
    for (int i = 0; i < control.bodies.size(); ++i)
      nesting_.bodies.push_back({&control, site.origin.id, i, site.parent});

    std::vector<TensorId> fed(control.feeds.size(), kAbsent);
    std::vector<std::vector<TensorId>> yielded(control.yields.size());
    for (int i = 0; i < fed.size(); ++i) {
      const Control::Feed& feed = control.feeds[i];
      if (feed.input == kAbsent || is_passed_on(feed)) continue;
      fed[i] = add_boundary(site, site.parent, {give_input, first, i}, {site.operands[feed.input]});
      if (feed.state != kAbsent) yielded[feed.state].push_back(fed[i]);
    }
    const auto operand = [&](int input) { return input == kAbsent ? TensorId(kAbsent) : site.operands[input]; };
    const TensorId opened =
        add_boundary(site, site.parent, {open, first}, {operand(control.condition), operand(control.rounds)});

    for (BodyId body = first; body < first + std::ssize(control.bodies); ++body) {
      const Graph& graph = control.bodies[body - first];
      FlatIds ids(graph.tensors.size(), kAbsent);
      add_tensors(site, graph, body, ids);
      for (int i = 0; i < fed.size(); ++i) {
        const TensorId input = ids[graph.inputs[i]];
        if (is_passed_on(control.feeds[i]) || flat_.tensors[input].is_stored()) continue;
        if (fed[i] != kAbsent) flat_.tensors[input].type.reset();  // What is fed decides it.
        add_boundary(site, body, {take_input, body, i}, {fed[i] == kAbsent ? opened : fed[i]}, input);
      }
      add_nodes(graph, ids, body);
      for (int i = 0; i < yielded.size(); ++i) {
        const TensorId output = ids[graph.outputs[control.yields[i].output]];
        yielded[i].push_back(add_boundary(site, body, {give_output, body, i}, {output}));
      }
      const TensorId goes_on = control.goes_on == kAbsent ? TensorId(kAbsent) : ids[graph.outputs[control.goes_on]];
      add_boundary(site, body, {close, body}, {opened, goes_on});
    }
    for (int i = 0; i < yielded.size(); ++i) {
      const TensorId result = i < site.node.outputs.size() ? site.node.outputs[i] : TensorId(kAbsent);
      add_boundary(site, site.parent, {take_result, first, i}, yielded[i], result);
    }
  }

  // For each tensor, the top-level branch's body in which all of its readers are, or else the top level.
  ById<TensorId, BodyId> sole_branches() const {
    ById<TensorId, BodyId> sole(flat_.tensors.size(), kAbsent);
    for (NodeId id{}; id < flat_.nodes.size(); ++id) {
      BodyId body = nesting_.nodes[id].body;
      while (body != kTopLevel && nesting_.bodies[body].parent != kTopLevel) body = nesting_.bodies[body].parent;
      if (body != kTopLevel && !nesting_.bodies[body].control->is_branch) body = kTopLevel;
      for (const TensorId input : all_inputs(flat_.nodes[id])) {
        if (input != kAbsent) sole[input] = sole[input] == kAbsent || sole[input] == body ? body : kTopLevel;
      }
    }
    std::ranges::replace(sole, BodyId{kAbsent}, kTopLevel);
    return sole;
  }

  // An input that only one branch reads may be a dummy when another is taken, as a merged decoder's caches are. So but
  // for the batch, it shares no symbol with other inputs; that branch checks whatever it needs to be equal.
  void part_symbols() {
    const ById<TensorId, BodyId> sole = sole_branches();
    std::map<std::string, BodyId> keepers;
    for (const TensorId input : flat_.inputs) {
      for (const std::string& symbol : flat_.tensors[input].symbols) {
        BodyId& keeper = keepers.try_emplace(symbol, sole[input]).first->second;
        if (sole[input] == kTopLevel) keeper = kTopLevel;
      }
    }
    for (const TensorId input : flat_.inputs) {
      const Nesting::Body& body = nesting_.bodies[sole[input]];
      for (std::string& symbol : flat_.tensors[input].symbols | std::views::drop(1)) {
        if (!symbol.empty() && symbol != "?" && keepers.at(symbol) != sole[input])
          symbol += "@" + labels_[&body.control->bodies[body.index]];
      }
    }
  }

  const Graph& model_;
  const Inlinings& inlinings_;
  Nesting nesting_;
  Graph& flat_ = nesting_.graph;
  absl::flat_hash_map<std::string, int> bearers_;  // How many tensors have each name.
  std::map<std::string, int> bodies_called_;
  std::map<const Graph*, std::string> labels_;
  int links_ = 0;
};

}  // namespace

Nesting inline_bodies(const Graph& model, const Inlinings& inlinings) { return Inliner(model, inlinings).run(); }

}  // namespace shardwright
