#include "planner/pipeline/blocks.h"

#include <numeric>

#include "planner/control/nesting.h"
#include "planner/training/layers.h"

namespace shardwright {
namespace {

std::vector<bool> find_anchored(const Task& task, const ById<TensorId, bool>& is_weight) {
  const BoundGraph& graph = task.graph;
  // A cache stays on the stage that updates it.
  ById<TensorId, bool> anchors = is_weight;
  for (const Carried& pair : graph.carried) anchors[pair.input] = true;
  std::vector<bool> is_anchored;
  for (const BoundNode& node : graph.nodes) {
    const FactorMap& map = graph.binding_of(node).map;
    const bool reads_anchor =
        std::ranges::any_of(node.inputs, [&](TensorId id) { return id != kAbsent && anchors[id]; });
    // A call that no rule covers may draw random numbers too.
    const bool is_repeatable = !map.is_random && map.caveat.empty();
    const auto position = static_cast<std::int32_t>(is_anchored.size());
    const bool is_nested = boundary_at(graph, position) || body_at(graph, position) != kTopLevel;
    is_anchored.push_back(is_nested || (!is_weight[node.first_output()] &&
                                        (reads_anchor || !is_repeatable || kernel_of(map) != Kernel::elementwise)));
    for (const TensorId id : node.outputs) {
      if (id != kAbsent && is_anchored.back()) anchors[id] = true;
    }
  }
  return is_anchored;
}

class BlockFinder {
 public:
  explicit BlockFinder(const Task& task)
      : task_(task),
        graph_(task.graph),
        is_weight_(find_weights(graph_)),
        is_anchored_(find_anchored(task, is_weight_)),
        live_(graph_.nodes.size() + 1),
        counted_in_(task.uses.size()) {
    for (std::int32_t node = 0; node < graph_.nodes.size(); ++node) {
      if (is_anchored_[node]) anchored_.push_back(node);
    }
    count_live();
  }

  Blocks find() && {
    const auto end = static_cast<std::int32_t>(graph_.nodes.size());
    const std::vector<Interval> layers = task_.pipelining.pins.empty() ? layers_that_matter() : std::vector<Interval>();
    std::int64_t done = 0;
    for (const Interval layer : layers) {
      add_between_layers({done, layer.begin}, layer.length());
      add(layer);
      done = layer.end;
    }
    add_between_layers({done, end}, layers.empty() ? 0 : layers.back().length());
    if (blocks_.empty()) blocks_.emplace_back();
    return {std::move(is_anchored_), std::move(is_closed_), std::move(blocks_)};
  }

 private:
  // A border is closed if something other than numbers passes it, or a link of a branch or a loop, or if it would part
  // a cache from its update.
  void count_live() {
    std::vector<std::int32_t> closed(live_.size());
    const auto span = [](auto& counts, std::int32_t first, std::int32_t last, auto amount) {
      counts[first + 1] += amount;
      counts[std::max(first, last) + 1] -= amount;
    };
    for (TensorId id{}; id < task_.uses.size(); ++id) {
      const Uses& uses = task_.uses[id];
      if (uses.producer.node == kAbsent || !is_anchored_[uses.producer.node] || uses.readers.empty()) continue;
      span(live_, uses.producer.node, uses.readers.back().node, static_cast<double>(bytes_of(graph_.types[id])));
      if (!is_number(graph_.types[id].dtype) || graph_.graph->tensors[id].is_link)
        span(closed, uses.producer.node, uses.readers.back().node, 1);
    }
    for (const auto& [output, input] : graph_.carried) {
      const auto& readers = task_.uses[input].readers;
      if (readers.empty()) continue;
      const std::int32_t producer = task_.uses[output].producer.node;
      const std::int32_t maker = producer != kAbsent && is_anchored_[producer] ? producer : readers[0].node;
      span(closed, std::min(maker, readers[0].node), std::max(maker, readers.back().node), 1);
    }
    std::partial_sum(live_.begin(), live_.end(), live_.begin());
    std::partial_sum(closed.begin(), closed.end(), closed.begin());
    for (const std::int32_t count : closed) is_closed_.push_back(count > 0);
  }

