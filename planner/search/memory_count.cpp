#include "planner/search/memory_count.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "core/program/packing.h"
#include "cost/memory.h"
#include "reshard/emit_move.h"

namespace shardwright {
namespace {

constexpr std::uint64_t kAllOperands = ~std::uint64_t{0};

// Operands past the 64th are taken to be read, and to survive.
std::uint64_t bit_of(std::size_t operand) { return operand < 64 ? std::uint64_t{1} << operand : 0; }

bool gives_something(const BoundGraph& bound, std::int32_t node) {
  return std::ranges::any_of(bound.nodes[node].outputs, [&](TensorId output) {
    return output != kAbsent && (!is_known(bound.types[output].shape) || elements(bound.types[output].shape) > 0);
  });
}

}  // namespace

// One turn on one rank. It follows lower() and instantiate().
class MemoryCount::RankTurn {
 public:
  RankTurn(MemoryCount& count, Tally& tally, Rank rank, const Choices& choices, Detail detail)
      : count_(count),
        task_(count.task_),
        layouts_(count.candidates_.layouts()),
        tally_(tally),
        rank_(rank),
        choices_(choices),
        detail_(detail) {}

  void take(const Turn& turn) {
    const std::shared_ptr<const Tally> if_dropped = std::exchange(tally_.if_dropped, nullptr);
    switch (turn.kind) {
      case Turn::Kind::load: load(held(turn.tensor, 0)); break;
      case Turn::Kind::share: share(turn.tensor); break;
      case Turn::Kind::call: call_or_drop(turn.variable); break;
      case Turn::Kind::name: name(turn.tensor, if_dropped.get()); break;
    }
    tally_.most_live_bytes = std::max(tally_.most_live_bytes, tally_.live_bytes);
  }

 private:
  // A tensor in one layout.
  struct Shard {
    TensorId tensor;
    std::int32_t type;
    LayoutId layout;
  };

  Shard shard(TensorId tensor, Formulation::LayoutVariable of) const {
    return {tensor, layouts_[of.choices].type, layouts_[of.choices].layouts[choices_[of.variable]]};
  }
  Shard held(TensorId tensor, std::size_t i) const { return shard(tensor, count_.formulation_.held[tensor][i]); }
  Shard produced(TensorId tensor) const {
    const Socket producer = task_.uses[tensor].producer;
    return shard(tensor, {producer.node, count_.candidates_.produced(producer)});
  }
  Shard as_readers_find(TensorId tensor) const {
    const std::size_t count = count_.formulation_.held[tensor].size();
    return count == 0 ? produced(tensor) : held(tensor, count - 1);
  }

  const Layout& layout_of(Shard own) const { return layouts_.layout(own.type, own.layout); }
  TensorType local_type(Shard own) const {
    const TensorType& whole = layouts_.type(own.type);
    return {whole.dtype, local_shape(layout_of(own), whole.shape, rank_)};
  }
  std::int64_t bytes(Shard own) const { return bytes_of(local_type(own)); }
  // A stored tensor counts among the weights. So does a folded one, from which a shard is then sliced.
  std::int64_t live_bytes(Shard own) const {
    if (!task_.graph.is_constant(own.tensor)) return bytes(own);
    return task_.graph.folded[own.tensor] && bytes(own) < bytes_of(layouts_.type(own.type)) ? bytes(own) : 0;
  }
  bool is_unused(TensorId tensor) const {
    return count_.last_reader_[tensor].node == kAbsent && !task_.uses[tensor].is_output;
  }

  // Nothing, if only tensors are counted.
  template <typename Make>
  const Demand& demand(const decltype(demands_)::key_type& key, const Make& make) {
    static const Demand kNothing;
    if (detail_ == Detail::tensors) return kNothing;
    const auto found = count_.demands_.find(key);
    return (found == count_.demands_.end() ? count_.demands_.emplace(key, make()).first : found)->second;
  }

  void meet(const Demand& demand) {
    if (detail_ == Detail::tensors) return;
    tally_.most_live_bytes = std::max(tally_.most_live_bytes, tally_.live_bytes + demand.rise);
    tally_.weight_bytes += demand.weight_bytes;
    for (const std::int32_t constant : demand.constants) {
      auto* const place = std::ranges::lower_bound(tally_.constants, constant);
      if (place != tally_.constants.end() && *place == constant) continue;
      tally_.constants.insert(place, constant);
      tally_.weight_bytes += count_.constant_bytes_[constant];
    }
  }

