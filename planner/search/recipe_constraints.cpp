#include "planner/search/recipe_constraints.h"

#include <ranges>

#include <boost/pending/disjoint_sets.hpp>

namespace shardwright {
namespace {

using Need = Constraint::Need;

// Calls visit(tensor, dim, factor) for each dimension of the node's tensors that is exactly one factor.
template <typename Visit>
void for_plain_dims(const BoundGraph& graph, const BoundNode& node, const Visit& visit) {
  const FactorMap& map = graph.binding_of(node).map;
  for (const auto& [ids, tensors] : {std::pair(&node.inputs, &map.inputs), std::pair(&node.outputs, &map.outputs)}) {
    for (std::size_t i = 0; i < ids->size(); ++i) {
      const auto& dims = (*tensors)[i].dims;
      for (std::int32_t dim = 0; (*ids)[i] != kAbsent && dim < dims.size(); ++dim) {
        if (dims[dim].fit == Fit::exact && dims[dim].factors.size() == 1) visit((*ids)[i], dim, dims[dim].factors[0]);
      }
    }
  }
}

// Dimensions that share a factor are one class. The stream is the class that the most parameters have, if that is
// more than the two products on either side of any hidden layer, with a bias.
ById<TensorId, Splits> find_stream(const BoundGraph& graph) {
  constexpr std::int32_t kLeastParameters = 4;
  std::vector<std::size_t> first{0};
  for (const TensorType& type : graph.types) first.push_back(first.back() + type.shape.size());
  boost::disjoint_sets_with_storage<> classes(first.back());
  for (const BoundNode& node : graph.nodes) {
    std::vector<std::optional<std::size_t>> member(graph.binding_of(node).map.factors.size());
    for_plain_dims(graph, node, [&](TensorId tensor, std::int32_t dim, FactorId factor) {
      if (graph.types[tensor].shape[dim] < 2) return;
      if (!member[factor]) member[factor] = first[tensor] + dim;
      classes.union_set(*member[factor], first[tensor] + dim);
    });
  }
  std::vector<std::int32_t> parameters(first.back() + 1);
  for (TensorId id{}; id < graph.types.size(); ++id) {
    for (std::size_t dim = first[id]; graph.graph->tensors[id].role == Role::parameter && dim < first[id + 1]; ++dim)
      ++parameters[classes.find_set(dim)];
  }
  const std::size_t stream = std::ranges::max_element(parameters) - parameters.begin();
  ById<TensorId, Splits> dims(graph.types.size());
  for (TensorId id{}; parameters[stream] >= kLeastParameters && id < dims.size(); ++id) {
    const Shape& shape = graph.types[id].shape;
    for (std::int32_t dim = 0; dim < shape.size(); ++dim) {
      if (classes.find_set(first[id] + dim) == stream) dims[id].push_back(whole_digit(dim, shape[dim]));
    }
  }
  return dims;
}

// The dimension of the experts in each weight that a dispatching call reads, and in those that it is made from.
ById<TensorId, Splits> find_experts(const BoundGraph& graph, const ById<TensorId, bool>& is_weight) {
  ById<TensorId, Splits> dims(graph.types.size());
  for (const BoundNode& node : std::views::reverse(graph.nodes)) {
    const std::optional<Pairing>& pairing = graph.binding_of(node).map.pairing;
    std::optional<FactorId> experts;
    if (pairing && pairing->kind == Pairing::Kind::dispatch) experts = pairing->follower;
    if (!experts && dims[node.first_output()].empty()) continue;
    for_plain_dims(graph, node, [&](TensorId tensor, std::int32_t dim, FactorId factor) {
      if (!experts && tensor == node.first_output() && dims[tensor][0].dim == dim) experts = factor;
    });
    for_plain_dims(graph, node, [&](TensorId tensor, std::int32_t dim, FactorId factor) {
      if (factor == experts && is_weight[tensor]) dims[tensor] = {whole_digit(dim, graph.types[tensor].shape[dim])};
    });
  }
  return dims;
}

Splits digits(const std::optional<Split>& digit) { return digit ? Splits{*digit} : Splits(); }

Splits joined(Splits first, const Splits& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Where a node's factors, or a tensor's dimensions, have the batch, the sequence and the stream's width.
struct Digits {
  std::optional<Split> batch;
  std::optional<Split> sequence;
  const Splits& stream;
  bool is_data;
};

// For `dp`, `tp` and `cp`, in that order.
Constraints on_activation(const RecipeAxes& axes, const Digits& has, Need tp_on_sequence) {
  Constraint tp{axes.tp, Need::any, {}, joined(has.stream, digits(has.batch))};
  if (tp_on_sequence == Need::all && has.sequence && !has.stream.empty()) {
    tp.need = Need::all;
    tp.on = {*has.sequence};
  } else if (tp_on_sequence != Need::any) {
    tp.off = joined(tp.off, digits(has.sequence));
  }
  const Need dp = has.batch ? Need::all : has.is_data ? Need::any : Need::none;
  return {{axes.dp, dp, digits(has.batch)},
          tp,
          {axes.cp, has.sequence ? Need::all : Need::any, digits(has.sequence), joined(has.stream, digits(has.batch))}};
}

}  // namespace

Axes RecipeAxes::data() const {
  Axes axes = dp;
  axes.insert(axes.end(), cp.begin(), cp.end());
  return axes;
}

Recipe counts_of(const Task& task, const RecipeAxes& axes) {
  return {.dp = group_size(axes.dp),
          .cp = group_size(axes.cp),
          .tp = group_size(axes.tp),
          .pp = task.pipelining.ranks,
          .ep = group_size(axes.ep)};
}

bool may_split_sequence(const Task& task, const RecipeAxes& axes) {
  const std::int64_t sequence = sequence_of(task.graph) / group_size(axes.cp);
  return !axes.tp.empty() && sequence > 1 && sequence % group_size(axes.tp) == 0;
}

std::vector<RecipeAxes> recipe_axes_of(const Mesh& mesh) {
  const Axes axes = mesh.axes();
  std::vector<RecipeAxes> ways;
  for (std::size_t count = axes.size() + 1; count-- > 0;)
    ways.push_back({{axes.begin(), axes.begin() + count}, {axes.begin() + count, axes.end()}});
  return ways;
}

RecipeConstraints::RecipeConstraints(const Task& task)
    : task_(task),
      is_weight_(find_weights(task.graph)),
      is_data_(computed_from(task.graph, task.graph.inputs)),
      batch_(trace_batch(task.graph, task.uses, batch_of(task.graph))),
      sequence_(trace_sequence(task.graph, task.uses)),
      stream_dims_(find_stream(task.graph)),
      is_divided_(task.uses.size()),
      expert_dims_(find_experts(task.graph, is_weight_)) {
  for (const BoundNode& node : task.graph.nodes) {
    const FactorMap& map = task.graph.binding_of(node).map;
    NodeFacts& own = nodes_.emplace_back();
    const auto add = [&](Splits& factors, FactorId factor) {
      const Split digit = whole_digit(factor, map.factors[factor].size);
      if (std::ranges::count(factors, digit) == 0) factors.push_back(digit);
    };
    for_plain_dims(task.graph, node, [&](TensorId tensor, std::int32_t dim, FactorId factor) {
      if (std::ranges::count(stream_dims_[tensor], dim, &Split::dim) > 0) add(own.stream_factors, factor);
    });
    for (std::size_t i = 0; i < node.inputs.size() && !is_weight_[node.first_output()]; ++i) {
      if (node.inputs[i] == kAbsent || !is_weight_[node.inputs[i]]) continue;
      if (!map.inputs[i].sampled && kernel_of(map) != Kernel::product) continue;
      is_divided_[node.inputs[i]] = true;
      for (const DimMap& dim : map.inputs[i].dims) {
        for (const FactorId factor : dim.factors) add(own.weight_factors, factor);
      }
    }
  }
}

Constraints RecipeConstraints::on_node(std::int32_t node, const RecipeAxes& axes, std::int64_t zero,
                                       bool sequence_parallel) const {
  const auto& [weight_factors, stream] = nodes_[node];
  const TensorId result = task_.graph.nodes[node].first_output();
  const Need tp_on_sequence = sequence_parallel && weight_factors.empty() ? Need::all : Need::none;
  Constraints own =
      on_activation(axes, {batch_.nodes[node], sequence_.nodes[node], stream, is_data_[result]}, tp_on_sequence);
  if (!weight_factors.empty()) own[1] = {axes.tp, Need::all, weight_factors, own[1].off};
  if (is_weight_[result]) {
    // A weight's cast may be made of its shard, or of the gathered whole.
    const bool is_experts = !expert_dims_[result].empty();
    return {{without(axes.data(), is_experts ? axes.ep : Axes()), zero >= 3 ? Need::any : Need::none}, own[1]};
  }
  const FactorMap& map = task_.graph.binding_of(task_.graph.nodes[node]).map;
  if (map.kernel == Kernel::attention) own[2].on.clear();
  if (map.pairing && map.pairing->kind == Pairing::Kind::dispatch) own.push_back({.axes = axes.ep, .are_paired = true});
  return own;
}

Constraints RecipeConstraints::on_weight(TensorId weight, const RecipeAxes& axes, Need sharding) const {
  const Constraint tp{axes.tp, is_divided_[weight] ? Need::all : Need::any, {}, stream_dims_[weight]};
  if (expert_dims_[weight].empty()) return {{axes.data(), sharding}, tp};
  return {{without(axes.data(), axes.ep), sharding}, tp, {axes.ep, Need::all, expert_dims_[weight]}};
}

Candidates RecipeConstraints::narrowed(Candidates candidates, const RecipeAxes& axes, std::int64_t zero,
                                       bool sequence_parallel) const {
  Narrowing narrowing(candidates);
  for (std::int32_t node = 0; node < nodes_.size(); ++node)
    narrowing.node(node, on_node(node, axes, zero, sequence_parallel));
  for (TensorId id{}; id < is_weight_.size(); ++id) {
    auto& held = candidates.held[id];
    if (held.empty()) continue;
    if (!is_weight_[id]) {
      // What a product reads may be kept gathered, so `tp` is only allowed on the sequence here, and not required.
      const Constraints own =
          on_activation(axes, {batch_.tensors[id], sequence_.tensors[id], stream_dims_[id], is_data_[id]},
                        sequence_parallel ? Need::any : Need::none);
      // The two of a carried pair share their choices.
      for (ChoicesId& choices : std::span(held).subspan(task_.uses[id].carried_with != kAbsent))
        narrowing.layouts(choices, own);
      continue;
    }
    const auto sharded_from = [&](std::int64_t level) {
      return on_weight(id, axes, zero >= level ? Need::all : Need::none);
    };
    narrowing.layouts(held[0], sharded_from(3));
    if (candidates.storable[id] != kAbsent) narrowing.layouts(candidates.storable[id], sharded_from(3));
    if (!task_.load || !task_.load->tensors[id].trained) continue;
    narrowing.layouts(candidates.summable[id], sharded_from(2));
    narrowing.layouts(candidates.states[id], sharded_from(1));
  }
  return candidates;
}

}  // namespace shardwright
