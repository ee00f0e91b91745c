#include "planner/search/spread_cuts.h"

#include <deque>

namespace shardwright {

GraphCuts spread_cuts(const BoundGraph& bound, const ById<TensorId, Uses>& uses, const PinnedLayouts& pins,
                      std::int64_t stripes) {
  GraphCuts cuts;
  for (const TensorType& type : bound.types) cuts.tensors.emplace_back(type.shape.size());
  for (const auto& [tensor, layout] : pins) add_layout_cuts(cuts.tensors[tensor], layout, bound.types[tensor].shape);

  std::deque<std::int32_t> queue;
  std::vector<bool> queued(bound.nodes.size());
  const auto enqueue = [&](std::int32_t node) {
    if (node == kAbsent || queued[node]) return;
    queued[node] = true;
    queue.push_back(node);
  };
  for (std::int32_t node = 0; node < bound.nodes.size(); ++node) {
    const FactorMap& map = bound.binding_of(bound.nodes[node]).map;
    std::vector<Cuts>& factors = cuts.nodes.emplace_back(map.factors.size());
    if (map.pairing && map.pairing->is_causal) {
      for (const FactorId factor : {map.pairing->leader, map.pairing->follower})
        add_cut(factors[factor], map.factors[factor].size / stripes, map.factors[factor].size);
    }
    enqueue(node);
  }
  for (; !queue.empty(); queue.pop_front()) {
    const BoundNode& node = bound.nodes[queue.front()];
    const FactorMap& map = bound.binding_of(node).map;
    std::vector<Cuts>& factors = cuts.nodes[queue.front()];
    queued[queue.front()] = false;
    const auto for_each_tensor = [&](const auto& visit) {
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.inputs[i] != kAbsent) visit(node.inputs[i], map.inputs[i]);
      }
      for (std::size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i] != kAbsent) visit(node.outputs[i], map.outputs[i]);
      }
    };
    for_each_tensor(
        [&](TensorId id, const TensorMap& tensor) { spread_to_factors(cuts.tensors[id], tensor, map, factors); });
    for_each_tensor([&](TensorId id, const TensorMap& tensor) {
      if (!spread_to_dims(factors, tensor, map, cuts.tensors[id])) return;
      enqueue(uses[id].producer.node);
      for (const Socket reader : uses[id].readers) enqueue(reader.node);
    });
  }
  return cuts;
}

}  // namespace shardwright