  void load(Shard own) {
    const TensorId tensor = own.tensor;
    if (const auto& folded = task_.graph.folded[tensor]) {
      meet(demand({Turn::Kind::load, rank_, tensor, own.layout, 0, 0}, [&] {
        return count_.demand_of({}, [&](Builder& builder, const ValueIds&) {
          const Shape& shape = folded->type.shape;
          const ValueId part =
              shardwright::take(builder, builder.constant(*folded), local_indices(layout_of(own), shape, rank_),
                                local_indices({}, shape, rank_));
          return ValueIds{builder.name(part, tensor)};
        });
      }));
    } else if (task_.graph.is_constant(tensor)) {
      tally_.weight_bytes += bytes(own);
    } else {
      if (count_.has_unread_input_) tally_.input_bytes += bytes(own);
      if (!is_unused(tensor)) tally_.most_live_bytes += bytes(own);
    }
    if (!is_unused(tensor)) tally_.live_bytes += live_bytes(own);
  }

  // Of a move whose result nothing reads on this rank, only the collectives are left.
  const Demand& demand_of_move(Shard from, Shard to, bool frees, bool is_read) {
    const std::uint64_t dying = (frees ? 1 : 0) | (is_read ? 0 : 2);
    return demand({Turn::Kind::share, rank_, from.type, from.layout, to.layout, dying}, [&] {
      const TensorType& type = layouts_.type(from.type);
      const Move steps = plan_move(type, layout_of(from), layout_of(to), task_.machine);
      const Operand operand{local_type(from), from.tensor, frees};
      return count_.demand_of({&operand, 1}, [&](Builder& builder, const ValueIds& operands) {
        const ValueId result = emit_move(builder, operands[0], type.shape, layout_of(from), steps, rank_);
        return is_read ? ValueIds{result} : ValueIds();
      });
    });
  }

  // Returns whether it makes a copy. The operand, if it `dies`, then goes.
  bool move(Shard from, Shard to, bool dies) {
    if (from.layout == to.layout || (detail_ == Detail::tensors && bytes(from) == bytes(to))) return false;
    const std::int64_t freed = dies ? live_bytes(from) : 0;
    const Demand& own = demand_of_move(from, to, freed > 0, true);
    if (own.gives_operand) return false;
    meet_and_free(own, freed);
    tally_.live_bytes += bytes(to);
    return true;
  }

  void meet_and_free(const Demand& move, std::int64_t operand_bytes) {
    if (move.unread != 0) tally_.live_bytes -= operand_bytes;
    meet(move);
    if (move.unread == 0) tally_.live_bytes -= operand_bytes;
  }

  void share(TensorId tensor) {
    if (is_unused(tensor)) return;
    const Shard from = held(tensor, 0), to = held(tensor, 1);
    const bool is_output = task_.uses[tensor].is_output;
    if (!move(from, to, !is_output) && is_output && from.layout != to.layout && detail_ == Detail::all)
      tally_.live_bytes += bytes(to);
  }

  bool ignores_operand(Shard from, Shard to) {
    return from.layout != to.layout && demand_of_move(from, to, bytes(from) > 0, true).unread != 0;
  }

  // Whether it can be held in a layout that needs nothing of this rank's result.
  bool may_drop(TensorId tensor) {
    if (count_.formulation_.held[tensor].empty()) return false;
    const Shard from = produced(tensor);
    const auto ignores_it = [&](LayoutId to) { return ignores_operand(from, {tensor, from.type, to}); };
    const auto [entry, is_new] = count_.droppable_.try_emplace({tensor, from.layout, rank_});
    if (is_new)
      entry->second = std::ranges::any_of(layouts_[count_.formulation_.held[tensor][0].choices].layouts, ignores_it);
    return entry->second;
  }

  void name(TensorId tensor, const Tally* if_dropped) {
    const Shard from = produced(tensor), to = held(tensor, 0);
    if (if_dropped && ignores_operand(from, to)) {
      tally_ = *if_dropped;
      tally_.live_bytes += bytes(from);
    }
    move(from, to, true);
    if (is_unused(tensor)) tally_.live_bytes -= bytes(to);
  }

  // Whether nothing needs what its readers find, after this one.
  bool is_last(TensorId tensor, Socket reader) const {
    const Socket last = count_.last_reader_[tensor];
    if (last.node != reader.node || last.index != reader.index) return false;
    return !task_.uses[tensor].is_output || as_readers_find(tensor).layout != held(tensor, 0).layout;
  }

