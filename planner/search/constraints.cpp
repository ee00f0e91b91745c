#include "planner/search/constraints.h"

#include "planner/search/problem_builder.h"

namespace shardwright {
namespace {

// How many splits lie where they may not, and then how many ranks that should divide the work repeat it.
using Breach = std::pair<int, std::int64_t>;

// A paired axis counts where it splits the leader.
Breach breach_of(const Splits& splits, const Constraints& constraints, std::optional<FactorId> follower = {}) {
  Breach breach;
  for (const Constraint& constraint : constraints) {
    if (constraint.are_paired) {
      breach.first += (follower ? axes_of(on_dim(splits, *follower)) : Axes()) != constraint.axes;
      continue;
    }
    std::int64_t placed = 1;
    for (const Split& split : splits) {
      if (split.dim == follower || independent(split.axis, constraint.axes)) continue;
      const auto cuts = [&](const Split& digit) { return !separate(split, digit); };
      const bool may = constraint.need != Constraint::Need::none && std::ranges::none_of(constraint.off, cuts) &&
                       (constraint.on.empty() || std::ranges::any_of(constraint.on, cuts));
      if (may) placed *= split.axis.size;
      if (!may) ++breach.first;
    }
    if (constraint.need == Constraint::Need::all) breach.second += group_size(constraint.axes) / placed;
  }
  return breach;
}

template <typename BreachOf>
std::vector<std::int32_t> least_breaching(std::size_t count, const BreachOf& breach_at) {
  std::vector<std::int32_t> kept;
  Breach least;
  for (std::int32_t choice = 0; choice < count; ++choice) {
    const Breach breach = breach_at(choice);
    if (kept.empty() || breach < least) {
      kept.clear();
      least = breach;
    }
    if (breach == least) kept.push_back(choice);
  }
  return kept;
}

}  // namespace

Split whole_digit(std::int32_t dim, std::int64_t extent) {
  return {.dim = dim, .uneven = std::max<std::int64_t>(extent, 1)};
}

void Narrowing::node(std::int32_t node, const Constraints& constraints) {
  std::int32_t& id = candidates_.class_of[node];
  id = memoised(classes_, {id, constraints}, [&] {
    const NodeClass& all = candidates_.of(node);
    const std::vector<std::int32_t> kept = least_breaching(all.strategies.size(), [&](std::int32_t choice) {
      return breach_of(all.strategies[choice].splits, constraints, all.strategies[choice].paired);
    });
    if (kept.size() == all.strategies.size()) return id;
    candidates_.classes.push_back(std::make_shared<const NodeClass>(select(all, kept, candidates_.layouts())));
    return static_cast<std::int32_t>(candidates_.classes.size() - 1);
  });
}

void Narrowing::layouts(ChoicesId& choices, const Constraints& constraints) {
  LayoutTable& table = candidates_.layouts();
  choices = memoised(choices_, {choices, constraints}, [&] {
    const auto breach_at = [&](std::int32_t choice) {
      return breach_of(table.chosen(choices, choice).splits, constraints);
    };
    return table.select(choices, least_breaching(table[choices].layouts.size(), breach_at));
  });
}

NodeClass select(const NodeClass& all, std::span<const std::int32_t> choices, LayoutTable& layouts) {
  NodeClass some{.inputs = all.inputs, .outputs = all.outputs};
  for (const std::int32_t choice : choices) {
    some.strategies.push_back(all.strategies[choice]);
    some.costs.push_back(all.costs[choice]);
  }
  for (std::vector<ChoicesId>* sockets : {&some.inputs, &some.outputs}) {
    for (ChoicesId& id : *sockets) id = id == kAbsent ? id : layouts.select(id, choices);
  }
  return some;
}

}  // namespace shardwright
