#include "planner/search/problem_builder.h"

#include <cmath>

#include "planner/control/nesting.h"

namespace shardwright {
namespace {

// A bad plan takes about this many ticks, which leaves room above it and fine steps below.
constexpr double kTicksOfABadPlan = 0x1p48;

// Running every node whole, and sending every operand over the slowest link twice.
double bad_plan_seconds(const Task& task, const Candidates& candidates) {
  const Machine& machine = task.machine;
  double seconds = std::numeric_limits<double>::min() * kTicksOfABadPlan;
  for (std::int32_t node = 0; node < task.graph.nodes.size(); ++node)
    seconds += runs_at(task.graph, node) * candidates.of(node).costs[0]->total(machine).seconds +
               (task.load ? machine.runtime().launch : 0);
  const Axes all = machine.mesh().axes();
  for (TensorId tensor{}; tensor < task.uses.size(); ++tensor) {
    const Uses& uses = task.uses[tensor];
    double moves = runs_at(task.graph, uses.producer.node) * static_cast<double>(candidates.held[tensor].size());
    for (const Socket reader : uses.readers) moves += runs_at(task.graph, reader.node);
    if (moves == 0) continue;
    const double bytes = 2.0 * bytes_of(task.graph.types[tensor]);
    const double sending = all.empty() ? 0 : machine.collective(CollectiveKind::exchange, all, bytes).seconds;
    seconds += (sending + machine.device().seconds(0, bytes)) * moves;
  }
  return seconds;
}

}  // namespace

ProblemBuilder::ProblemBuilder(const Task& task, const Candidates& candidates, double passes)
    : task_(task), candidates_(candidates), layouts_(candidates.layouts()) {
  result_.seconds_per_tick = passes * bad_plan_seconds(task, candidates) / kTicksOfABadPlan;
  result_.held.resize(task.uses.size());
}

solver::Cost ProblemBuilder::ticks(double seconds) const {
  return static_cast<solver::Cost>(std::min(std::ceil(seconds / result_.seconds_per_tick), 64 * kTicksOfABadPlan));
}

solver::TableId ProblemBuilder::add_table(solver::Table table) {
  problem_.tables.push_back(std::move(table));
  return static_cast<solver::TableId>(problem_.tables.size() - 1);
}

solver::VariableId ProblemBuilder::add_variable(solver::TableId costs) {
  problem_.variables.push_back({costs});
  return static_cast<solver::VariableId>(problem_.variables.size() - 1);
}

Formulation::LayoutVariable ProblemBuilder::add_layout_variable(ChoicesId choices) {
  const std::size_t count = layouts_[choices].layouts.size();
  return {add_variable(memoised(zeros_, count, [&] { return add_table(solver::Table(count)); })), choices};
}

solver::Table ProblemBuilder::shard_bytes(ChoicesId choices) const {
  solver::Table bytes;
  for (const LayoutId layout : layouts_[choices].layouts)
    bytes.push_back(layouts_.bytes(layouts_[choices].type, layout));
  return bytes;
}

}  // namespace shardwright