  // Rank 0 drops nothing worth counting: it has the longest shards, and keeps its addend of a pending sum.
  void call_or_drop(std::int32_t index) {
    const auto& outputs = task_.graph.nodes[index].outputs;
    std::shared_ptr<Tally> if_dropped;
    if (rank_ != 0 && outputs.size() == 1 && may_drop(outputs[0])) {
      if_dropped = std::make_shared<Tally>(tally_);
      RankTurn(count_, *if_dropped, rank_, choices_, detail_).call(index, false);
    }
    call(index, true);
    tally_.if_dropped = std::move(if_dropped);
  }

  void call(std::int32_t index, bool is_read) {
    const BoundNode& node = task_.graph.nodes[index];
    const NodeClass& own = count_.candidates_.of(index);
    const std::uint64_t unread = demand_of_call(index, kAllOperands, is_read).unread;
    absl::InlinedVector<TensorId, 4> borrowed;  // Read as they are, so that no move may free them.
    std::uint64_t surviving = 0;
    std::int64_t change = 0;
    for (int i = 0, operand = 0; i < node.inputs.size(); ++i) {
      const TensorId tensor = node.inputs[i];
      if (tensor == kAbsent) continue;
      const std::uint64_t bit = bit_of(operand++);
      const Shard from = as_readers_find(tensor), to = shard(tensor, {index, own.inputs[i]});
      const bool ends = is_last(tensor, {index, i}), is_borrowed = std::ranges::count(borrowed, tensor) > 0;
      const std::int64_t last_bytes = ends ? live_bytes(from) : 0;
      if (unread & bit) {
        const std::int64_t freed = is_borrowed ? 0 : last_bytes;
        meet_and_free(demand_of_move(from, to, freed > 0, false), freed);
        change -= last_bytes - freed;
        continue;
      }
      const bool copies = move(from, to, ends && !is_borrowed);
      if (!copies) borrowed.push_back(tensor);
      const std::int64_t freed = (copies ? bytes(to) : 0) + (is_borrowed || !copies ? last_bytes : 0);
      if (freed == 0) surviving |= bit;
      change -= freed;
    }
    meet(demand_of_call(index, ~surviving, is_read));
    for (const TensorId output : node.outputs) {
      if (is_read && output != kAbsent && !(is_unused(output) && count_.formulation_.held[output].empty()))
        change += bytes(produced(output));
    }
    tally_.live_bytes += change;
  }

  const Demand& demand_of_call(std::int32_t index, std::uint64_t dying, bool is_read) {
    return demand({Turn::Kind::call, rank_, count_.candidates_.class_of[index], choices_[index], is_read, dying},
                  [&] { return emitted_call(index, dying, is_read); });
  }

  Demand emitted_call(std::int32_t index, std::uint64_t dying, bool is_read) const {
    const BoundNode& node = task_.graph.nodes[index];
    const NodeClass& own = count_.candidates_.of(index);
    std::vector<Operand> operands;
    for (int i = 0; i < node.inputs.size(); ++i) {
      const TensorId tensor = node.inputs[i];
      if (tensor == kAbsent) continue;
      const bool dies = (dying & bit_of(operands.size())) != 0;
      operands.push_back({local_type(shard(tensor, {index, own.inputs[i]})), tensor, dies});
    }
    return count_.demand_of(operands, [&](Builder& builder, const ValueIds& present) {
      ValueIds all;
      const ValueId* next = present.begin();
      for (const TensorId tensor : node.inputs) all.push_back(tensor == kAbsent ? ValueId{kAbsent} : *next++);
      const Binding& binding = task_.graph.binding_of(node);
      ValueIds results =
          emit_call(builder, {binding.call, binding.map, own.strategies[choices_[index]], rank_, node.node}, all);
      if (!is_read) results.clear();
      for (std::size_t i = 0; i < results.size(); ++i)
        results[i] = node.outputs[i] == kAbsent ? ValueId{kAbsent} : builder.name(results[i], node.outputs[i]);
      return results;
    });
  }

