#include "planner/search/layout_table.h"

#include <future>

#include "core/layout/varying.h"
#include "reshard/move.h"

namespace shardwright {
namespace {

constexpr std::size_t kLeastMovesForAThread = 10'000;

double& entry(std::vector<std::vector<double>>& table, LayoutId from, LayoutId to, std::size_t layouts) {
  if (from >= table.size()) table.resize(layouts);
  if (to >= table[from].size()) table[from].resize(layouts, -1);
  return table[from][to];
}

}  // namespace

ChoicesId LayoutTable::add(const TensorType& type, std::span<const Layout> layouts) {
  LayoutChoices choices{type_ids_.try_emplace(type, types_.size()).first->second};
  if (choices.type == types_.size()) types_.push_back({type});
  choices.layouts.reserve(layouts.size());
  for (const Layout& layout : layouts) choices.layouts.push_back(intern(choices.type, layout));
  return add(std::move(choices));
}

LayoutId LayoutTable::intern(std::int32_t type, const Layout& layout) {
  Type& own = types_[type];
  auto& ids = own.ids[absl::HashOf(layout)];
  for (const LayoutId id : ids) {
    if (own.layouts[id] == layout) return id;
  }
  ids.push_back(static_cast<LayoutId>(own.layouts.size()));
  own.layouts.push_back(layout);
  return ids.back();
}

ChoicesId LayoutTable::add(LayoutChoices choices) {
  const ChoicesId id = choices_ids_.try_emplace(choices, choices_.size()).first->second;
  if (id == choices_.size()) choices_.push_back(std::move(choices));
  return id;
}

ChoicesId LayoutTable::select(ChoicesId id, std::span<const std::int32_t> choices) {
  LayoutChoices some{choices_[id].type};
  some.layouts.reserve(choices.size());
  for (const std::int32_t choice : choices) some.layouts.push_back(choices_[id].layouts[choice]);
  return add(std::move(some));
}

std::int64_t LayoutTable::bytes(std::int32_t type, LayoutId id) const {
  const TensorType& whole = types_[type].type;
  return bytes_of({whole.dtype, longest_shard(whole, layout(type, id))});
}

double LayoutTable::with_tie_break(const Cost& cost) const {
  double fastest = 0;
  for (int axis = 0; axis < machine_->mesh().named().size(); ++axis) {
    fastest = std::max(fastest, machine_->link(Axis{.index = axis}).bandwidth);
  }
  return cost.seconds + kTieBreak * cost.bytes / fastest;
}

double LayoutTable::move_seconds(std::int32_t type, LayoutId from, LayoutId to) {
  Type& own = types_[type];
  double& seconds = entry(own.seconds, from, to, own.layouts.size());
  if (seconds < 0) seconds = with_tie_break(move_cost(own.type, own.layouts[from], own.layouts[to], *machine_));
  return seconds;
}

void LayoutTable::cost_ahead(std::span<const std::pair<ChoicesId, ChoicesId>> moves) {
  std::size_t count = 0;
  for (const auto& [from, to] : moves) {
    Type& own = types_[choices_[from].type];
    own.seconds.resize(own.layouts.size());
    count += choices_[from].layouts.size() * choices_[to].layouts.size();
  }
  // Each thread has its own rows of the tables.
  const auto fill = [&](std::int32_t parity) {
    for (const auto& [from, to] : moves) {
      for (const LayoutId source : choices_[from].layouts) {
        if (source % 2 != parity) continue;
        for (const LayoutId target : choices_[to].layouts) move_seconds(choices_[from].type, source, target);
      }
    }
  };
  std::future<void> odd =
      std::async(count < kLeastMovesForAThread ? std::launch::deferred : std::launch::async, fill, 1);
  fill(0);
  odd.get();
}

}  // namespace shardwright