  std::vector<Interval> layers_that_matter() const {
    std::vector<Interval> layers = repeated_layers(graph_, anchored_, live_);
    // A run of equal element-wise calls is no layer.
    std::erase_if(layers, [&](Interval layer) { return weight_readers(layer).size() < 2; });
    return layers;
  }

  std::vector<std::int32_t> weight_readers(Interval nodes) const {
    std::vector<std::int32_t> readers;
    const auto is_weight = [&](TensorId id) { return id != kAbsent && is_weight_[id]; };
    for (auto node = static_cast<std::int32_t>(nodes.begin); node < nodes.end; ++node) {
      if (is_anchored_[node] && std::ranges::any_of(graph_.nodes[node].inputs, is_weight)) readers.push_back(node);
    }
    return readers;
  }

  // What is shorter than a layer, as an embedding or a head is, stays whole.
  void add_between_layers(Interval nodes, std::int64_t layer_length) {
    const auto count = std::count(is_anchored_.begin() + nodes.begin, is_anchored_.begin() + nodes.end, true);
    const std::vector<std::int32_t> readers = weight_readers(nodes);
    for (std::size_t i = 1; count > layer_length && i < readers.size(); ++i) {
      const auto first = live_.begin() + readers[i - 1] + 1;
      const std::int64_t border = std::min_element(first, live_.begin() + readers[i] + 1) - live_.begin();
      add({std::exchange(nodes.begin, border), border});
    }
    add(nodes);
  }

  void add(Interval nodes) {
    const bool opens = !is_closed_[nodes.begin] && !weight_readers(nodes).empty();
    if (blocks_.empty() || (opens && !blocks_.back().parameters.empty()))
      blocks_.push_back({static_cast<std::int32_t>(nodes.begin), live_[nodes.begin]});
    Block& block = blocks_.back();
    for (auto node = static_cast<std::int32_t>(nodes.begin); node < nodes.end; ++node) {
      if (!is_anchored_[node]) continue;
      block.seconds += runs_at(graph_, node) * seconds_of(node);
      add_parameters(block, node);
    }
  }

  // Those that the node reads, or that the weights which it reads are made from.
  void add_parameters(Block& block, std::int32_t node) {
    for (std::vector<TensorId> open = graph_.nodes[node].inputs; !open.empty();) {
      const TensorId id = open.back();
      open.pop_back();
      if (id == kAbsent || !is_weight_[id] || std::exchange(counted_in_[id], blocks_.size()) == blocks_.size())
        continue;
      if (const std::int32_t producer = task_.uses[id].producer.node; producer != kAbsent) {
        std::ranges::copy(graph_.nodes[producer].inputs, std::back_inserter(open));
        continue;
      }
      block.parameters.push_back(id);
      block.weight_bytes += static_cast<double>(bytes_of(graph_.types[id]));
    }
  }

  // A backward pass takes about twice the forward one.
  double seconds_of(std::int32_t node) {
    const std::int32_t binding = graph_.nodes[node].binding;
    const auto [entry, is_new] = seconds_.try_emplace(binding);
    const auto& [call, map] = *graph_.bindings[binding];
    if (is_new) entry->second = call_cost(call, map, {}, task_.machine.device()).compute_seconds;
    if (!task_.load) return entry->second;
    const NodeTraining& own = task_.load->nodes[node];
    return own.is_view ? 0 : entry->second * (own.goes_back() ? 3 : 1);
  }

  const Task& task_;
  const BoundGraph& graph_;
  ById<TensorId, bool> is_weight_;
  std::vector<bool> is_anchored_;
  std::vector<std::int32_t> anchored_;
  std::vector<double> live_;                // By border: the place before a node, and that after the last.
  ById<TensorId, std::size_t> counted_in_;  // The last block to read each weight, counted from 1.
  std::vector<bool> is_closed_;
  std::map<std::int32_t, double> seconds_;  // By binding.
  std::vector<Block> blocks_;
};

}  // namespace

Blocks find_blocks(const Task& task) { return BlockFinder(task).find(); }

}  // namespace shardwright
