#include "planner/pipeline/cut.h"

#include <limits>
#include <span>

#include "core/support/refusal.h"

namespace shardwright {
namespace {

bool may_run(const Task& task, const Block& block, std::int32_t stage) {
  return std::ranges::all_of(block.parameters, [&](TensorId id) {
    const auto pin = task.pipelining.pins.find(task.graph.name_of(id));
    return pin == task.pipelining.pins.end() || std::ranges::count(pin->second, stage) > 0;
  });
}

// The 16th power. A sum of those is nearly a maximum, and still evens out the stages that are not the slowest.
double penalty_of(double load) {
  for (int i = 0; i < 4; ++i) load *= load;
  return load;
}

// Each has an entry for every border between blocks, and for both ends.
struct BorderLoads {
  std::vector<double> before{0};
  std::vector<double> crossing;
};

BorderLoads loads_of(const Task& task, const std::vector<Block>& blocks, Balance balance) {
  const double seconds_a_byte = (task.load ? 2 : 1) / task.pipelining.link.bandwidth;
  BorderLoads loads;
  for (const Block& block : blocks) {
    const bool is_time = balance == Balance::time;
    loads.before.push_back(loads.before.back() + (is_time ? block.seconds : block.weight_bytes));
    // Half falls on the stage on each side.
    loads.crossing.push_back(block.entering_bytes * (is_time ? seconds_a_byte / 2 : 1));
  }
  // The ends count as the narrowest border, or the first and last stages would be given more for having only one.
  loads.crossing.push_back(blocks.size() > 1 ? std::ranges::min(std::span(loads.crossing).subspan(1)) : 0);
  loads.crossing[0] = loads.crossing.back();
  return loads;
}

}  // namespace

std::vector<std::int32_t> cut_stages(const Task& task, const std::vector<Block>& blocks, std::int32_t stages,
                                     Balance balance) {
  constexpr double kNever = std::numeric_limits<double>::infinity();
  const bool is_pinned = !task.pipelining.pins.empty();
  const auto count = static_cast<std::int32_t>(blocks.size());
  if (stages > count && !is_pinned) {
    refuse("pp and virtual_stages make {} stages, and the model has only {} layers and other parts to give them",
           stages, count);
  }
  const auto [before, crossing] = loads_of(task, blocks, balance);
  const double unit = std::max(before.back() / stages + std::ranges::max(crossing), 1e-300);

  std::vector<std::vector<std::int32_t>> start_of(stages, std::vector<std::int32_t>(count + 1));
  std::vector<double> least(count + 1, kNever);  // Of the stages so far, by the border at which they end.
  least[0] = 0;
  for (std::int32_t stage = 0; stage < stages; ++stage) {
    // Earlier stages have more microbatches in flight, so of two equal cuts the one that spares them wins.
    const double bias = 1 + 1e-6 * (stages - stage);
    std::vector<double> next = is_pinned ? least : std::vector(count + 1, kNever);  // Pins may leave a stage empty.
    for (std::int32_t end = 1, earliest = 0; end <= count; ++end) {
      start_of[stage][end] = end;
      if (!may_run(task, blocks[end - 1], stage)) earliest = end;
      for (std::int32_t start = end - 1; start >= earliest; --start) {
        const double own = (before[end] - before[start]) / unit;
        if (least[start] == kNever) continue;
        if (penalty_of(own) > next[end]) break;
        const double total = least[start] + bias * penalty_of(own + (crossing[start] + crossing[end]) / unit);
        if (total < next[end]) std::tie(next[end], start_of[stage][end]) = std::pair(total, start);
      }
    }
    least = std::move(next);
  }
  if (least[count] == kNever) refuse("no cut into {} stages leaves the weights on the stages that are given", stages);

  std::vector<std::int32_t> starts(stages);
  for (std::int32_t stage = stages, block = count; stage-- > 0;) {
    block = start_of[stage][block];
    starts[stage] = block == count ? static_cast<std::int32_t>(task.graph.nodes.size()) : blocks[block].first_node;
  }
  return starts;
}

}  // namespace shardwright
