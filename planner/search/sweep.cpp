#include "planner/search/sweep.h"

#include <algorithm>
#include <limits>
#include <queue>

#include "planner/search/memory_count.h"

namespace shardwright {
namespace {

// Work is counted, not timed, so that one request gives one plan. A unit is some 20 ns.
constexpr std::int64_t kSweepWork = 150'000'000, kOfferWork = 5, kAdvanceWork = 15, kEmitWork = 500;
constexpr std::size_t kFirstWidth = 4, kWidening = 4, kMostPlansMeasured = 16;
// A plan must be faster by this part to be worth having.
constexpr double kLeastSweepGain = 5e-4;
// Below the cost of a pair of choices that is ruled out.
constexpr double kHighestCeiling = 0x1p58;

using Frontier = absl::InlinedVector<std::int32_t, 8>;

// The problem's costs, in the order of the turns.
class Outlook {
 public:
  Outlook(const solver::Problem& problem, const MemoryCount& count, const std::vector<Choices>& allowed)
      : turns_(count.turns()), problem_(problem) {
    std::vector<std::size_t> turn_of(turns_.size()), last(turns_.size());
    for (std::size_t turn = 0; turn < turns_.size(); ++turn) {
      const solver::VariableId variable = turns_[turn].variable = count.variable_at(turn);
      last[variable] = turn_of[variable] = turn;
      const solver::Table& own = problem.tables[problem.variables[variable].costs];
      turns_[turn].prospects.assign(own.begin(), own.end());
    }
    for (const solver::Edge& edge : problem.edges) {
      const bool is_forward = turn_of[edge.first] < turn_of[edge.second];
      const solver::VariableId earlier = is_forward ? edge.first : edge.second;
      const std::size_t later = turn_of[is_forward ? edge.second : edge.first];
      const std::size_t columns = turns_[turn_of[edge.second]].prospects.size();
      turns_[later].arcs.push_back({earlier, edge.costs, is_forward ? columns : 1, is_forward ? 1 : columns});
      last[earlier] = std::max(last[earlier], later);
    }
    for (std::size_t turn = 0; turn < turns_.size(); ++turn) {
      const solver::VariableId variable = turns_[turn].variable;
      for (std::size_t i = turn; i < last[variable]; ++i) turns_[i].frontier.push_back(variable);
    }
    for (std::size_t turn = turns_.size(); turn-- > 0;) pass_back(turns_[turn], turn_of, allowed);
  }

  // No plan costs less.
  double least() const { return least_; }
  // The variables up to that turn which later ones are joined to.
  const std::vector<solver::VariableId>& frontier(std::size_t turn) const { return turns_[turn].frontier; }

  // By how much the turn's choice raises the least that a plan can cost. After the last turn, that is what it costs.
  double rise(std::size_t turn, const Choices& choices) const {
    const Turn& own = turns_[turn];
    const std::int32_t choice = choices[own.variable];
    double total = own.prospects[choice] - own.foreseen;
    for (const Arc& arc : own.arcs)
      total += cost(arc, choices[arc.earlier], choice) - arc.foreseen[choices[arc.earlier]];
    return total;
  }

 private:
  // An edge, as its later end sees it.
  struct Arc {
    solver::VariableId earlier;
    solver::TableId costs;
    std::size_t earlier_stride;
    std::size_t own_stride;
    std::vector<double> foreseen;  // By the earlier end's choice: what its prospects hold for this edge.
  };

  struct Turn {
    solver::VariableId variable;
    std::vector<double> prospects;  // By choice: its own cost, and the least of its share of what follows.
    std::vector<Arc> arcs;
    double foreseen = 0;  // With no arcs: what least_ holds for this turn.
    std::vector<solver::VariableId> frontier;
  };

  double cost(const Arc& arc, std::size_t earlier, std::size_t own) const {
    return static_cast<double>(problem_.tables[arc.costs][earlier * arc.earlier_stride + own * arc.own_stride]);
  }

