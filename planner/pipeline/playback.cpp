#include "planner/pipeline/playback.h"

#include <stdexcept>

namespace shardwright {
namespace {

class Player {
 public:
  Player(std::span<const StageFigures> stages, std::span<const Hop> hops, const StepOptions& options)
      : stages_(stages),
        options_(options),
        ranks_(static_cast<std::int32_t>(stages.size()) / options.virtual_stages),
        hops_(stages.size()) {
    for (const Hop& hop : hops) {
      hops_[hop.to].push_back(hop);
      if (hop.has_gradient) hops_[hop.from].push_back(hop);
    }
  }

  // Once every rank is busy, each further round of microbatches adds the same, so only a few are played.
  double seconds(std::span<const double> closing) const {
    const std::int32_t played = played_microbatches(), round = 2 * ranks_;
    const double first = seconds_of(played, closing);
    if (played == options_.microbatches) return first;
    return first + (seconds_of(played + round, closing) - first) * (options_.microbatches - played) / round;
  }

  std::vector<std::int64_t> peaks() const {
    std::vector<std::int64_t> all;
    for (const std::vector<Turn>& own : turns(played_microbatches())) all.push_back(peak_of(own));
    return all;
  }

 private:
  std::int32_t played_microbatches() const {
    return options_.microbatches <= 10 * ranks_ ? options_.microbatches : 4 * ranks_ + options_.microbatches % ranks_;
  }

  std::vector<std::vector<Turn>> turns(std::int32_t microbatches) const {
    return turns_of(options_.schedule, ranks_, options_.virtual_stages, microbatches);
  }

  double duration(Turn turn) const {
    const StageTiming& timing = stages_[turn.stage].timing;
    const double deferred = defers_weights(options_.schedule) ? timing.weights : 0;
    if (turn.pass == Pass::forward) return timing.forward;
    return turn.pass == Pass::weights ? deferred : timing.each.seconds() - timing.forward - deferred;
  }

  // When each stage ended each microbatch going forward, and going back. Negative until it has.
  using Ends = std::vector<std::array<double, 2>>;

  // When what the turn reads has arrived. Negative if that is not yet known.
  double arrival(Turn turn, const Ends& ends) const {
    double latest = 0;
    for (const Hop& hop : hops_[turn.stage]) {
      const bool is_back = hop.from == turn.stage;
      if (turn.pass != (is_back ? Pass::backward : Pass::forward)) continue;
      const double sent = ends[turn.microbatch * stages_.size() + (is_back ? hop.to : hop.from)][is_back];
      if (sent < 0) return -1;
      latest = std::max(latest, sent + hop.seconds);
    }
    return latest;
  }

  double seconds_of(std::int32_t microbatches, std::span<const double> closing) const {
    const std::vector<std::vector<Turn>> all = turns(microbatches);
    Ends ends(stages_.size() * microbatches, {-1, -1});
    std::vector<std::size_t> next(ranks_);
    std::vector<double> begins(ranks_), clocks(ranks_);
    for (bool moves = true; std::exchange(moves, false);) {
      for (std::int32_t rank = 0; rank < ranks_; ++rank) {
        for (; next[rank] < all[rank].size(); ++next[rank], moves = true) {
          const Turn turn = all[rank][next[rank]];
          const double ready = arrival(turn, ends);
          if (ready < 0) break;
          if (next[rank] == 0) begins[rank] = ready;
          clocks[rank] = std::max(clocks[rank], ready) + duration(turn);
          if (turn.pass != Pass::weights)
            ends[turn.microbatch * stages_.size() + turn.stage][turn.pass == Pass::backward] = clocks[rank];
        }
      }
    }
    double step = 0;
    for (std::int32_t rank = 0; rank < ranks_; ++rank) {
      if (next[rank] < all[rank].size()) throw std::logic_error("a pipeline's schedule deadlocks");
      // zb-2p has no bubble only because a rank starts its next step without waiting for the later ones.
      const double begin = options_.schedule == Schedule::zero_bubble_2p ? begins[rank] : 0;
      step = std::max(step, clocks[rank] + closing[rank] - begin);
    }
    return step;
  }

  std::int64_t peak_of(const std::vector<Turn>& turns) const {
    std::int64_t held = 0, peak = 0;
    for (std::size_t stage = turns[0].stage; stage < stages_.size(); stage += ranks_)
      held += stages_[stage].memory.resident_bytes();
    const bool defers = defers_weights(options_.schedule);
    for (const Turn turn : turns) {
      const StageMemory& memory = stages_[turn.stage].memory;
      if (turn.pass == Pass::backward) held -= memory.kept_bytes;
      if (turn.pass == Pass::backward) peak = std::max(peak, held + memory.peak_bytes - memory.resident_bytes());
      if (turn.pass == Pass::forward) held += memory.kept_bytes;
      if (turn.pass != Pass::forward && defers)
        held += turn.pass == Pass::backward ? memory.deferred_bytes : -memory.deferred_bytes;
      peak = std::max(peak, held);
    }
    return peak;
  }

  std::span<const StageFigures> stages_;
  const StepOptions& options_;
  std::int32_t ranks_;
  std::vector<std::vector<Hop>> hops_;  // By the stage that waits for them.
};

}  // namespace

PipelineFigures play(std::span<const StageFigures> stages, std::span<const Hop> hops,
                     std::span<const double> tied_seconds, const StepOptions& options) {
  const std::size_t ranks = tied_seconds.size();
  const Player player(stages, hops, options);
  PipelineFigures figures{.busy_seconds = {tied_seconds.begin(), tied_seconds.end()}, .peak_bytes = player.peaks()};
  // What a rank does after its last turn: the reductions that did not hide, and the update.
  std::vector<double> closing = figures.busy_seconds;
  for (const double seconds : tied_seconds) figures.timing.exposed += seconds / static_cast<double>(ranks);
  for (std::size_t stage = 0; stage < stages.size(); ++stage) {
    const auto& [each, last, forward, weights] = stages[stage].timing;
    const Timing whole = each * (options.microbatches - 1) + last;
    closing[stage % ranks] += last.seconds() - each.seconds();
    figures.busy_seconds[stage % ranks] += whole.seconds();
    figures.timing = figures.timing + whole * (1 / static_cast<double>(ranks));
  }
  figures.timing.bubble = std::max(player.seconds(closing) - figures.timing.seconds(), 0.0);
  return figures;
}

}  // namespace shardwright
