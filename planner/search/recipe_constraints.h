// A recipe as constraints on the one search. They are stated on factors and digits, and so know no model:
//
// - `dp` splits the batch wherever there is one, and the weights as far as `zero` says.
// - `cp` splits the sequence wherever there is one, but in attention, where it may take the heads. It shards weights
//   as `dp` does.
// - `ep` pairs rows with experts in each call that dispatches them, and splits the experts' weights likewise.
// - `tp` splits a weight's own factors in each node that multiplies by it or looks rows up in it. It never splits the
//   batch, nor the residual stream's width, which is the dimension that the most weights share.
// - With `sequence_parallel`, `tp` splits the sequence of whatever has that width. It does nowhere else.
//
// Which product is split by columns and which by rows, and where the collectives go, is left to the search.
#pragma once

#include "planner/search/constraints.h"
#include "planner/training/batch.h"

namespace shardwright {

// The first three together are the mesh's axes.
struct RecipeAxes {
  Axes dp;
  Axes tp;
  Axes cp;
  Axes ep;  // Some of those of `dp` and `cp`.

  // Those along which the ranks have other tokens, and so may shard the weights.
  Axes data() const;
};

// A recipe with the five counts of ranks.
Recipe counts_of(const Task& task, const RecipeAxes& axes);
// Whether sequence parallelism is possible.
bool may_split_sequence(const Task& task, const RecipeAxes& axes);

// The ways to give the mesh's first axes to `dp` and the others to `tp`, with the most for `dp` first.
std::vector<RecipeAxes> recipe_axes_of(const Mesh& mesh);

class RecipeConstraints {
 public:
  // It refers to `task`.
  explicit RecipeConstraints(const Task& task);

  Candidates narrowed(Candidates candidates, const RecipeAxes& axes, std::int64_t zero, bool sequence_parallel) const;

 private:
  struct NodeFacts {
    Splits weight_factors;  // Of a product with a weight, or a look-up in one.
    Splits stream_factors;
  };

  Constraints on_node(std::int32_t node, const RecipeAxes& axes, std::int64_t zero, bool sequence_parallel) const;
  Constraints on_weight(TensorId weight, const RecipeAxes& axes, Constraint::Need sharding) const;

  const Task& task_;
  ById<TensorId, bool> is_weight_;
  ById<TensorId, bool> is_data_;  // It depends on an input. Every `dp` rank makes its own tables and masks.
  Trace batch_;
  Trace sequence_;
  ById<TensorId, Splits> stream_dims_;
  std::vector<NodeFacts> nodes_;
  ById<TensorId, bool> is_divided_;  // A weight that such a node reads.
  ById<TensorId, Splits> expert_dims_;
};

}  // namespace shardwright
