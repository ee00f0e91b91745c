// The search space of a whole graph.
//
// Each node picks a strategy. A tensor that is an input, a weight, an output or pinned, or that has several readers,
// also picks a layout in which it is held. It moves from its producer's layout to the held one, and from there to
// what each reader needs; a needed copy dies at its reader. In training, so does a tensor that the backward pass reads
// and that may be worth keeping smaller than it is used: a weight's cast, or the input of a product.
#pragma once

#include <optional>
#include <vector>

#include "core/strategy/enumerate.h"
#include "planner/lower/task.h"
#include "planner/search/layout_table.h"

namespace shardwright {

// Nodes with the same binding and the same cuts have the same candidates. Each list has an entry for each choice.
struct NodeClass {
  std::vector<Strategy> strategies;
  std::vector<std::shared_ptr<const CallCost>> costs;
  std::vector<ChoicesId> inputs;  // kAbsent for those that are not used as tensors.
  std::vector<ChoicesId> outputs;

  // Set by with_gradients(), for nodes that have a backward pass.
  std::vector<Axes> equal_gradients;
  std::vector<ChoicesId> input_gradients;
  std::vector<ChoicesId> output_gradients;
};

// Copies share one table of layouts, which only grows.
struct Candidates {
  std::shared_ptr<LayoutTable> table;
  std::vector<std::shared_ptr<const NodeClass>> classes;
  std::vector<std::int32_t> class_of;  // By node.
  // By tensor: the layouts in which it may be held, in turn. There is a second where several readers can share one move
  // from a layout that is pinned, or that is kept for the backward pass.
  ById<TensorId, absl::InlinedVector<ChoicesId, 2>> held;
  // By tensor: for a weight, every layout in which it could be stored; otherwise kAbsent. For inference only a memory
  // limit makes one worth having that no reader needs.
  ById<TensorId, ChoicesId> storable;

  // The rest is for training, by tensor. For a trained weight: how its gradient may be split while it is accumulated,
  // and how the optimiser's state may be.
  ById<TensorId, ChoicesId> summable;
  ById<TensorId, ChoicesId> states;
  // Set by with_gradients(): the gradient's layout for each choice of `held`.
  ById<TensorId, absl::InlinedVector<ChoicesId, 2>> gradients;

  LayoutTable& layouts() const { return *table; }
  const NodeClass& of(std::int32_t node) const { return *classes[class_of[node]]; }
  ChoicesId needed(Socket reader) const { return of(reader.node).inputs[reader.index]; }
  ChoicesId produced(Socket producer) const { return of(producer.node).outputs[producer.index]; }
};

enum class Pinning : std::uint8_t {
  strict,
  loose,  // A pinned tensor may also take the layouts that it could without its pin.
};

Candidates find_candidates(const Task& task, const SearchSpace& space, Pinning pinning = Pinning::strict);

// All that pins of whole axes could add to those. A pin may have a split that only leaves ranks idle, and it gives its
// tensor a layout to pass through and to wait in. So here every tensor has one, and every split is tried. None if the
// graph or the mesh is too large for that.
std::optional<Candidates> thorough_candidates(const Task& task, SearchSpace space, Pinning pinning = Pinning::strict);

// How many entries the distinct tables of moves have.
std::size_t move_pairs(const Task& task, const Candidates& candidates);

}  // namespace shardwright
