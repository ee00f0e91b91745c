#include "planner/step/buckets.h"

namespace shardwright {
namespace {

using StepIds = std::vector<std::int32_t>;

template <typename Predicate>
bool reads_any(const Step& step, const Predicate& holds) {
  return std::ranges::any_of(step.operands, [&](ValueId id) { return id != kAbsent && holds(id); });
}

// By window: its gathers, and the steps that they depend on, such as the cast of a weight's shard. They read nothing
// but weights, so they can run at any time. Gathers that do not depend on each other are neighbours.
std::vector<StepIds> gathers_by_window(const StepProgram& program) {
  std::vector<StepIds> windows(program.steps.back().window + 2);
  std::vector<bool> is_needed(program.values.size());
  for (auto index = static_cast<std::int32_t>(program.steps.size()); index-- > 0;) {
    const Step& step = program.steps[index];
    const bool gathers = step.is_transfer() && step.purpose == Purpose::gather && is_bucketed(step);
    const bool feeds = std::ranges::any_of(step.results, [&](ValueId id) { return id != kAbsent && is_needed[id]; });
    if (step.phase == Phase::setup || (!gathers && !feeds)) continue;
    windows[step.window].push_back(index);
    for (const ValueId id : step.operands) {
      if (id != kAbsent) is_needed[id] = true;
    }
  }
  std::vector<std::int32_t> transfers_behind(program.values.size());
  const auto depth = [&](const Step& step) {
    std::int32_t most = 0;
    for (const ValueId id : step.operands) most = std::max(most, id == kAbsent ? 0 : transfers_behind[id]);
    return most;
  };
  for (StepIds& window : windows) {
    std::ranges::reverse(window);
    for (const std::int32_t index : window) {
      const Step& step = program.steps[index];
      for (const ValueId id : step.results) {
        if (id != kAbsent) transfers_behind[id] = depth(step) + step.is_transfer();
      }
    }
    std::ranges::stable_sort(window, {}, [&](std::int32_t index) {
      return std::pair(depth(program.steps[index]), program.steps[index].is_transfer());
    });
  }
  return windows;
}

class Bucketer {
 public:
  Bucketer(const StepProgram& program, bool overlap)
      : program_(program),
        overlap_(overlap),
        gathers_(gathers_by_window(program)),
        is_issued_(program.steps.size()),
        is_put_off_(program.values.size()),
        bucket_of_(program.values.size(), kAbsent) {
    steps_.reserve(program.steps.size() + 4 * gathers_.size());
  }

  std::vector<Step> reordered() && {
    const Step* previous = nullptr;
    for (std::int32_t index = 0; index < program_.steps.size(); ++index) {
      const Step& step = program_.steps[index];
      moment_ = step.moment;
      origin_ = step.origin;
      if (step.phase == Phase::setup) {
        issue(index);
        continue;
      }
      if (!previous || step.window != previous->window) open_window(step);
      if (step.chunks > 1 && (!previous || previous->chunks == 1)) wait_before_loop(index);
      previous = &step;
      if (is_issued_[index]) continue;
      must_wait_for_window(step) ? put_off(index) : issue(index);
    }
    open_bucket_ = kAbsent;
    drain();
    return std::move(steps_);
  }

 private:
  bool must_wait_for_window(const Step& step) const {
    if (step.is_transfer() && is_bucketed(step)) return true;
    const auto is_late = [&](ValueId id) {
      return is_put_off_[id] ||
             (bucket_of_[id] != kAbsent && program_.values[id].content == StepValue::Content::gradient);
    };
    return step.phase != Phase::update && reads_any(step, is_late);
  }

  void put_off(std::int32_t index) {
    put_off_.push_back(index);
    for (const ValueId id : program_.steps[index].results) {
      if (id != kAbsent) is_put_off_[id] = true;
    }
  }

  void open_window(const Step& first) {
    open_bucket_ = first.phase == Phase::update ? kAbsent : first.node_bucket;
    overlap_&& first.phase != Phase::update ? issue_reductions() : drain();
    const bool prefetches = overlap_ && first.window != program_.turning_window;
    for (; next_gathers_ <= first.window + prefetches; ++next_gathers_) {
      for (const std::int32_t index : gathers_[next_gathers_]) issue(index);
    }
    if (!overlap_) wait_for_all();
  }

