#include "planner/search/candidates.h"

#include <utility>

#include <absl/container/flat_hash_set.h>

#include "core/layout/layout_text.h"
#include "core/layout/varying.h"
#include "core/support/refusal.h"
#include "planner/control/nesting.h"
#include "planner/graph/order.h"
#include "planner/search/spread_cuts.h"

namespace shardwright {
namespace {

// A constant this small stays whole. Exporters share such constants among all layers, and a choice for one would tie
// the layers together for nothing.
constexpr std::int64_t kLeastSplitElements = 64;

// The thorough search of a problem within these limits takes at most a few seconds.
constexpr std::size_t kMostThoroughNodes = 32, kMostThoroughAxes = 3, kMostThoroughPairs = 500'000;
constexpr std::int32_t kMostThoroughDevices = 64;

class Finder {
 public:
  Finder(const Task& task, const SearchSpace& space, Pinning pinning, bool is_thorough = false)
      : task_(task),
        bound_(task.graph),
        uses_(task.uses),
        pins_(task.pins),
        machine_(task.machine),
        space_(space),
        pinning_(pinning),
        is_thorough_(is_thorough),
        load_(task.load),
        found_{std::make_shared<LayoutTable>(machine_)},
        cuts_(spread_cuts(bound_, uses_, pins_, space.stripes)),
        may_pend_(uses_.size()) {}

  Candidates find() && {
    for (const auto& [tensor, layout] : pins_) may_pend_[tensor] = has_pending_sum(layout);
    for (std::int32_t node = 0; node < bound_.nodes.size(); ++node) {
      at_place([&] { return describe(*bound_.graph, bound_.nodes[node].node); }, [&] { classify(node); });
    }
    found_.held.resize(bound_.types.size());
    found_.storable.resize(bound_.types.size(), kAbsent);
    for (TensorId tensor{}; tensor < bound_.types.size(); ++tensor) hold(tensor);
    for (const Carried& pair : bound_.carried) align(found_.held[pair.input][0], found_.held[pair.output][0]);
    if (load_) list_weight_layouts();
    return std::move(found_);
  }

 private:
  static bool has_pending_sum(const Layout& layout) {
    return !layout.pending.empty() && layout.reduction == Reduction::sum;
  }

  void classify(std::int32_t index) {
    const BoundNode& node = bound_.nodes[index];
    const Binding& binding = bound_.binding_of(node);
    std::uint64_t may_pend = 0;
    for (const auto& set : binding.map.linear) {
      for (const int input : set)
        may_pend |= input < 64 && may_pend_[node.inputs[input]] ? std::uint64_t{1} << input : 0;
    }
    const auto [entry, is_new] =
        class_ids_.try_emplace({node.binding, may_pend, cuts_.nodes[index]}, found_.classes.size());
    if (is_new) add_class(binding, cuts_.nodes[index], may_pend);
    found_.class_of.push_back(entry->second);
    for (const TensorId output : node.outputs) {
      if (output != kAbsent && !pins_.contains(output)) may_pend_[output] = gives_pending_[entry->second];
    }
  }

  // Of one call's own kernel, by its arithmetic and its operands' and results' bytes.
  using PlainCosts = absl::flat_hash_map<std::tuple<double, Shape, Shape>, std::shared_ptr<const CallCost>>;

  // On a wide mesh a call has thousands of strategies, and few sizes of shard.
  static std::shared_ptr<const CallCost> shared(CallCost cost, PlainCosts& known) {
    if (cost.decomposed_into > 0 || !cost.collectives.empty()) return std::make_shared<const CallCost>(std::move(cost));
    std::shared_ptr<const CallCost>& entry = known[{cost.flops, cost.input_bytes, cost.output_bytes}];
    if (!entry || entry->compute_seconds != cost.compute_seconds || entry->workspace_bytes != cost.workspace_bytes)
      entry = std::make_shared<const CallCost>(std::move(cost));
    return entry;
  }

