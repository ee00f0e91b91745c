// The lowered program. There is one for all ranks: its sizes, offsets and groups are functions of the mesh
// coordinates, and only instantiate() makes them numbers.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "planner/lower/task.h"
#include "reshard/move.h"

namespace shardwright {

struct Program {
  // A tensor in one layout.
  struct Value {
    TensorId tensor;
    Layout layout;
    bool named = false;  // The one that bears the tensor's name.
  };

  // An input, a stored tensor or a folded constant.
  struct Load {
    ValueId result;
  };
  struct Transfer {
    ValueId operand;
    ValueId result;
    std::shared_ptr<const Move> move;
    Socket reader;  // If it makes a copy for one.
  };
  struct Compute {
    std::int32_t node;  // In BoundGraph::nodes.
    Strategy strategy;
    ValueIds operands;
    ValueIds results;
    std::shared_ptr<const CallCost> cost;
  };

  struct Step {
    std::variant<Load, Transfer, Compute> action;
    std::int32_t moment;  // The node that it prepares for, computes or follows.
  };

  std::vector<Value> values;
  std::vector<Step> steps;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

// Emits exactly the moves that the search costed.
Program lower(const BoundGraph& bound, const Assignment& assignment, const Machine& machine);

RankProgram instantiate(const Program& program, const BoundGraph& bound, Rank rank);

// With the dynamic dimensions at their typical values: for counting and tiling, not for running.
RankProgram instantiate_typical(const Program& program, const BoundGraph& bound, Rank rank);

// The same with each value flat, and as large as at the longest lengths: only for counting memory. None if no length is
// longer than its typical value.
std::optional<RankProgram> instantiate_longest(const Program& program, const BoundGraph& bound, Rank rank);

// An all-reduce by which the ranks find the whole of a length that is split, before any other collective.
struct LengthExchange {
  TensorId input;
  Axes group;
  Cost cost;
};

Cost length_exchange_cost(const Axes& group, const Machine& machine);
std::vector<LengthExchange> length_exchanges(const Program& program, const BoundGraph& bound, const Machine& machine);

}  // namespace shardwright
