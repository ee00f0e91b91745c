// The memory of a plan for inference, counted one choice at a time in the order of the program.
//
// It sees what the solver's usages cannot, since that depends on several choices at once: the working copies of a move,
// and the constants that moves and calls share. Each move and call is emitted once by itself to find them. The count is
// the lowered program's but for rare cases, such as a carried tensor or one whose last reader is idle on that rank. So
// a plan that passes it must still be measured.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <absl/functional/function_ref.h>

#include "core/program/builder.h"
#include "planner/search/choices.h"

namespace shardwright {

// One rank's memory so far.
struct Tally {
  std::int64_t weight_bytes = 0;
  std::int64_t live_bytes = 0;
  std::int64_t most_live_bytes = 0;
  std::int64_t input_bytes = 0;  // All inputs are live at the start. It is counted only if some are never read.
  absl::InlinedVector<std::int32_t, 12> constants;  // The shared ones among the weights, in ascending order.
  // After a call: the tally if the rank drops it, as it does when the next turn's move does not read the result.
  std::shared_ptr<const Tally> if_dropped;

  // The least, whatever the next turn chooses.
  std::int64_t peak_bytes() const {
    return if_dropped ? if_dropped->peak_bytes() : weight_bytes + std::max(most_live_bytes, input_bytes);
  }
};

class MemoryCount {
 public:
  // It refers to all three. The graph has no bodies.
  MemoryCount(const Task& task, const Candidates& candidates, const Formulation& formulation);

  // Each variable has one turn. A turn reads the choices of its variable and of that one's earlier neighbours.
  std::size_t turns() const { return turns_.size(); }
  solver::VariableId variable_at(std::size_t turn) const { return turns_[turn].variable; }

  enum class Detail : std::uint8_t {
    tensors,  // Without working copies and constants, which is quick and never too much.
    all,
  };
  void advance(Tally& tally, Rank rank, std::size_t turn, const Choices& choices, Detail detail);

  // The least that weights and inputs add to rank 0's peak after that turn.
  std::int64_t least_to_come(std::size_t turn) const { return turns_[turn].least_to_come; }
  // Whether the first ends with no higher peak than the second, whatever follows.
  bool is_leaner(const Tally& tally, const Tally& other) const;
  // How many moves and calls have been emitted, which is most of the time taken.
  std::int64_t emitted() const { return std::ssize(demands_); }

 private:
  struct Turn {
    enum class Kind : std::uint8_t {
      load,   // An input or a weight. An input's turn comes at its first reader, though it was there from the start.
      share,  // The move to the second layout in which a tensor is held.
      call,   // With the moves of its operands.
      name,   // The move from the producer's layout to the first held one.
    };

    Kind kind;
    solver::VariableId variable;
    TensorId tensor = kAbsent;
    std::int64_t least_to_come = 0;
  };

  // What one move or call asks of a rank.
  struct Demand {
    std::int64_t weight_bytes = 0;  // Without the shared constants.
    std::int64_t rise = 0;          // The most that is live in it, less the operands that it reads.
    std::uint64_t unread = 0;       // A bit for each that it does not, as when this rank's results are empty.
    std::vector<std::int32_t> constants;
    bool gives_operand = false;  // A move that leaves this rank's shard as it is.
  };

  struct Operand {
    TensorType type;
    TensorId tensor;
    bool dies;
  };

  class RankTurn;

  Demand demand_of(std::span<const Operand> operands, absl::FunctionRef<ValueIds(Builder&, const ValueIds&)> emit);

  const Task& task_;
  const Candidates& candidates_;
  const Formulation& formulation_;
  std::vector<Turn> turns_;
  ById<TensorId, Socket> last_reader_;  // Of those that give something. A call whose results are all empty is not run.
  bool has_unread_input_ = false;
  absl::flat_hash_map<std::tuple<TensorId, LayoutId, Rank>, bool> droppable_;  // By the layout that is produced.
  // By kind of turn, rank, type or class, two choices, and a bit for each value that dies.
  absl::node_hash_map<std::tuple<Turn::Kind, Rank, std::int32_t, std::int32_t, std::int32_t, std::uint64_t>, Demand>
      demands_;
  absl::flat_hash_map<std::size_t, std::int32_t> constant_ids_;  // By fingerprint.
  std::vector<std::int64_t> constant_bytes_;
};

}  // namespace shardwright
