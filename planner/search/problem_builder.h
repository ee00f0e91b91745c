// What the formulations of inference and of training share: time in the solver's integer ticks, and shared tables.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "planner/search/formulation.h"

namespace shardwright {

template <typename Map, typename Make>
auto memoised(Map& known, const typename Map::key_type& key, const Make& make) {
  const auto found = known.find(key);
  return found != known.end() ? found->second : known[key] = make();
}

// The solver takes this cost to rule a choice out.
inline constexpr solver::Cost kForbidden = solver::Cost{1} << 59;

class ProblemBuilder {
 protected:
  // `passes` is about how many times a step goes over the graph.
  ProblemBuilder(const Task& task, const Candidates& candidates, double passes);

  solver::Cost ticks(double seconds) const;
  solver::TableId add_table(solver::Table table);
  solver::VariableId add_variable(solver::TableId costs);
  // With no cost of its own.
  Formulation::LayoutVariable add_layout_variable(ChoicesId choices);
  solver::Table shard_bytes(ChoicesId choices) const;

  template <typename Entry>
  solver::Table layout_table(ChoicesId rows, ChoicesId columns, const Entry& entry) const {
    solver::Table table;
    table.reserve(layouts_[rows].layouts.size() * layouts_[columns].layouts.size());
    for (const LayoutId row : layouts_[rows].layouts) {
      for (const LayoutId column : layouts_[columns].layouts) table.push_back(entry(row, column));
    }
    return table;
  }

  const Task& task_;
  const Candidates& candidates_;
  LayoutTable& layouts_;
  Formulation result_;
  solver::Problem& problem_ = result_.problem;

 private:
  absl::flat_hash_map<std::size_t, solver::TableId> zeros_;
};

}  // namespace shardwright
