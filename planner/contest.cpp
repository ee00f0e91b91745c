#include "planner/contest.h"

#include <limits>

#include "planner/mesh_planner.h"

namespace shardwright {
namespace {

constexpr double kNoPlan = std::numeric_limits<double>::infinity();

double seconds_of(const MeshTrial& trial) { return trial.figures ? trial.figures->seconds : kNoPlan; }

}  // namespace

bool Contest::enter(const Mesh& mesh, std::int64_t pipeline_ranks, const std::function<std::optional<Plan>()>& find) {
  try {
    std::optional<Plan> plan = find();
    if (!plan) return false;
    require_fit(*plan);
    note({mesh, pipeline_ranks, baseline_of(*plan)});
    const bool proves_more = best_ && best_->lower_bound_seconds == 0 && !is_better(*best_, *plan);
    if (best_ && !is_better(*plan, *best_) && !proves_more) return false;
    best_ = std::move(plan);
    return true;
  } catch (const Refusal& refusal) {
    MeshTrial trial{mesh, pipeline_ranks, std::nullopt, refusal.what()};
    // That nothing fits is the more useful thing to be told.
    if (!refusal_ || refusal_->code() != std::string_view("out_of_memory"))
      refusal_ = Refusal(fmt::format("On {}: {}", trial.text(), refusal.what()), refusal.code());
    note(std::move(trial));
    return false;
  }
}

void Contest::note(MeshTrial trial) {
  const auto known = std::ranges::find(trials_, trial.text(), &MeshTrial::text);
  if (known == trials_.end()) return trials_.push_back(std::move(trial));
  if (seconds_of(trial) < seconds_of(*known)) *known = std::move(trial);
}

void Contest::drop_bound() {
  if (best_) best_->lower_bound_seconds = 0;
}

double Contest::seconds() const { return best_ ? best_->estimate().seconds() : kNoPlan; }

MeshSearch Contest::result(std::int64_t devices) && {
  if (!best_ && !refusal_) refuse("no mesh of {} devices suits the batch and its microbatches", devices);
  if (!best_)
    throw Refusal(fmt::format("no mesh of {} devices has a plan. {}", devices, refusal_->what()), refusal_->code());
  std::ranges::stable_sort(trials_, {}, seconds_of);
  return {std::move(*best_), std::move(trials_)};
}

}  // namespace shardwright