  // Each earlier neighbour takes an equal share of the prospects, and sees the choice that suits it best.
  void pass_back(Turn& turn, const std::vector<std::size_t>& turn_of, const std::vector<Choices>& allowed) {
    const auto least_of = [&](const auto& value) {
      double least = std::numeric_limits<double>::infinity();
      for (const std::int32_t choice : allowed[turn.variable]) least = std::min(least, value(choice));
      return least;
    };
    if (turn.arcs.empty()) least_ += turn.foreseen = least_of([&](std::int32_t own) { return turn.prospects[own]; });
    const auto ways = static_cast<double>(turn.arcs.size());
    for (Arc& arc : turn.arcs) {
      std::vector<double>& prospects = turns_[turn_of[arc.earlier]].prospects;
      arc.foreseen.resize(prospects.size());
      for (const std::int32_t earlier : allowed[arc.earlier]) {
        prospects[earlier] += arc.foreseen[earlier] =
            least_of([&](std::int32_t own) { return cost(arc, earlier, own) + turn.prospects[own] / ways; });
      }
    }
  }

  std::vector<Turn> turns_;
  const solver::Problem& problem_;
  double least_ = 0;
};

// Passes a plan unless `width` of those before it were at least as lean.
class Beam {
 public:
  explicit Beam(std::size_t width) : width_(width) {}

  bool admits(const Tally& tally) {
    const bool is_in = leanest_.size() < width_ || burden(tally) < leanest_.top();
    has_cut_ = has_cut_ || !is_in;
    return is_in;
  }
  void add(const Tally& tally) {
    leanest_.push(burden(tally));
    if (leanest_.size() > width_) leanest_.pop();
  }
  bool has_cut() const { return has_cut_; }

 private:
  // What is live stands in the way of later tensors, and the peak so far in that of later weights.
  static std::int64_t burden(const Tally& tally) { return tally.weight_bytes + tally.live_bytes + tally.peak_bytes(); }

  std::size_t width_;
  std::priority_queue<std::int64_t> leanest_;
  bool has_cut_ = false;
};

class Sweep {
 public:
  Sweep(const Task& task, const Candidates& candidates, const Formulation& formulation,
        const std::vector<Choices>& allowed, const SweepGoal& goal)
      : task_(task),
        candidates_(candidates),
        formulation_(formulation),
        allowed_(allowed),
        goal_(goal),
        count_(task, candidates, formulation),
        outlook_(formulation.problem, count_, allowed),
        choices_(allowed.size()) {}

  std::optional<SearchResult> run() && {
    for (std::size_t width = kFirstWidth; !is_spent() && goal_.to_beat > goal_.enough;) {
      const std::size_t counted = ranks_.size();
      has_cut_ = false;
      measure(pass(width));
      task_.log.debug("swept with a beam of {}, counting {} ranks", width, counted);
      if (ranks_.size() > counted) continue;
      if (!has_cut_) break;
      width *= kWidening;
    }
    return std::move(best_);
  }

 private:
  // A partial plan.
  struct Label {
    double least;  // That any plan which goes on from it costs.
    Frontier frontier;
    absl::InlinedVector<Tally, 1> tallies;  // For each of ranks_.
  };

  // A label of the turn before, and a choice with which to go on.
  struct Offer {
    double least;
    std::int32_t label;
    std::int32_t choice;

    auto operator<=>(const Offer&) const = default;
  };

  bool is_spent() const { return work_ + kEmitWork * count_.emitted() > kSweepWork; }

  // The plans that fit on ranks_, the fastest first.
  std::vector<Choices> pass(std::size_t width) {
    std::vector<Label> labels{{outlook_.least(), {}, {ranks_.size(), Tally()}}};
    std::vector<std::vector<Offer>> taken(count_.turns());
    for (std::size_t turn = 0; turn < count_.turns(); ++turn)
      labels = extended(labels, turn, is_spent() ? 1 : width, taken[turn]);
    std::vector<Choices> plans;
    for (std::int32_t last = 0; last < std::min(labels.size(), kMostPlansMeasured); ++last) {
      Choices& plan = plans.emplace_back(choices_.size());
      std::int32_t label = last;
      for (std::size_t turn = count_.turns(); turn-- > 0; label = taken[turn][label].label)
        plan[count_.variable_at(turn)] = taken[turn][label].choice;
    }
    return plans;
  }

  // Sets choices_ to the label's, which is of the turn before.
  void recall(const Label& label, std::size_t turn) {
    for (std::size_t i = 0; i < label.frontier.size(); ++i)
      choices_[outlook_.frontier(turn - 1)[i]] = label.frontier[i];
  }

