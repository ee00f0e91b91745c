#include "core/strategy/recover.h"

#include "core/layout/intersection.h"

namespace shardwright {
namespace {

using Known = absl::InlinedVector<bool, 16>;  // By factor.

// Adds the splits of the factors that `tensor` shows and that are not yet `known`.
void read_splits(const FactorMap& map, const TensorMap& tensor, Splits splits, Known& known, Strategy& strategy) {
  for (int dim = 0; dim < tensor.dims.size(); ++dim) {
    if (tensor.dims[dim].fit != Fit::exact || tensor.type.shape[dim] <= 0) continue;
    std::int64_t outer = 1;
    for (const FactorId factor : tensor.dims[dim].factors) {
      const std::int64_t size = map.factors[factor].size;
      if (tensor.dims[dim].factors.size() > 1) {
        // An axis that spans two factors is cut at their border. This digit is on no axis, and is itself never cut.
        Splits digit{{dim, {1, 1, -1}, outer, size}};
        align(splits, digit);
      }
      for (const Split& split : known[factor] ? std::span<const Split>() : on_dim(splits, dim)) {
        // A digit of extent 1 at the border of two factors goes to the first.
        const bool is_placed = std::ranges::count(strategy.splits, split.axis, &Split::axis) > 0;
        const bool is_inside =
            tensor.dims[dim].factors.size() == 1 || (split.outer % outer == 0 && outer * size % split.end() == 0);
        if (!is_placed && is_inside) insert(strategy.splits, {factor, split.axis, split.outer / outer, split.uneven});
      }
      known[factor] = true;
      outer *= size;
    }
  }
}

// `strategy` has each axis once, on the leader, since the outputs were read first.
std::optional<Strategy> pairing_in(const FactorMap& map, const Strategy& strategy, std::span<const Layout> inputs) {
  if (!map.pairing) return std::nullopt;
  const FactorId follower = map.pairing->follower;
  const auto operand = std::ranges::find_if(map.inputs, [&](const TensorMap& each) { return each.has(follower); });
  if (operand == map.inputs.end()) return std::nullopt;
  Strategy own;
  Known known(map.factors.size());
  read_splits(map, *operand, inputs[operand - map.inputs.begin()].splits, known, own);
  return paired_along(map, strategy, axes_on(own, {follower}));
}

// Gives each passing axis to a linear set whose inputs all pend along it. False if there is none for some axis.
bool share_out_passing(const FactorMap& map, std::span<const Layout> inputs, std::size_t first, Strategy& strategy) {
  Axes left = strategy.passing;
  strategy.linear.resize(map.linear.size());
  for (std::size_t turn = 0; turn < map.linear.size(); ++turn) {
    const std::size_t set = (first + turn) % map.linear.size();
    Axes own = left;
    for (const int input : map.linear[set]) own = without(own, without(own, inputs[input].pending));
    strategy.linear[set] = sorted(own);
    left = without(left, own);
  }
  return left.empty();
}

}  // namespace

std::optional<Strategy> recover_strategy(const Call& call, const FactorMap& map, std::span<const Layout> inputs,
                                         std::span<const Layout> outputs) {
  if (inputs.size() != map.inputs.size() || outputs.size() != map.outputs.size()) return std::nullopt;
  Strategy strategy;
  Known known(map.factors.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) read_splits(map, map.outputs[i], outputs[i].splits, known, strategy);
  for (std::size_t i = 0; i < inputs.size(); ++i) read_splits(map, map.inputs[i], inputs[i].splits, known, strategy);
  strategy.passing = sorted(without(outputs[0].pending, axes_of(strategy.splits)));
  if (const std::optional<Strategy> both = pairing_in(map, strategy, inputs)) strategy = *both;
  if (objection(map, strategy)) return std::nullopt;

  const auto agrees = [&] {
    for (int i = 0; i < inputs.size(); ++i) {
      Layout needed = input_layout(call, map, strategy, i);
      needed.windows.clear();
      if (needed != inputs[i]) return false;
    }
    for (int i = 0; i < outputs.size(); ++i) {
      if (output_layout(map, strategy, i) != outputs[i]) return false;
    }
    return true;
  };
  if (strategy.passing.empty()) return agrees() ? std::optional(strategy) : std::nullopt;
  // Where one set holds another, it matters which is offered the axes first.
  for (std::size_t first = 0; first < map.linear.size(); ++first) {
    if (share_out_passing(map, inputs, first, strategy) && agrees()) return strategy;
  }
  return std::nullopt;
}

std::optional<Strategy> implied_strategy(const FactorMap& map, std::span<const std::optional<Layout>> given) {
  Strategy strategy;
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!given[i] || map.inputs[i].use != Use::tensor) continue;
    Known known(map.factors.size());
    for (const Split& split : strategy.splits) known[split.dim] = true;
    read_splits(map, map.inputs[i], given[i]->splits, known, strategy);
  }
  Axes taken;
  for (const Split& split : strategy.splits) {
    if (!independent(split.axis, taken)) return std::nullopt;
    taken.push_back(split.axis);
  }
  if (objection(map, strategy)) return std::nullopt;
  return strategy;
}

}  // namespace shardwright