  void add_class(const Binding& binding, const std::vector<Cuts>& cuts, std::uint64_t may_pend) {
    const auto& [call, map] = binding;
    NodeClass own;
    PlainCosts plain_costs;
    for (Strategy& strategy : enumerate_strategies(map, cuts, may_pend, space_)) {
      if (!task_.expressible.inside.allow(call, map, strategy, machine_.mesh())) continue;
      try {
        own.costs.push_back(shared(call_cost(call, map, strategy, machine_.device()), plain_costs));
        own.strategies.push_back(std::move(strategy));
      } catch (const Refusal& refusal) {
        if (!is_unsupported(refusal)) throw;
      }
    }
    own.strategies.shrink_to_fit();
    std::vector<Layout> layouts(own.strategies.size());
    const auto choices_of = [&](const TensorMap& tensor, const auto& layout_under) -> ChoicesId {
      if (tensor.use != Use::tensor) return kAbsent;
      std::ranges::transform(own.strategies, layouts.begin(), layout_under);
      return found_.layouts().add(tensor.type, layouts);
    };
    for (int i = 0; i < map.inputs.size(); ++i) {
      own.inputs.push_back(
          choices_of(map.inputs[i], [&](const Strategy& s) { return input_layout(binding.call, binding.map, s, i); }));
    }
    bool pending = false;
    for (int i = 0; i < map.outputs.size(); ++i) {
      own.outputs.push_back(
          choices_of(map.outputs[i], [&](const Strategy& s) { return output_layout(binding.map, s, i); }));
      pending = pending || std::ranges::any_of(layouts, has_pending_sum);
    }
    gives_pending_.push_back(pending);
    found_.classes.push_back(std::make_shared<const NodeClass>(std::move(own)));
  }

  ChoicesId every_layout(TensorId tensor) {
    const TensorType& type = bound_.types[tensor];
    const auto [entry, is_new] = every_layout_.try_emplace({type, cuts_.tensors[tensor]});
    if (!is_new) return entry->second;
    std::vector<Layout> layouts = enumerate_layouts(type.shape, cuts_.tensors[tensor], space_);
    if (is_thorough_) std::ranges::move(whole_axis_layouts(type.shape, machine_.mesh()), std::back_inserter(layouts));
    std::erase_if(layouts, [&](const Layout& layout) { return !admits(type, layout.splits); });
    return entry->second = found_.layouts().add(type, layouts);
  }

  // Leaves the two the layouts that both have, in one order, so that one variable can choose for both.
  void align(ChoicesId& first, ChoicesId& second) {
    LayoutTable& layouts = found_.layouts();
    LayoutChoices own{layouts[first].type}, other{layouts[second].type};
    for (const LayoutId a : layouts[first].layouts) {
      for (const LayoutId b : layouts[second].layouts) {
        if (layouts.layout(own.type, a) != layouts.layout(other.type, b)) continue;
        own.layouts.push_back(a);
        other.layouts.push_back(b);
      }
    }
    first = layouts.add(std::move(own));
    second = layouts.add(std::move(other));
  }

  // What a held layout may be.
  enum class Kind : std::uint8_t { any, settled, plain };

  // The layouts of `sources` that are of that kind and that the host can express, each once, and the replicated one
  // first.
  ChoicesId merged(TensorId tensor, std::vector<ChoicesId> sources, Kind kind) {
    std::ranges::sort(sources);
    sources.erase(std::ranges::unique(sources).begin(), sources.end());
    const Abilities& abilities = task_.abilities_for(tensor);
    const auto [entry, is_new] = merged_.try_emplace({sources, kind, &abilities});
    if (!is_new) return entry->second;
    LayoutChoices choices = found_.layouts()[whole(tensor)];
    absl::flat_hash_set<LayoutId> seen{choices.layouts[0]};
    for (const ChoicesId source : sources) {
      for (const LayoutId id : found_.layouts()[source].layouts) {
        if (!seen.insert(id).second) continue;
        const Layout& layout = found_.layouts().layout(choices.type, id);
        const bool suits =
            kind == Kind::any ||
            (layout.pending.empty() && (kind == Kind::settled || is_plain(layout, bound_.types[tensor].shape)));
        if (suits && layout.windows.empty() && !abilities.missing_for(layout, machine_.mesh()))
          choices.layouts.push_back(id);
      }
    }
    return entry->second = found_.layouts().add(std::move(choices));
  }

