#include "planner/search/formulation.h"

#include "planner/control/nesting.h"
#include "planner/dynamic/dynamic_graph.h"
#include "planner/lower/program.h"
#include "planner/search/live_ranges.h"
#include "planner/search/problem_builder.h"

namespace shardwright {
namespace {

using solver::Table;
using solver::TableId;
using solver::VariableId;
using LayoutVariable = Formulation::LayoutVariable;

class Formulator : ProblemBuilder {
 public:
  Formulator(const Task& task, const Candidates& candidates, Counted counted)
      : ProblemBuilder(task, candidates, 1), counted_(counted) {}

  Formulation formulate() && {
    for (std::int32_t node = 0; node < task_.graph.nodes.size(); ++node) add_node(node);
    for (TensorId tensor{}; tensor < task_.uses.size(); ++tensor) {
      const Uses& uses = task_.uses[tensor];
      const bool has_one_reader =
          counted_ == Counted::all && task_.graph.is_constant(tensor) && uses.readers.size() == 1 && !uses.is_output;
      has_one_reader ? add_weight_choice(tensor) : connect(tensor);
    }
    cost_moves();
    for (const LengthSource source : length_sources(task_.graph)) add_length_exchange(source);
    if (counted_ != Counted::nothing) add_usages();
    return std::move(result_);
  }

 private:
  // For a weight with one reader: each choice says both how it is stored and what the reader gets.
  struct WeightChoice {
    ChoicesId stored;
    ChoicesId used;
    TableId costs;
    TableId agreement;
  };

  struct MoveTable {
    TableId table;
    ChoicesId from;
    ChoicesId to;
    double runs;
  };

  void add_node(std::int32_t node) {
    const double runs = runs_at(task_.graph, node);
    add_variable(memoised(nodes_, {candidates_.class_of[node], runs}, [&] {
      Table costs;
      for (const auto& cost : candidates_.of(node).costs)
        costs.push_back(ticks(runs * layouts_.with_tie_break(cost->total(task_.machine))));
      return add_table(std::move(costs));
    }));
  }

  solver::Cost move_ticks(std::int32_t type, LayoutId from, LayoutId to, double runs) {
    return ticks(runs * layouts_.move_seconds(type, from, to));
  }

  TableId add_agreement(ChoicesId first, ChoicesId second) {
    return add_table(layout_table(first, second, [](LayoutId a, LayoutId b) { return a == b ? 0 : kForbidden; }));
  }

  // The move runs as often as `node` does.
  void add_move(TensorId tensor, LayoutVariable from, LayoutVariable to, std::int32_t node) {
    const double runs = runs_at(task_.graph, node);
    const bool is_link = task_.graph.graph->tensors[tensor].is_link;
    const TableId costs = memoised(moves_, {from.choices, to.choices, runs, is_link}, [&] {
      if (is_link) return add_agreement(from.choices, to.choices);
      return uncosted_.emplace_back(MoveTable{add_table({}), from.choices, to.choices, runs}).table;
    });
    problem_.edges.push_back({from.variable, to.variable, costs});
    result_.move_edges.push_back({{CommunicationSite::Kind::move, tensor}, from, to});
  }

  void cost_moves() {
    std::vector<std::pair<ChoicesId, ChoicesId>> ends;
    ends.reserve(uncosted_.size());
    for (const MoveTable& each : uncosted_) ends.emplace_back(each.from, each.to);
    layouts_.cost_ahead(ends);
    for (const MoveTable& each : uncosted_) {
      problem_.tables[each.table] = layout_table(each.from, each.to, [&](LayoutId a, LayoutId b) {
        return move_ticks(layouts_[each.from].type, a, b, each.runs);
      });
    }
  }

  void add_length_exchange(LengthSource source) {
    const auto [variable, id] = result_.held[source.tensor][0];
    Table costs = problem_.tables[problem_.variables[variable].costs];
    for (std::int32_t choice = 0; choice < costs.size(); ++choice) {
      const Axes group = sorted(axes_of(on_dim(layouts_.chosen(id, choice).splits, source.dim)));
      costs[choice] += ticks(layouts_.with_tie_break(length_exchange_cost(group, task_.machine)));
    }
    problem_.variables[variable].costs = add_table(std::move(costs));
  }

