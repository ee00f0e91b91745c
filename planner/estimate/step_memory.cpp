#include "planner/estimate/step_memory.h"

#include <cmath>
#include <numeric>
#include <set>

#include "planner/step/lifetimes.h"
#include "planner/step/work.h"

namespace shardwright {
namespace {

// The most that a move holds besides its operand and its result, for the whole batch.
std::int64_t intermediate_bytes(const TensorType& type, const Move& move) {
  std::int64_t most = 0;
  for (std::size_t i = 0; i + 1 < move.size(); ++i)
    most = std::max(most, bytes_of({type.dtype, local_shape(move[i].result, type.shape, 0)}));
  return most;
}

class StepMemory {
 public:
  StepMemory(const Task& task, const StepProgram& program)
      : task_(task), program_(program), lives_(lifetimes_of(program)), totals_(program.steps.size() + 1) {
    for (ValueId id = 0; id < lives_.size(); ++id) {
      const std::int64_t bytes = held_for(program.values[id]);
      totals_[lives_[id].begin] += bytes;
      totals_[lives_[id].end] -= bytes;
    }
    totals_.pop_back();
    std::partial_sum(totals_.begin(), totals_.end(), totals_.begin());
    for (std::size_t index = 0; index < totals_.size(); ++index) totals_[index] += working_bytes(program.steps[index]);
    peak_step_ = static_cast<std::int32_t>(std::ranges::max_element(totals_) - totals_.begin());
  }

  StepPeak peak() const {
    StepPeak peak{totals_[peak_step_], totals_[peak_step_], peak_step_};
    for (ValueId id = 0; id < lives_.size(); ++id) {
      const StepValue& value = program_.values[id];
      if (is_live_at_peak(id) && (value.is_resident || task_.load->tensors[value.tensor].is_weight))
        peak.activation_bytes -= held_for(value);
    }
    return peak;
  }

  StageMemory of_stage() const {
    StageMemory memory{.peak_bytes = totals_[peak_step_], .deferred_bytes = deferred_bytes()};
    const auto is_turn = [&](const Step& step) { return takes_output(program_, step); };
    const std::int64_t turn = std::ranges::find_if(program_.steps, is_turn) - program_.steps.begin();
    const std::int64_t back = turn + std::ranges::count_if(program_.steps, is_turn);
    for (ValueId id = 0; id < lives_.size(); ++id) {
      const StepValue& value = program_.values[id];
      if (!value.is_resident && (lives_[id].begin >= turn || lives_[id].end <= back)) continue;
      if (value.storage != kAbsent) continue;
      (!value.is_resident                            ? memory.kept_bytes
       : value.content == StepValue::Content::tensor ? memory.weight_bytes
                                                     : memory.optimizer_bytes) += held_for(value);
    }
    return memory;
  }

  Footprint footprint() const {
    Footprint footprint{.peak_bytes = totals_[peak_step_]};
    std::map<TensorId, std::int64_t> live;
    for (ValueId id = 0; id < lives_.size(); ++id) {
      const StepValue& value = program_.values[id];
      if (!is_live_at_peak(id)) continue;
      (!value.is_resident                            ? live[value.tensor]
       : value.content == StepValue::Content::tensor ? footprint.weight_bytes
                                                     : footprint.optimizer_bytes) += held_for(value);
    }
    if (const std::int64_t bytes = working_bytes(program_.steps[peak_step_]); bytes > 0) live[kAbsent] = bytes;
    for (const auto& [tensor, bytes] : live) footprint.live.push_back({tensor, bytes});

    std::vector<std::int64_t>& curve = footprint.total_by_moment;
    curve.resize(2 * task_.graph.nodes.size());
    for (std::size_t index = 0; index < totals_.size(); ++index) {
      std::int64_t& most = curve[program_.steps[index].moment];
      most = std::max(most, totals_[index]);
    }
    // A node without a backward pass has no step at its moment.
    for (std::size_t moment = 1; moment < curve.size(); ++moment)
      curve[moment] = curve[moment] > 0 ? curve[moment] : curve[moment - 1];
    return footprint;
  }

 private:
  std::int64_t deferred_bytes() const {
    const std::vector<ValueId> owners = owners_of(program_);
    std::set<ValueId> read;
    for (const Step& step : program_.steps) {
      if (step.chunks > 1 || share_for_weights(task_, program_, step) == 0) continue;
      for (const ValueId id : step.operands) {
        if (id != kAbsent && !task_.load->tensors[program_.values[id].tensor].is_weight) read.insert(owners[id]);
      }
    }
    std::int64_t bytes = 0;
    for (const ValueId id : read) bytes += held_for(program_.values[id]);
    return bytes;
  }

  bool is_live_at_peak(ValueId id) const { return lives_[id].begin <= peak_step_ && peak_step_ < lives_[id].end; }

  std::int64_t with_fragmentation(double bytes) const {
    return std::llround(bytes * (1 + task_.machine.runtime().fragmentation));
  }

  std::int64_t held_for(const StepValue& value) const {
    return value.is_resident ? value.bytes : with_fragmentation(static_cast<double>(value.bytes));
  }

  std::int64_t working_bytes(const Step& step) const {
    if (step.node != kAbsent) {
      const Work& work = program_.works[step.work];
      const CallCost& cost = *program_.costs[step.node];
      return work.workspace > 0 || cost.workspace_bytes > 0
                 ? with_fragmentation(kernel_cost(task_, work, cost).workspace_bytes)
                 : 0;
    }
    if (!step.is_transfer()) return 0;
    const StepValue& value = program_.values[step.results[0]];
    if (value.storage != kAbsent) return 0;  // It works in place.
    const std::int64_t whole = intermediate_bytes(task_.graph.types[value.tensor], *program_.moves[step.move]);
    return with_fragmentation(value.scale * static_cast<double>(whole));
  }

  const Task& task_;
  const StepProgram& program_;
  std::vector<Interval> lives_;
  std::vector<std::int64_t> totals_;  // By step.
  std::int32_t peak_step_ = 0;
};

}  // namespace

StepPeak step_peak(const Task& task, const StepProgram& program) { return StepMemory(task, program).peak(); }

StageMemory stage_memory(const Task& task, const StepProgram& program) { return StepMemory(task, program).of_stage(); }

Footprint step_footprint(const Task& task, const StepProgram& program) { return StepMemory(task, program).footprint(); }

}  // namespace shardwright
