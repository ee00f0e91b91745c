#include "planner/step_search/tuning.h"

#include <cmath>

namespace shardwright {
namespace {

class Tuner {
 public:
  Tuner(Trials& trials, std::shared_ptr<const Assignment> layouts, const Freedom& freedom, const Trial& rival)
      : trials_(trials),
        layouts_(std::move(layouts)),
        freedom_(freedom),
        counts_(microbatch_counts(trials, freedom, trials.rows_per_rank(*layouts_))),
        to_beat_(trials.fits(rival) ? rival.seconds() : std::numeric_limits<double>::infinity()) {}

  Trial best() && {
    if (const Trial fastest = run(freedom_.fastest()); trials_.fits(fastest) || is_hopeless(fastest)) return best_;
    StepOptions options = freedom_.fastest();
    if (may_chunk_loss(trials_, freedom_)) options.loss_chunks = kLossChunks;
    climb_levels(options);
    if (!trials_.fits(best_)) return best_;
    if (best_.options.loss_chunks > 1) {
      options = best_.options;
      options.loss_chunks = 1;
      run(options);
    }
    return best_;
  }

 private:
  Trial run(const StepOptions& options) {
    const auto known = std::ranges::find(tried_, options, &Trial::options);
    if (known != tried_.end()) return *known;
    const Trial& trial = tried_.emplace_back(trials_.run(layouts_, options));
    trials_.keep_better(best_, trial);
    if (trials_.fits(trial)) to_beat_ = std::min(to_beat_, trial.seconds());
    return trial;
  }

  // Whether options that only add to its time can be left untried.
  bool is_hopeless(const Trial& trial) const { return trial.seconds() >= to_beat_; }

  void climb_levels(StepOptions options) {
    using enum Recompute;
    for (const Recompute level : recompute_levels(trials_, freedom_)) {
      options.recompute = level;
      const Trial fewest = run(options);
      const bool may_spare = freedom_.is_beyond_recipes && !freedom_.recompute && level != none;
      if (is_hopeless(fewest) && !trials_.fits(fewest) && !may_spare) return;
      const Trial fitting = fewest_microbatches(fewest, may_spare);
      if (may_spare && trials_.fits(fitting)) spare_layers(fitting);
      if (is_hopeless(fewest)) return;
    }
  }

  // The first trial that fits as microbatches are added, or else the last one made.
  Trial fewest_microbatches(Trial trial, bool goes_on) {
    while (!trials_.fits(trial) && (goes_on || !is_hopeless(trial)) && trial.options.microbatches < counts_.back()) {
      StepOptions options = trial.options;
      const auto room = static_cast<double>(trials_.limit() - (trial.peak.bytes - trial.peak.activation_bytes));
      const double needed = static_cast<double>(trial.peak.activation_bytes) * options.microbatches;
      const auto suffices = [&](std::int32_t count) { return count > options.microbatches && needed <= room * count; };
      // Where no count would do, the leanest is still tried, unless another plan is known to fit.
      const auto next = std::ranges::find_if(counts_, suffices);
      if (next == counts_.end() && std::isfinite(to_beat_)) break;
      options.microbatches = next == counts_.end() ? counts_.back() : *next;
      trial = run(options);
    }
    return trial;
  }

  // Each layer that is spared adds about as much to the peak, so two trials show how many can be.
  void spare_layers(const Trial& all) {
    constexpr int kMostTries = 3;
    const std::int32_t layers = trials_.task().load->layers;
    StepOptions options = all.options;
    options.recompute = options.recompute == Recompute::full ? Recompute::selective : Recompute::none;
    const Trial none = run(options);
    if (trials_.fits(none) || is_hopeless(none)) return;
    const double share =
        static_cast<double>(none.peak.bytes - trials_.limit()) / static_cast<double>(none.peak.bytes - all.peak.bytes);
    if (none.seconds() + share * (all.seconds() - none.seconds()) >= to_beat_) return;
    options = all.options;
    const auto first = static_cast<std::int32_t>(std::ceil(share * layers));
    for (std::int32_t count = first; count < std::min(first + kMostTries, layers); ++count) {
      options.recomputed_layers = count;
      if (trials_.fits(run(options))) return;
    }
  }

  Trials& trials_;
  std::shared_ptr<const Assignment> layouts_;
  const Freedom& freedom_;
  std::vector<std::int32_t> counts_;
  double to_beat_;
  std::vector<Trial> tried_;
  Trial best_;
};

}  // namespace

std::vector<std::int32_t> microbatch_counts(const Trials& trials, const Freedom& freedom, std::int64_t rows) {
  if (freedom.microbatches || trials.couples_rows()) return {freedom.microbatches.value_or(1)};
  std::vector<std::int32_t> counts;
  for (std::int32_t count = 1; count <= std::min<std::int64_t>(rows, kMostMicrobatches); ++count) {
    if (rows % count == 0) counts.push_back(count);
  }
  return counts;
}

bool may_chunk_loss(const Trials& trials, const Freedom& freedom) {
  const Workload& load = *trials.task().load;
  return freedom.is_beyond_recipes && load.training.execution.loops && load.loss_start != kAbsent &&
         !trials.couples_rows();
}

std::vector<Recompute> recompute_levels(const Trials& trials, const Freedom& freedom) {
  using enum Recompute;
  if (freedom.recompute) return {*freedom.recompute};
  std::vector<Recompute> levels;
  for (const Recompute level : {none, attention, selective, full}) {
    if ((level != attention || trials.has_scores()) && freedom.choices.admit({.recompute = level}))
      levels.push_back(level);
  }
  return levels;
}

Trial tune(Trials& trials, const std::shared_ptr<const Assignment>& layouts, const Freedom& freedom,
           const Trial& rival) {
  return Tuner(trials, layouts, freedom, rival).best();
}

StepOptions leanest_options(const Trials& trials, const Freedom& freedom, std::int64_t rows) {
  return {microbatch_counts(trials, freedom, rows).back(), freedom.recompute.value_or(Recompute::full), std::nullopt,
          may_chunk_loss(trials, freedom) ? kLossChunks : 1, freedom.buckets};
}

}  // namespace shardwright
