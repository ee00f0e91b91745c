#include "planner/search/sketches.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "planner/search/constraints.h"
#include "planner/search/problem_builder.h"
#include "reshard/move_floor.h"

namespace shardwright {
namespace {

// Filling and solving tables of this many entries takes a few seconds.
constexpr std::size_t kMostExactPairs = 4'000'000;

// Holds one layout of each sketch, and gives floors for its bytes and moves.
class SketchTable : public LayoutTable {
 public:
  explicit SketchTable(const Machine& machine) : LayoutTable(machine), floor_(machine) {}

  ChoicesId add_sketches(const LayoutTable& exact, const LayoutChoices& choices) {
    const TensorType& whole = exact.type(choices.type);
    LayoutChoices own{(*this)[add(whole, {})].type};
    if (own.type == types_.size())
      types_.push_back({static_cast<double>(elements(whole.shape)) * bits_of(whole.dtype) / 8});
    Known& known = types_[own.type];
    for (const LayoutId id : choices.layouts) {
      own.layouts.push_back(memoised(known.of_exact, id, [&] {
        const Layout& layout = exact.layout(choices.type, id);
        MoveFloor::Sketches sketches = floor_.sketches_of(layout, whole.shape.size());
        const auto [entry, is_new] = known.ids.try_emplace(sketches[0]);
        if (!is_new) return entry->second;
        known.sketches.push_back(std::move(sketches));
        return entry->second = intern(own.type, layout);
      }));
    }
    return add(std::move(own));
  }

  std::int64_t bytes(std::int32_t type, LayoutId id) const override {
    return static_cast<std::int64_t>(std::max(types_[type].bytes, 0.0) * floor_.share(types_[type].sketches[id][0]));
  }

  double move_seconds(std::int32_t type, LayoutId from, LayoutId to) override {
    const Known& known = types_[type];
    return from == to ? 0 : floor_.seconds(known.bytes, known.sketches[from][0], known.sketches[to]);
  }

  void cost_ahead(std::span<const std::pair<ChoicesId, ChoicesId>> /*moves*/) override {}

 private:
  struct Known {
    double bytes;
    ById<LayoutId, MoveFloor::Sketches> sketches;
    absl::flat_hash_map<MoveFloor::Sketch, LayoutId> ids;
    absl::flat_hash_map<LayoutId, LayoutId> of_exact;
  };