  MemoryCount& count_;
  const Task& task_;
  const LayoutTable& layouts_;
  Tally& tally_;
  Rank rank_;
  const Choices& choices_;
  Detail detail_;
};

MemoryCount::MemoryCount(const Task& task, const Candidates& candidates, const Formulation& formulation)
    : task_(task), candidates_(candidates), formulation_(formulation), last_reader_(task.uses.size()) {
  for (TensorId tensor{}; tensor < task.uses.size(); ++tensor) {
    for (const Socket reader : task.uses[tensor].readers) {
      if (gives_something(task.graph, reader.node)) last_reader_[tensor] = reader;
    }
  }
  has_unread_input_ =
      std::ranges::any_of(task.graph.inputs, [&](TensorId input) { return last_reader_[input].node == kAbsent; });
  std::vector<bool> has_turn(formulation.problem.variables.size());
  const auto add = [&](TensorId tensor, std::size_t count) {
    if (tensor == kAbsent) return;
    const Turn::Kind first = task.uses[tensor].producer.node == kAbsent ? Turn::Kind::load : Turn::Kind::name;
    for (std::size_t i = 0; i < std::min(count, formulation.held[tensor].size()); ++i) {
      const solver::VariableId variable = formulation.held[tensor][i].variable;
      if (!has_turn[variable]) turns_.push_back({i == 0 ? first : Turn::Kind::share, variable, tensor});
      has_turn[variable] = true;
    }
  };
  for (std::int32_t node = 0; node < task.graph.nodes.size(); ++node) {
    for (const TensorId input : task.graph.nodes[node].inputs) add(input, 2);
    turns_.push_back({Turn::Kind::call, node});
    for (const TensorId output : task.graph.nodes[node].outputs) add(output, 1);
  }
  for (TensorId tensor{}; tensor < formulation.held.size(); ++tensor) add(tensor, 2);

  std::int64_t to_come = 0;
  for (Turn& turn : turns_ | std::views::reverse) {
    turn.least_to_come = to_come;
    if (turn.kind != Turn::Kind::load || last_reader_[turn.tensor].node == kAbsent) continue;
    const LayoutChoices& own = candidates.layouts()[formulation.held[turn.tensor][0].choices];
    std::int64_t least = std::numeric_limits<std::int64_t>::max();
    for (const LayoutId layout : own.layouts) least = std::min(least, candidates.layouts().bytes(own.type, layout));
    to_come += least;
  }
}

void MemoryCount::advance(Tally& tally, Rank rank, std::size_t turn, const Choices& choices, Detail detail) {
  RankTurn(*this, tally, rank, choices, detail).take(turns_[turn]);
}

bool MemoryCount::is_leaner(const Tally& tally, const Tally& other) const {
  if (tally.if_dropped && !is_leaner(*tally.if_dropped, *other.if_dropped)) return false;
  std::int64_t excess = tally.weight_bytes - other.weight_bytes +
                        std::max({tally.live_bytes - other.live_bytes, tally.most_live_bytes - other.most_live_bytes,
                                  tally.input_bytes - other.input_bytes});
  // It may yet need those that only the other has.
  for (const std::int32_t constant : other.constants) {
    if (excess > 0) break;
    if (!std::ranges::binary_search(tally.constants, constant)) excess += constant_bytes_[constant];
  }
  return excess <= 0;
}

MemoryCount::Demand MemoryCount::demand_of(std::span<const Operand> operands,
                                           absl::FunctionRef<ValueIds(Builder&, const ValueIds&)> emit) {
  Builder builder;
  ValueIds ids;
  for (const Operand& operand : operands) ids.push_back(builder.name(builder.input(operand.type), operand.tensor));
  const ValueIds results = emit(builder, ids);
  std::vector<ValueId> outputs;
  std::ranges::copy_if(results, std::back_inserter(outputs), [](ValueId result) { return result != kAbsent; });
  RankProgram program = std::move(builder).finish(outputs);
  Demand demand{.gives_operand = results == ids};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const auto reads = [&](const Instruction& each) { return std::ranges::count(each.operands, ids[i]) > 0; };
    if (std::ranges::count(outputs, ids[i]) == 0 && std::ranges::none_of(program.instructions, reads)) {
      demand.unread |= bit_of(i);
      program.values[ids[i]].type.shape = {0};
    }
    demand.rise -= bytes_of(program.values[ids[i]].type);
    if (!operands[i].dies) program.outputs.push_back(ids[i]);
  }

  const Memory memory = memory_of(program);
  const Overhead overhead = task_.overhead ? task_.overhead(program, nullptr) : Overhead();
  demand.rise += memory.live_bytes + (overhead.bytes_by_moment.empty() ? 0 : overhead.bytes_by_moment[0]);
  demand.weight_bytes = memory.weight_bytes + overhead.constant_bytes;
  for (const auto& [fingerprint, bytes] : overhead.shared) {
    const auto [entry, is_new] = constant_ids_.try_emplace(fingerprint, constant_bytes_.size());
    if (is_new) constant_bytes_.push_back(bytes);
    if (bytes > 0) demand.constants.push_back(entry->second);
    demand.weight_bytes -= bytes;
  }
  return demand;
}

}  // namespace shardwright
