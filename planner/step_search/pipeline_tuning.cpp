#include "planner/step_search/pipeline_tuning.h"

#include <ranges>

#include "core/support/refusal.h"

namespace shardwright {
namespace {

class PipelineTuner {
 public:
  PipelineTuner(Trials& trials, std::shared_ptr<const Assignment> layouts, const Freedom& freedom, const Trial& rival)
      : trials_(trials),
        layouts_(std::move(layouts)),
        freedom_(freedom),
        choices_(freedom.choices),
        counts_(microbatch_counts(trials, freedom, trials.rows_per_rank(*layouts_))),
        to_beat_(trials.fits(rival) ? rival.seconds() : std::numeric_limits<double>::infinity()) {}

  Trial best() && {
    StepOptions options = freedom_.fastest();
    for (const Recompute level : recompute_levels(trials_, freedom_)) {
      options.recompute = level;
      if (!try_schedules(options)) break;
    }
    if (!freedom_.is_beyond_recipes) return best_;
    if (may_chunk_loss(trials_, freedom_)) {
      options = best_.options;
      options.loss_chunks = kLossChunks;
      run(options);
    }
    if (!freedom_.recompute && best_.options.recompute != Recompute::none && trials_.fits(best_)) spare_layers();
    return best_;
  }

 private:
  Trial run(const StepOptions& options) {
    Trial trial = trials_.run(layouts_, options);
    trials_.keep_better(best_, trial);
    if (trials_.fits(trial)) to_beat_ = std::min(to_beat_, trial.seconds());
    return trial;
  }

  // Those of the recipe, or else all that it and the host allow. zb-2p needs ranks that start their next step apart.
  std::vector<std::pair<Schedule, std::int32_t>> schedules() const {
    using enum Schedule;
    std::vector<std::pair<Schedule, std::int32_t>> all;
    const auto given = static_cast<std::int32_t>(freedom_.virtual_stages.value_or(0));
    for (const Schedule schedule : {one_f_one_b, zero_bubble_1p, zero_bubble_2p, interleaved}) {
      if (freedom_.schedule ? schedule != *freedom_.schedule
                            : schedule == zero_bubble_2p || !choices_.admit({.schedule = schedule}))
        continue;
      if (given > 0 || schedule != interleaved) {
        if (schedule == interleaved ? given > 1 || freedom_.schedule : given <= 1)
          all.emplace_back(schedule, std::max(given, 1));
        continue;
      }
      for (const std::int32_t count : {2, 3, 4, 6, 8, 12, 16}) {
        if (count <= trials_.most_virtual_stages() && choices_.admit({.virtual_stages = count}))
          all.emplace_back(schedule, count);
      }
    }
    if (all.empty())
      refuse("no schedule that is allowed suits pp={} and the model's layers", trials_.task().pipelining.ranks);
    return all;
  }

  // Returns whether more recomputation might still gain, by letting another schedule fit.
  bool try_schedules(StepOptions options) {
    constexpr int kMostSetbacks = 2;
    bool all_fit = true;
    Trial interleaved;
    int setbacks = 0;
    for (const auto& [schedule, virtual_stages] : schedules()) {
      options.schedule = schedule;
      options.virtual_stages = virtual_stages;
      const Trial trial = best_count(options);
      if (trial.timing.compute >= to_beat_) return false;
      all_fit = all_fit && trials_.fits(trial);
      if (virtual_stages == 1) continue;
      if (!trials_.is_better(trial, interleaved) && ++setbacks == kMostSetbacks) break;
      trials_.keep_better(interleaved, trial);
    }
    return !all_fit;
  }

  Trial best_count(StepOptions options) {
    Trial best;
    for (const std::int32_t count : std::views::reverse(counts_)) {
      options.microbatches = count;
      const Trial trial = run(options);
      if (!trials_.is_better(trial, best)) break;
      best = trial;
      if (!trials_.fits(best)) break;
    }
    return best;
  }

  // The fewest layers of each stage whose recomputation lets it fit.
  void spare_layers() {
    StepOptions options = best_.options;
    const Task& task = trials_.task();
    auto most = static_cast<std::int32_t>(
        ceil_div(task.load->layers, std::int64_t{task.pipelining.ranks} * options.virtual_stages));
    for (std::int32_t least = 1; least < most;) {
      options.recomputed_layers = (least + most) / 2;
      if (trials_.fits(run(options))) {
        most = *options.recomputed_layers;
      } else {
        least = *options.recomputed_layers + 1;
      }
    }
  }

  Trials& trials_;
  std::shared_ptr<const Assignment> layouts_;
  const Freedom& freedom_;
  const RecipeChoices& choices_;
  std::vector<std::int32_t> counts_;
  double to_beat_;
  Trial best_;
};

}  // namespace

Trial tune_pipeline(Trials& trials, const std::shared_ptr<const Assignment>& layouts, const Freedom& freedom,
                    const Trial& rival) {
  return PipelineTuner(trials, layouts, freedom, rival).best();
}

}  // namespace shardwright