  MoveFloor floor_;
  std::vector<Known> types_;
};

// Whether the axes, which are neighbours in the mesh, act as one: all idle, all pending, or on one digit after another.
bool act_as_one(const Strategy& strategy, std::span<const Axis> axes) {
  const auto is_among = [&](Axis part) { return std::ranges::count(axes, part.index, &Axis::index) > 0; };
  const auto count = std::ranges::count_if(strategy.splits, is_among, &Split::axis);
  if (std::ranges::any_of(strategy.passing, is_among))
    return count == 0 && std::ranges::count_if(strategy.passing, is_among) == std::ssize(axes);
  if (count == 0) return true;
  if (count != std::ssize(axes)) return false;
  const std::span run(std::ranges::find_if(strategy.splits, is_among, &Split::axis), axes.size());
  const auto has_gap = [](const Split& a, const Split& b) {
    return a.dim != b.dim || (a.end() != b.outer && !same_digit(a, b));
  };
  return std::ranges::equal(
             run, axes, {}, [](const Split& split) { return split.axis.index; }, &Axis::index) &&
         std::ranges::adjacent_find(run, has_gap) == run.end();
}

}  // namespace

bool is_wide(const Task& task, const Candidates& candidates) {
  return task.machine.mesh().axes().size() > 2 && move_pairs(task, candidates) > kMostExactPairs;
}

Shortlist::Shortlist(const Candidates& candidates) {
  for (const auto& own : candidates.classes) strategies.emplace_back(own->strategies.size())[0] = true;
}

void Shortlist::add_two_axis_strategies(const Candidates& candidates, const Mesh& mesh) {
  const Axes all = mesh.axes();
  const std::span axes(all.data(), all.size());
  for (std::size_t id = 0; id < strategies.size(); ++id) {
    for (std::size_t choice = 0; choice < strategies[id].size(); ++choice) {
      const Strategy& strategy = candidates.classes[id]->strategies[choice];
      for (std::size_t outer = 1; outer < axes.size(); ++outer) {
        if (act_as_one(strategy, axes.first(outer)) && act_as_one(strategy, axes.subspan(outer)))
          strategies[id][choice] = true;
      }
    }
  }
}

void Shortlist::add(const Candidates& candidates, const Assignment& assignment) {
  absl::flat_hash_set<std::pair<std::int32_t, Strategy>> nodes;
  for (std::int32_t node = 0; node < candidates.class_of.size(); ++node) {
    if (!nodes.emplace(candidates.class_of[node], assignment.strategies[node]).second) continue;
    const std::vector<Strategy>& all = candidates.of(node).strategies;
    const std::size_t choice = std::ranges::find(all, assignment.strategies[node]) - all.begin();
    if (choice < all.size()) strategies[candidates.class_of[node]][choice] = true;
  }
  absl::flat_hash_set<std::pair<ChoicesId, Layout>> tensors;
  for (TensorId tensor{}; tensor < candidates.held.size(); ++tensor) {
    for (const ChoicesId id : candidates.held[tensor]) {
      for (const Layout& layout : assignment.held[tensor]) {
        if (!tensors.emplace(id, layout).second) continue;
        for (std::int32_t choice = 0; choice < candidates.layouts()[id].layouts.size(); ++choice) {
          if (candidates.layouts().chosen(id, choice) == layout) held.emplace(id, choice);
        }
      }
    }
  }
}

Candidates Shortlist::select(const Task& task, Candidates candidates) const {
  LayoutTable& layouts = candidates.layouts();
  const auto those = [](std::size_t count, const auto& is_kept) {
    Choices kept;
    for (std::int32_t choice = 0; choice < count; ++choice) {
      if (is_kept(choice)) kept.push_back(choice);
    }
    return kept;
  };
  for (std::size_t id = 0; id < strategies.size(); ++id) {
    const Choices kept = those(strategies[id].size(), [&](std::int32_t choice) { return strategies[id][choice]; });
    candidates.classes[id] =
        std::make_shared<const NodeClass>(shardwright::select(*candidates.classes[id], kept, layouts));
  }
  absl::flat_hash_map<std::pair<ChoicesId, std::set<ChoicesId>>, ChoicesId> known;
  for (TensorId tensor{}; tensor < candidates.held.size(); ++tensor) {
    const Uses& uses = task.uses[tensor];
    // The two of a carried pair must keep the same choices.
    if (candidates.held[tensor].empty() || uses.carried_with != kAbsent) continue;
    std::set<ChoicesId> met;
    if (uses.producer.node != kAbsent) met.insert(candidates.produced(uses.producer));
    for (const Socket reader : uses.readers) met.insert(candidates.needed(reader));
    for (ChoicesId& id : candidates.held[tensor]) {
      id = memoised(known, {id, met}, [&] {
        // Splits alone are compared, since an output must settle what its producer leaves pending.
        absl::flat_hash_set<Splits> wanted;
        for (const ChoicesId each : met) {
          for (std::size_t i = 0; i < layouts[each].layouts.size(); ++i) wanted.insert(layouts.chosen(each, i).splits);
        }
        return layouts.select(id, those(layouts[id].layouts.size(), [&](std::int32_t choice) {
                                return choice == 0 || held.contains({id, choice}) ||
                                       wanted.contains(layouts.chosen(id, choice).splits);
                              }));
      });
    }
  }
  return candidates;
}

Sketched::Sketched(const Task& task, const Candidates& candidates)
    : whole_(candidates),
      sketches_{
          std::make_shared<SketchTable>(task.machine), {}, candidates.class_of, candidates.held, candidates.storable} {
  for (const auto& own : candidates.classes) add_class(task, *own);
  for (TensorId tensor{}; tensor < sketches_.held.size(); ++tensor) {
    for (ChoicesId& id : sketches_.held[tensor]) id = distinct(id);
    sketches_.storable[tensor] = distinct(sketches_.storable[tensor]);
  }
}

ChoicesId Sketched::sketched(ChoicesId id) {
  if (id == kAbsent) return kAbsent;
  return memoised(sketched_, id, [&] {
    return static_cast<SketchTable&>(sketches_.layouts()).add_sketches(whole_.layouts(), whole_.layouts()[id]);
  });
}

ChoicesId Sketched::distinct(ChoicesId id) {
  if (id == kAbsent) return kAbsent;
  return memoised(distinct_, id, [&] {
    const ChoicesId all = sketched(id);
    LayoutChoices choices = sketches_.layouts()[all];
    absl::flat_hash_set<LayoutId> seen;
    std::erase_if(choices.layouts, [&](LayoutId layout) { return !seen.insert(layout).second; });
    return sketches_.layouts().add(std::move(choices));
  });
}

void Sketched::add_class(const Task& task, const NodeClass& all) {
  NodeClass own{.inputs = all.inputs, .outputs = all.outputs};
  std::vector<ChoicesId*> sockets;
  for (std::vector<ChoicesId>* side : {&own.inputs, &own.outputs}) {
    for (ChoicesId& id : *side) {
      if (id != kAbsent) sockets.push_back(&(id = sketched(id)));
    }
  }
  LayoutTable& layouts = sketches_.layouts();
  absl::flat_hash_map<std::vector<LayoutId>, std::int32_t> merged;
  Choices firsts;
  std::vector<CallCost> costs;
  std::vector<std::int32_t>& merged_into = merged_into_.emplace_back();
  for (std::int32_t choice = 0; choice < all.strategies.size(); ++choice) {
    std::vector<LayoutId> key;
    key.reserve(sockets.size());
    for (const ChoicesId* id : sockets) key.push_back(layouts[*id].layouts[choice]);
    const CallCost cost{all.costs[choice]->total(task.machine).seconds, {}, all.costs[choice]->workspace_bytes};
    const auto [entry, is_new] = merged.try_emplace(std::move(key), firsts.size());
    if (is_new) {
      firsts.push_back(choice);
      costs.push_back(cost);
    }
    CallCost& least = costs[merged_into.emplace_back(entry->second)];
    least.compute_seconds = std::min(least.compute_seconds, cost.compute_seconds);
    least.workspace_bytes = std::min(least.workspace_bytes, cost.workspace_bytes);
  }
  for (CallCost& cost : costs) own.costs.push_back(std::make_shared<const CallCost>(std::move(cost)));
  for (ChoicesId* id : sockets) *id = layouts.select(*id, firsts);
  sketches_.classes.push_back(std::make_shared<const NodeClass>(std::move(own)));
}

void Sketched::add_to(Shortlist& list, const Formulation& formulation, const Choices& choices) const {
  std::set<std::pair<std::int32_t, std::int32_t>> nodes;
  for (std::int32_t node = 0; node < whole_.class_of.size(); ++node)
    nodes.emplace(whole_.class_of[node], choices[node]);
  for (const auto& [id, chosen] : nodes) {
    for (std::size_t choice = 0; choice < merged_into_[id].size(); ++choice) {
      if (merged_into_[id][choice] == chosen) list.strategies[id][choice] = true;
    }
  }
  const LayoutTable& layouts = sketches_.layouts();
  std::set<std::pair<ChoicesId, LayoutId>> tensors;
  for (TensorId tensor{}; tensor < whole_.held.size(); ++tensor) {
    for (std::size_t i = 0; i < formulation.held[tensor].size(); ++i) {
      const auto [variable, own] = formulation.held[tensor][i];
      tensors.emplace(whole_.held[tensor][i], layouts[own].layouts[choices[variable]]);
    }
  }
  for (const auto& [id, chosen] : tensors) {
    const std::vector<LayoutId>& all = layouts[sketched_.at(id)].layouts;
    for (std::int32_t choice = 0; choice < all.size(); ++choice) {
      if (all[choice] == chosen) list.held.emplace(id, choice);
    }
  }
}

}  // namespace shardwright