  std::vector<Offer> offers_at(const std::vector<Label>& labels, std::size_t turn) {
    const double ceiling =
        std::min(goal_.to_beat * (1 - kLeastSweepGain) / formulation_.seconds_per_tick, kHighestCeiling);
    const solver::VariableId variable = count_.variable_at(turn);
    std::vector<Offer> offers;
    for (std::int32_t label = 0; label < labels.size(); ++label) {
      recall(labels[label], turn);
      for (const std::int32_t choice : allowed_[variable]) {
        choices_[variable] = choice;
        const double least = labels[label].least + outlook_.rise(turn, choices_);
        if (least < ceiling) offers.push_back({least, label, choice});
      }
    }
    work_ += std::ssize(labels) * std::ssize(allowed_[variable]) + kOfferWork * std::ssize(offers);
    std::ranges::sort(offers);
    return offers;
  }

  // Returns whether it may still fit.
  bool advance(Tally& tally, Rank rank, std::size_t turn, MemoryCount::Detail detail) {
    work_ += kAdvanceWork;
    count_.advance(tally, rank, turn, choices_, detail);
    return tally.peak_bytes() + (rank == 0 ? count_.least_to_come(turn) : 0) <= goal_.memory;
  }

  // What choices_ make of the label, unless that overflows or falls outside the beam. The cheap tests come first.
  std::optional<Label> extended(const Label& label, std::size_t turn, Beam& beam) {
    Tally rough = label.tallies[0];
    if (!advance(rough, 0, turn, MemoryCount::Detail::tensors) || !beam.admits(rough)) return std::nullopt;
    Label next;
    for (std::size_t i = 0; i < ranks_.size(); ++i) {
      Tally& tally = next.tallies.emplace_back(label.tallies[i]);
      if (!advance(tally, ranks_[i], turn, MemoryCount::Detail::all) || (i == 0 && !beam.admits(tally)))
        return std::nullopt;
    }
    for (const solver::VariableId variable : outlook_.frontier(turn)) next.frontier.push_back(choices_[variable]);
    return next;
  }

  std::vector<Label> extended(const std::vector<Label>& labels, std::size_t turn, std::size_t width,
                              std::vector<Offer>& taken) {
    std::vector<Label> kept;
    absl::flat_hash_map<Frontier, std::vector<std::size_t>> by_frontier;
    Beam beam(width);
    for (const Offer& offer : offers_at(labels, turn)) {
      recall(labels[offer.label], turn);
      choices_[count_.variable_at(turn)] = offer.choice;
      std::optional<Label> next = extended(labels[offer.label], turn, beam);
      if (!next) continue;
      const auto beats_it = [&](std::size_t rival) {
        ++work_;
        return std::ranges::equal(kept[rival].tallies, next->tallies,
                                  [&](const Tally& a, const Tally& b) { return count_.is_leaner(a, b); });
      };
      std::vector<std::size_t>& rivals = by_frontier[next->frontier];
      if (std::any_of(rivals.rbegin(), rivals.rend(), beats_it)) continue;
      rivals.push_back(kept.size());
      beam.add(next->tallies[0]);
      next->least = offer.least;
      kept.push_back(std::move(*next));
      taken.push_back(offer);
    }
    has_cut_ = has_cut_ || beam.has_cut();
    return kept;
  }

  // Takes the first that truly fits. Most ranks never decide that, so one is counted only once it has.
  void measure(const std::vector<Choices>& plans) {
    for (const Choices& plan : plans) {
      SearchResult found = realise(task_, formulation_.assignment(candidates_, plan));
      const Footprint& memory = found.estimate.memory;
      if (memory.peak_bytes <= goal_.memory) {
        if (found.estimate.seconds() >= goal_.to_beat) return;
        goal_.to_beat = found.estimate.seconds();
        best_ = std::move(found);
        return;
      }
      task_.log.debug("the sweep's plan has a peak of {} bytes on rank {}", memory.peak_bytes, memory.rank);
      if (&plan == plans.data() && std::ranges::count(ranks_, memory.rank) == 0) ranks_.push_back(memory.rank);
    }
  }

  const Task& task_;
  const Candidates& candidates_;
  const Formulation& formulation_;
  const std::vector<Choices>& allowed_;
  SweepGoal goal_;
  MemoryCount count_;
  Outlook outlook_;
  std::vector<Rank> ranks_{0};
  Choices choices_;  // Only those of the frontier and of the turn's variable mean anything.
  bool has_cut_ = false;
  std::int64_t work_ = 0;
  std::optional<SearchResult> best_;
};

}  // namespace

std::optional<SearchResult> sweep(const Task& task, const Candidates& candidates, const Formulation& formulation,
                                  const std::vector<Choices>& allowed, const SweepGoal& goal) {
  return Sweep(task, candidates, formulation, allowed, goal).run();
}

}  // namespace shardwright