  ChoicesId storage_of(TensorId tensor) const {
    const bool is_free =
        counted_ != Counted::nothing && candidates_.storable[tensor] != kAbsent && !task_.pins.contains(tensor);
    return is_free ? candidates_.storable[tensor] : candidates_.held[tensor][0];
  }

  // The two tensors of a carried pair share a variable.
  LayoutVariable first_held(TensorId tensor) {
    const TensorId other = task_.uses[tensor].carried_with;
    if (other == kAbsent || result_.held[other].empty()) return add_layout_variable(storage_of(tensor));
    return {result_.held[other][0].variable, storage_of(tensor)};
  }

  void connect(TensorId tensor) {
    const Uses& uses = task_.uses[tensor];
    std::optional<LayoutVariable> last;
    if (uses.producer.node != kAbsent) last = {uses.producer.node, candidates_.produced(uses.producer)};
    for (std::size_t i = 0; i < candidates_.held[tensor].size(); ++i) {
      const LayoutVariable variable = result_.held[tensor].emplace_back(
          i == 0 ? first_held(tensor) : add_layout_variable(candidates_.held[tensor][i]));
      if (last) add_move(tensor, *last, variable, uses.producer.node);
      last = variable;
    }
    for (const Socket reader : uses.readers)
      add_move(tensor, *last, {reader.node, candidates_.needed(reader)}, reader.node);
  }

  // Whether a weight is copied depends on two layouts, and a usage on one variable. So the variable has both: for each
  // layout that the reader may need, the stored ones that no other beats in both bytes and time.
  WeightChoice make_weight_choice(ChoicesId storage, ChoicesId reader, double runs) {
    const LayoutChoices options = layouts_[storage], needs = layouts_[reader];
    LayoutChoices stored{options.type}, used{options.type};
    Table costs;
    for (const LayoutId need : needs.layouts) {
      if (std::ranges::count(used.layouts, need) > 0) continue;
      std::vector<std::tuple<solver::Cost, std::int64_t, LayoutId>> ways;
      ways.reserve(options.layouts.size());
      for (const LayoutId id : options.layouts)
        ways.emplace_back(move_ticks(options.type, id, need, runs), layouts_.bytes(options.type, id), id);
      std::ranges::sort(ways);
      std::int64_t least = std::numeric_limits<std::int64_t>::max();
      for (const auto& [cost, bytes, id] : ways) {
        if (bytes >= least) continue;
        least = bytes;
        stored.layouts.push_back(id);
        used.layouts.push_back(need);
        costs.push_back(cost);
      }
    }
    const ChoicesId got = layouts_.add(used);
    return {layouts_.add(stored), got, add_table(costs), add_agreement(got, reader)};
  }

  void add_weight_choice(TensorId tensor) {
    const Socket reader = task_.uses[tensor].readers[0];
    const ChoicesId storage = storage_of(tensor), needed = candidates_.needed(reader);
    const double runs = runs_at(task_.graph, reader.node);
    const WeightChoice own =
        memoised(weight_choices_, {storage, needed, runs}, [&] { return make_weight_choice(storage, needed, runs); });
    const VariableId variable = add_variable(own.costs);
    result_.held[tensor].push_back({variable, own.stored});
    problem_.edges.push_back({variable, reader.node, own.agreement});
    used_[tensor] = own.used;
  }

  LayoutVariable variable_for(const LiveRange& range) const {
    const auto& held = result_.held[range.tensor];
    const Socket producer = task_.uses[range.tensor].producer;
    switch (range.as) {
      case LiveRange::As::produced: return {producer.node, candidates_.produced(producer)};
      case LiveRange::As::held: return held.back();
      case LiveRange::As::needed: return {range.reader.node, candidates_.needed(range.reader)};
      default: return held.front();
    }
  }

