#include "planner/bind/bodies.h"

#include <algorithm>

#include <fnmatch.h>

#include "core/support/refusal.h"
#include "planner/control/boundary_binder.h"
#include "planner/graph/order.h"

namespace shardwright {
namespace {

// Below this many elements there is nothing to gain, and the programs are simpler with a body as it was written.
constexpr std::int64_t kLeastInlinedElements = 4096;

std::int64_t stored_elements(const Tensor& tensor) { return tensor.is_stored() ? elements(tensor.type->shape) : 0; }

// Binding may show that a condition is known, that a loop changes a shape, that an operand is large, or that a body
// cannot be inlined. Each such finding takes another pass.
class BodyBinder {
 public:
  BodyBinder(const Graph& model, const std::vector<Pin>& pins, BindGraph bind)
      : model_(model), pins_(pins), bind_(bind) {
    choose(model, {});
  }

  BoundGraph run(const std::string& why_not) && {
    if (!why_not.empty()) give_up_all(why_not);
    std::optional<BoundGraph> bound;
    while (!bound || (why_not.empty() && choose_large(*bound))) bound = attempt();
    bound->warnings.insert(bound->warnings.end(), warnings_.begin(), warnings_.end());
    return std::move(*bound);
  }

 private:
  bool is_pinned(const Tensor& tensor) const {
    return std::ranges::any_of(pins_, [&](const Pin& pin) {
      return pin.pattern == tensor.name || pin.pattern.starts_with(tensor.name + "@") ||
             fnmatch(pin.pattern.c_str(), tensor.name.c_str(), 0) == 0;
    });
  }

  // By what is known before binding. `passed` has the elements of the weights that the graph reads from outside.
  // Returns whether any of its nodes is chosen.
  bool choose(const Graph& graph, const std::map<TensorId, std::int64_t>& passed) {
    bool any = false;
    for (NodeId id{}; id < graph.nodes.size(); ++id) {
      const Control* control = graph.nodes[id].control.get();
      if (!control) continue;
      all_.push_back(control);
      places_[control] = {&graph, id};
      const std::vector<TensorId> operands = all_inputs(graph.nodes[id]);
      bool matters = control->is_always_inlined;
      for (const Graph& body : control->bodies) {
        std::map<TensorId, std::int64_t> read;
        std::int64_t weights = 0;
        for (std::size_t i = 0; i < control->feeds.size(); ++i) {
          if (control->feeds[i].input == kAbsent) continue;
          const TensorId operand = operands[control->feeds[i].input];
          const std::int64_t own =
              passed.contains(operand) ? passed.at(operand) : stored_elements(graph.tensors[operand]);
          if (is_passed_on(control->feeds[i])) read[body.inputs[i]] = own;
          weights += std::min(own, kLeastInlinedElements);
        }
        for (TensorId tensor{}; tensor < body.tensors.size(); ++tensor) {
          weights += std::min(stored_elements(body.tensors[tensor]), kLeastInlinedElements);
          matters = matters || (!read.contains(tensor) && is_pinned(body.tensors[tensor]));
        }
        matters = choose(body, read) || matters || weights >= kLeastInlinedElements;
      }
      if (matters) inlinings_.try_emplace(control);
      any = any || matters;
    }
    return any;
  }

  // By the operands' types. A branch whose condition is known, and that has no weights, is left to its rule.
  bool choose_large(const BoundGraph& bound) {
    bool any = false;
    for (const BoundNode& node : bound.nodes) {
      const Control* control = bound.graph->nodes[node.node].control.get();
      if (!control || given_up_.contains(control)) continue;
      const std::vector<TensorMap>& operands = bound.binding_of(node).map.inputs;
      const auto is_large = [](const TensorMap& operand) {
        return elements(operand.type.shape) >= kLeastInlinedElements;
      };
      if (std::ranges::count(operands, Use::argument, &TensorMap::use) == 0 && std::ranges::any_of(operands, is_large))
        any = inlinings_.try_emplace(control).second || any;
    }
    return any;
  }

  void give_up(const Control* control, const std::string& why) {
    inlinings_.erase(control);
    given_up_.insert(control);
    warnings_.push_back(fmt::format("the bodies of {} run as they are written, with their weights whole: {}",
                                    describe(*places_.at(control).graph, places_.at(control).id), why));
  }

  void give_up_all(const std::string& why) {
    for (const Node& node : model_.nodes) {
      if (inlinings_.contains(node.control.get())) give_up(node.control.get(), why);
    }
  }

  // A model file's programs have collectives only in branches and in plain loops.
  void give_up_scans() {
    for (const Control* control : all_) {
      const bool slices =
          std::ranges::any_of(control->feeds, [](const Control::Feed& feed) { return feed.sliced.has_value(); });
      if (slices && !control->is_always_inlined && inlinings_.contains(control))
        give_up(control, "a scan cannot hold a collective");
    }
  }

  bool inlines_any() const {
    return std::ranges::any_of(model_.nodes, [&](const Node& node) { return inlinings_.contains(node.control.get()); });
  }

  // Returns whether there were any.
  bool adopt(const Inlinings& findings) {
    const bool shapes_change = std::ranges::any_of(findings, [](const auto& each) { return !each.second.taken; });
    for (const auto& [control, found] : findings) {
      inlinings_[control].taken = found.taken;
      inlinings_[control].changing.insert(found.changing.begin(), found.changing.end());
    }
    // A condition may have seemed known only because a shape seemed fixed.
    for (auto& [control, inlining] : inlinings_) {
      if (shapes_change) inlining.taken.reset();
    }
    return !findings.empty();
  }

  // The branch or loop that the node bounds or lies in, or null.
  static const Control* blamed(const Nesting& nesting, NodeId node) {
    if (node == kAbsent) return nullptr;
    const Nesting::NodePlace& place = nesting.nodes[node];
    return nesting.bodies[place.boundary ? place.boundary->body : place.body].control;
  }

  // None if it found something out.
  std::optional<BoundGraph> attempt() {
    give_up_scans();
    if (!inlines_any()) return bind_(model_, nullptr);
    const auto nesting = std::make_shared<Nesting>();
    BoundaryBinder boundaries(*nesting, inlinings_);
    try {
      *nesting = inline_bodies(model_, inlinings_);
      BoundGraph bound = bind_(nesting->graph, &boundaries);
      bound.nesting = nesting;
      return adopt(boundaries.findings()) ? std::nullopt : std::optional(std::move(bound));
    } catch (const Refusal& refusal) {
      if (adopt(boundaries.findings())) return std::nullopt;
      // A model's body that is invalid at these shapes may never run. A host that builds one means it to be planned.
      if (std::ranges::any_of(inlinings_, [](const auto& each) { return each.first->is_always_inlined; })) throw;
      const Control* control = blamed(*nesting, boundaries.latest());
      control ? give_up(control, refusal.what()) : give_up_all(refusal.what());
      return std::nullopt;
    }
  }

  const Graph& model_;
  const std::vector<Pin>& pins_;
  BindGraph bind_;
  Inlinings inlinings_;
  std::vector<const Control*> all_;  // In the model's order.
  std::set<const Control*> given_up_;
  std::map<const Control*, Nesting::Origin<NodeId>> places_;
  std::vector<std::string> warnings_;
};

}  // namespace

BoundGraph bind_with_bodies(const Graph& model, const std::vector<Pin>& pins, const std::string& why_not,
                            BindGraph bind) {
  return BodyBinder(model, pins, bind).run(why_not);
}

}  // namespace shardwright