  ChoicesId only(TensorId tensor, const Layout& layout) {
    return found_.layouts().add(bound_.types[tensor], {&layout, 1});
  }
  ChoicesId whole(TensorId tensor) { return only(tensor, {}); }

  bool is_boundary(TensorId tensor) const {
    return bound_.graph->tensors[tensor].role == Role::input || uses_[tensor].is_output;
  }

  bool stays_whole(TensorId tensor) const {
    const Shape& shape = bound_.types[tensor].shape;
    if (is_thorough_ || !is_known(shape)) return !is_known(shape);
    return bound_.folded[tensor] ||
           (bound_.is_constant(tensor) && uses_[tensor].readers.size() > 1 && elements(shape) < kLeastSplitElements);
  }

  // The layouts in which a tensor without a pin may be held. `met` has those that its readers may need.
  ChoicesId unpinned(TensorId tensor, std::vector<ChoicesId> met) {
    if (stays_whole(tensor)) return whole(tensor);
    if (const Socket producer = uses_[tensor].producer; producer.node != kAbsent)
      met.push_back(found_.produced(producer));
    const auto has_windows = [&](ChoicesId id) {
      const LayoutChoices& choices = found_.layouts()[id];
      return std::ranges::any_of(
          choices.layouts, [&](LayoutId each) { return !found_.layouts().layout(choices.type, each).windows.empty(); });
    };
    const bool is_constant = bound_.is_constant(tensor);
    if (is_thorough_ || is_boundary(tensor) || (is_constant && std::ranges::any_of(met, has_windows)))
      met.push_back(every_layout(tensor));
    return merged(tensor, met, is_boundary(tensor) ? Kind::plain : is_constant ? Kind::settled : Kind::any);
  }

  // Whether the backward pass reads it, and it may be worth keeping in a layout of its own until then.
  bool is_kept_apart(TensorId tensor) const {
    if (!load_ || uses_[tensor].producer.node == kAbsent) return false;
    const bool is_weight = load_->tensors[tensor].is_weight;
    return std::ranges::any_of(uses_[tensor].readers, [&](Socket reader) {
      const NodeTraining& node = load_->nodes[reader.node];
      return node.saves(reader.index) &&
             (is_weight || (node.kernel == Kernel::product && load_->has_gradient(tensor) && !load_->is_mirrored()));
    });
  }

  void list_weight_layouts() {
    found_.states.resize(bound_.types.size(), kAbsent);
    for (TensorId tensor{}; tensor < bound_.types.size(); ++tensor) {
      const ChoicesId storable = found_.storable[tensor];
      if (storable != kAbsent && !pins_.contains(tensor)) found_.held[tensor][0] = storable;
      if (load_->tensors[tensor].trained)
        found_.states[tensor] = storable != kAbsent ? storable : found_.held[tensor][0];
    }
    found_.summable = found_.states;
  }

  // Whether a loop reads it from outside, so that one move before the loop can serve all rounds.
  bool is_reread(TensorId tensor) const {
    return bound_.nesting && std::ranges::any_of(uses_[tensor].readers, [&](Socket reader) {
             return bound_.nesting->loop_between(bound_.nesting->tensors[tensor].body, body_at(bound_, reader.node)) !=
                    kAbsent;
           });
  }