  void add_usages() {
    std::vector<bool> is_held;
    is_held.reserve(result_.held.size());
    for (const auto& held : result_.held) is_held.push_back(!held.empty());
    absl::flat_hash_map<std::pair<ChoicesId, ChoicesId>, TableId> sizes;
    for (const LiveRange& range : live_ranges_of(task_.graph, task_.uses, is_held)) {
      if (range.as == LiveRange::As::copied && counted_ != Counted::all) continue;
      const LayoutVariable variable = variable_for(range);
      const ChoicesId copy = range.as == LiveRange::As::copied ? used_.at(range.tensor) : kAbsent;
      const TableId table = memoised(sizes, {variable.choices, copy}, [&] {
        Table bytes = shard_bytes(variable.choices);
        if (copy == kAbsent) return add_table(std::move(bytes));
        // A copy is taken to exist if its size is not the stored one.
        std::ranges::transform(bytes, shard_bytes(copy), bytes.begin(),
                               [](std::int64_t stored, std::int64_t used) { return used == stored ? 0 : used; });
        return add_table(std::move(bytes));
      });
      problem_.usages.push_back({variable.variable, range.moments.begin, range.moments.end, table});
    }
    absl::flat_hash_map<std::int32_t, TableId> workspaces;
    for (std::int32_t node = 0; node < task_.graph.nodes.size(); ++node) {
      const TableId table = memoised(workspaces, candidates_.class_of[node], [&] {
        Table bytes;
        for (const auto& cost : candidates_.of(node).costs) bytes.push_back(cost->workspace_bytes);
        return std::ranges::max(bytes) == 0 ? kAbsent : add_table(std::move(bytes));
      });
      if (table != kAbsent) problem_.usages.push_back({node, node, node + 1, table});
    }
  }

  Counted counted_;
  std::vector<MoveTable> uncosted_;                // They are costed together, at the end.
  absl::flat_hash_map<TensorId, ChoicesId> used_;  // What the reader gets under each of a WeightChoice's choices.
  absl::flat_hash_map<std::pair<std::int32_t, double>, TableId> nodes_;
  absl::flat_hash_map<std::tuple<ChoicesId, ChoicesId, double, bool>, TableId> moves_;
  absl::flat_hash_map<std::tuple<ChoicesId, ChoicesId, double>, WeightChoice> weight_choices_;
};

}  // namespace

Assignment Formulation::assignment(const Candidates& candidates, const std::vector<std::int32_t>& choices) const {
  const LayoutTable& layouts = candidates.layouts();
  const bool trains = !candidates.gradients.empty();
  Assignment result;
  result.strategies.reserve(candidates.class_of.size());
  for (std::int32_t node = 0; node < candidates.class_of.size(); ++node) {
    const NodeClass& own = candidates.of(node);
    result.strategies.push_back(own.strategies[choices[node]]);
    if (trains)
      result.equal_gradients.push_back(own.equal_gradients.empty() ? Axes() : own.equal_gradients[choices[node]]);
  }
  result.held.resize(held.size());
  result.gradients.resize(candidates.gradients.size());
  for (TensorId tensor{}; tensor < held.size(); ++tensor) {
    for (std::size_t i = 0; i < held[tensor].size(); ++i) {
      const std::int32_t choice = choices[held[tensor][i].variable];
      result.held[tensor].push_back(layouts.chosen(held[tensor][i].choices, choice));
      if (trains && !candidates.gradients[tensor].empty())
        result.gradients[tensor].push_back(layouts.chosen(candidates.gradients[tensor][i], choice));
    }
  }
  for (const auto& [tensor, state] : states)
    result.states[tensor] = layouts.chosen(state.choices, choices[state.variable]);
  return result;
}

double Formulation::proved_seconds(solver::Cost lower_bound) const {
  // Costs were rounded up to ticks, and ties broken.
  const auto slack = 4 * (std::ssize(problem.variables) + std::ssize(problem.edges));
  return std::max<double>(lower_bound - slack, 0) * seconds_per_tick / (1 + LayoutTable::kTieBreak);
}

Formulation formulate(const Task& task, const Candidates& candidates, Counted counted) {
  return Formulator(task, candidates, counted).formulate();
}

}  // namespace shardwright