  // Issues the steps that were put off, as far as they do not depend on a transfer that only now starts.
  void issue_reductions() {
    StepIds transfers;
    for (const std::int32_t index : std::exchange(put_off_, {})) {
      if (is_in_open_bucket(index) || reads_any(program_.steps[index], [&](ValueId id) { return is_put_off_[id]; })) {
        put_off_.push_back(index);
      } else if (program_.steps[index].is_transfer()) {
        transfers.push_back(index);
      } else {
        issue(index);
      }
    }
    std::ranges::stable_sort(transfers, {}, [&](std::int32_t index) { return bucket_key(program_.steps[index]); });
    for (const std::int32_t index : transfers) issue(index);
    if (transfers.empty()) return;
    if (!overlap_) wait_for_all();
    if (steps_.back().action == Action::start && steps_.back().phase == Phase::update) wait(steps_.back().bucket);
  }

  void drain() {
    while (!std::ranges::all_of(put_off_, [&](std::int32_t index) { return is_in_open_bucket(index); }))
      issue_reductions();
  }

  bool is_in_open_bucket(std::int32_t index) const {
    return program_.steps[index].phase == Phase::last_microbatch && program_.steps[index].node_bucket == open_bucket_;
  }

  void wait_before_loop(std::size_t first) {
    for (std::size_t index = first; index < program_.steps.size() && program_.steps[index].chunks > 1; ++index)
      wait_for_operands(program_.steps[index]);
  }

  void wait_for_operands(const Step& step) {
    for (const ValueId id : step.operands) {
      if (id != kAbsent && bucket_of_[id] != kAbsent) wait(bucket_of_[id]);
    }
  }

  void wait_for_all() {
    for (; next_wait_ < waits_.size(); ++next_wait_) {
      if (!waits_[next_wait_].operands.empty()) wait(next_wait_);
    }
  }

  void wait(std::int32_t bucket) {
    Step step = waits_[bucket];
    waits_[bucket].operands.clear();
    for (const ValueId id : step.operands) bucket_of_[id] = kAbsent;
    step.moment = moment_;
    step.origin = origin_;
    steps_.push_back(std::move(step));
  }

  void issue(std::int32_t index) {
    Step step = program_.steps[index];
    is_issued_[index] = true;
    wait_for_operands(step);
    for (const ValueId id : step.results) {
      if (id != kAbsent) is_put_off_[id] = false;
    }
    step.moment = moment_;
    step.origin = origin_;
    if (step.is_transfer() && is_bucketed(step)) start(step);
    steps_.push_back(std::move(step));
  }

  void start(Step& step) {
    const bool joins =
        !steps_.empty() && steps_.back().action == Action::start && bucket_key(steps_.back()) == bucket_key(step);
    step.action = Action::start;
    step.bucket = static_cast<std::int32_t>(waits_.size()) - joins;
    if (!joins) {
      waits_.push_back({.action = Action::wait,
                        .phase = step.phase,
                        .purpose = step.purpose,
                        .window = step.window,
                        .bucket = step.bucket});
    }
    waits_.back().operands.push_back(step.results[0]);
    bucket_of_[step.results[0]] = step.bucket;
  }

  const StepProgram& program_;
  bool overlap_;
  std::vector<StepIds> gathers_;
  std::int32_t next_gathers_ = 0;       // The first window whose gathers have not been issued.
  std::int32_t open_bucket_ = kAbsent;  // Its accumulators are reduced together, once its last unit has gone back.
  StepIds put_off_;
  std::vector<bool> is_issued_;          // By step.
  std::vector<bool> is_put_off_;         // By value.
  std::vector<std::int32_t> bucket_of_;  // By value, while it is in flight.
  std::vector<Step> waits_;              // By bucket. One that has been issued has no operands left.
  std::int32_t next_wait_ = 0;           // All before it have been issued.
  std::vector<Step> steps_;
  // The moment and the origin of the step at which the pass stands, which steps that it moves there take on.
  std::int32_t moment_ = 0;
  std::int32_t origin_ = 0;
};

}  // namespace

void bucket_weights(StepProgram& program, bool overlap) { program.steps = Bucketer(program, overlap).reordered(); }

}  // namespace shardwright