  void hold(TensorId tensor) {
    if (bound_.graph->tensors[tensor].is_link) return;
    const Uses& uses = uses_[tensor];
    const auto pin = pins_.find(tensor);
    const bool is_constant = bound_.is_constant(tensor), is_shared = uses.readers.size() > 1 || is_reread(tensor);
    const bool is_kept = is_kept_apart(tensor);
    const bool is_computed = uses.producer.node != kAbsent;
    const bool is_worth_holding = is_constant ? !uses.readers.empty() : is_shared || (is_thorough_ && is_computed);
    if (pin == pins_.end() && !is_boundary(tensor) && !is_kept && !is_worth_holding) return;
    // A pin does not say in which layout an activation waits for the backward pass.
    const bool waits = is_kept && !load_->is_mirrored() && !load_->tensors[tensor].is_weight;
    const bool moves_on = (is_shared && !is_constant) || waits;

    std::vector<ChoicesId> met;
    for (const Socket reader : uses.readers) met.push_back(found_.needed(reader));
    auto& held = found_.held[tensor];
    ChoicesId& storable = found_.storable[tensor];
    if (pin == pins_.end()) {
      held.push_back(unpinned(tensor, met));
      if (is_kept && is_shared && !load_->is_mirrored() && !is_boundary(tensor)) held.push_back(held[0]);
      met.push_back(held[0]);
      if (is_thorough_ && moves_on && held.size() == 1) held.push_back(merged(tensor, met, Kind::any));
      if (is_constant && !is_boundary(tensor) && !stays_whole(tensor))
        storable = merged(tensor, {held[0], every_layout(tensor)}, Kind::settled);
      return;
    }
    const ChoicesId pinned = only(tensor, pin->second);
    if (is_constant) storable = merged(tensor, {pinned, every_layout(tensor)}, Kind::settled);
    held.push_back(pinning_ == Pinning::strict
                       ? pinned
                       : merged(tensor, {pinned, is_constant ? storable : unpinned(tensor, met)}, Kind::any));
    met.push_back(held[0]);
    if (moves_on) held.push_back(merged(tensor, met, Kind::any));
  }

  const Task& task_;
  const BoundGraph& bound_;
  const ById<TensorId, Uses>& uses_;
  const PinnedLayouts& pins_;
  const Machine& machine_;
  const SearchSpace& space_;
  Pinning pinning_;
  bool is_thorough_;
  const std::optional<Workload>& load_;
  Candidates found_;
  GraphCuts cuts_;
  std::vector<bool> may_pend_;       // By tensor: whether it can be a pending sum.
  std::vector<bool> gives_pending_;  // By class.
  absl::flat_hash_map<std::tuple<std::int32_t, std::uint64_t, std::vector<Cuts>>, std::int32_t> class_ids_;
  absl::flat_hash_map<std::pair<TensorType, std::vector<Cuts>>, ChoicesId> every_layout_;
  absl::flat_hash_map<std::tuple<std::vector<ChoicesId>, Kind, const Abilities*>, ChoicesId> merged_;
};

}  // namespace

Candidates find_candidates(const Task& task, const SearchSpace& space, Pinning pinning) {
  return Finder(task, space, pinning).find();
}

std::optional<Candidates> thorough_candidates(const Task& task, SearchSpace space, Pinning pinning) {
  const Mesh& mesh = task.machine.mesh();
  if (task.graph.nodes.size() > kMostThoroughNodes || mesh.axes().empty() || mesh.axes().size() > kMostThoroughAxes ||
      mesh.devices() > kMostThoroughDevices)
    return std::nullopt;
  if (space.unevenness != Unevenness::none) space.unevenness = Unevenness::any;
  Candidates candidates = Finder(task, space, pinning, true).find();
  return move_pairs(task, candidates) <= kMostThoroughPairs ? std::optional(std::move(candidates)) : std::nullopt;
}

std::size_t move_pairs(const Task& task, const Candidates& candidates) {
  absl::flat_hash_set<std::pair<ChoicesId, ChoicesId>> tables;
  std::size_t pairs = 0;
  const auto add = [&](ChoicesId from, ChoicesId to) {
    if (from != kAbsent && tables.emplace(from, to).second)
      pairs += candidates.layouts()[from].layouts.size() * candidates.layouts()[to].layouts.size();
  };
  for (TensorId tensor{}; tensor < task.uses.size(); ++tensor) {
    const Uses& uses = task.uses[tensor];
    ChoicesId last = uses.producer.node == kAbsent ? kAbsent : candidates.produced(uses.producer);
    for (const ChoicesId held : candidates.held[tensor]) add(std::exchange(last, held), held);
    for (const Socket reader : uses.readers) add(last, candidates.needed(reader));
  }
  return pairs;
}

}  // namespace shardwright
