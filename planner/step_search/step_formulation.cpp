#include "planner/step_search/step_formulation.h"

#include "planner/search/problem_builder.h"
#include "planner/step/buckets.h"
#include "planner/step/work.h"

namespace shardwright {
namespace {

class StepFormulator : ProblemBuilder {
 public:
  StepFormulator(const Task& task, const Candidates& candidates, const StepProgram& outline, MovePrices& prices,
                 const Objective& objective)
      : ProblemBuilder(task, candidates, 4.0 * outline.options.microbatches),
        outline_(outline),
        prices_(prices),
        objective_(objective),
        runtime_(task.machine.runtime()) {}

  Formulation formulate() && {
    add_variables();
    count_bucket_members();
    std::vector<Kernels> kernels(problem_.variables.size());
    problem_.edges.reserve(outline_.steps.size());
    result_.move_edges.reserve(outline_.steps.size());
    for (const Step& step : outline_.steps) {
      if (step.is_transfer()) add_transfer(step);
      if (step.work == kAbsent) continue;
      const auto [variable, choices] =
          step.node != kAbsent ? LayoutVariable{step.node, kAbsent} : at(outline_.values[step.results[0]].place);
      kernels[variable].push_back({step.work, choices, outline_.runs(step)});
    }
    for (solver::VariableId variable = 0; variable < kernels.size(); ++variable) set_costs(variable, kernels[variable]);
    for (const auto& [output, input] : task_.graph.carried)
      require_same(result_.held[output][0], result_.held[input][0]);
    return std::move(result_);
  }

 private:
  using LayoutVariable = Formulation::LayoutVariable;
  // For each: its work, the layouts of its result if it has no node, and how often it runs.
  using Kernels = absl::InlinedVector<std::tuple<std::int32_t, ChoicesId, std::int64_t>, 3>;

  struct TransferUse {
    double runs;
    double scale;
    double latency_share;
    double exposure;  // The least part of it for which the device waits.
    bool is_repeated;
    bool is_publishing;

    bool operator==(const TransferUse&) const = default;

    template <typename H>
    friend H AbslHashValue(H state, const TransferUse& use) {
      return H::combine(std::move(state), use.runs, use.scale, use.latency_share, use.exposure);
    }
  };

  LayoutVariable at(Place place) const { return variable_at(result_, candidates_, place); }

  void add_variables() {
    for (std::int32_t node = 0; node < task_.graph.nodes.size(); ++node) add_variable(kAbsent);
    for (TensorId id{}; id < task_.uses.size(); ++id) {
      for (const ChoicesId choices : candidates_.held[id]) result_.held[id].push_back(add_layout_variable(choices));
      if (task_.load->tensors[id].trained) result_.states[id] = add_layout_variable(candidates_.states[id]);
    }
  }

  void count_bucket_members() {
    for (const Step& step : outline_.steps) {
      if (step.is_transfer() && is_bucketed(step)) ++bucket_members_[bucket_key(step)];
    }
  }

  double collective_seconds(double seconds, double outermost, double launches, double exposure) const {
    return objective_.device * exposure * seconds + objective_.link * outermost +
           objective_.host * runtime_.launch * launches;
  }

  double kernel_seconds(const KernelCost& cost) const {
    return objective_.device * cost.seconds + objective_.host * runtime_.launch * cost.launches;
  }

  double node_seconds(std::int32_t node, const Work& work, const CallCost& cost) const {
    const KernelCost kernel = kernel_cost(task_, work, cost);
    double seconds = kernel_seconds(kernel), beside = kernel.seconds;
    for (const InnerCollective& inner : collectives_of(task_, node, work, cost)) {
      const Cost once = task_.machine.collective(inner.kind, inner.group, inner.received_bytes);
      const double exposure = inner.is_ring ? 1 - hidden_seconds(task_, inner, once.seconds, beside) / once.seconds : 1;
      const double own =
          collective_seconds(once.seconds, task_.machine.is_outermost(inner.group) ? once.seconds : 0, 1, exposure);
      seconds += with_tie_break(own, once.bytes, exposure);
    }
    return seconds;
  }

  // At equal times fewer bytes win. The addition is at most LayoutTable::kTieBreak of the cost.
  double with_tie_break(double seconds, double bytes, double exposure) const {
    return seconds + objective_.device * exposure * bytes * seconds_per_tied_byte_;
  }

  void set_costs(solver::VariableId variable, const Kernels& kernels) {
    if (kernels.empty()) return;
    const bool is_node = variable < task_.graph.nodes.size();
    const std::int32_t node_class = is_node ? candidates_.class_of[variable] : kAbsent;
    problem_.variables[variable].costs = memoised(unaries_, {node_class, kernels}, [&] {
      const std::size_t count =
          is_node ? candidates_.of(variable).costs.size() : layouts_[std::get<1>(kernels[0])].layouts.size();
      std::vector<double> seconds(count);
      for (const auto& [id, choices, runs] : kernels) {
        const Work& work = outline_.works[id];
        const solver::Table bytes = is_node ? solver::Table() : shard_bytes(choices);
        for (std::size_t i = 0; i < count; ++i) {
          seconds[i] += static_cast<double>(runs) *
                        (is_node ? node_seconds(variable, work, *candidates_.of(variable).costs[i])
                                 : kernel_seconds(kernel_cost(task_, work, static_cast<double>(bytes[i]))));
        }
      }
      solver::Table costs;
      for (const double each : seconds) costs.push_back(ticks(each));
      return add_table(std::move(costs));
    });
  }

  TransferUse use_of(const Step& step) const {
    const Execution& execution = task_.load->training.execution;
    const bool in_bucket = outline_.options.buckets && is_bucketed(step);
    const bool overlaps = in_bucket && execution.overlap_dp && step.purpose != Purpose::publish;
    const bool is_pipelined = step.purpose == Purpose::activation && execution.overlap_tp;
    const double hidden = objective_.hides_nothing ? 0
                          : overlaps               ? runtime_.overlap
                          : is_pipelined           ? runtime_.tp_overlap
                                                   : 0;
    return {static_cast<double>(outline_.runs(step)),
            outline_.values[step.results[0]].scale,
            in_bucket ? 1.0 / bucket_members_.at(bucket_key(step)) : 1,
            1 - hidden,
            step.phase == Phase::microbatch,
            step.purpose == Purpose::publish};
  }

  solver::Cost transfer_ticks(const MovePrice& price, const TransferUse& use) const {
    if (!price.moves) return 0;
    const auto of = [&](const MovePrice::Time& time) {
      return use.latency_share * time.latency + use.scale * time.transfer;
    };
    const double sending =
        collective_seconds(of(price.all), of(price.outermost), use.latency_share * price.collectives, use.exposure);
    const double local = kernel_seconds({use.scale * price.local_seconds, price.local_seconds > 0 ? 1.0 : 0.0});
    // Of two equal ways, the extra tick takes the one that stays as cheap with more microbatches, and keeps the
    // optimiser's state with its weight.
    return ticks(use.runs * (local + with_tie_break(sending, use.scale * price.bytes, use.exposure))) +
           2 * (use.is_repeated || use.is_publishing);
  }

  void add_transfer(const Step& step) {
    const Place source = outline_.values[step.operands[0]].place;
    const StepValue& result = outline_.values[step.results[0]];
    const LayoutVariable from = at(source), to = at(result.place);
    const bool goes_back = source.of_gradient && result.place.of_gradient;
    const MoveEnds ends{from.choices, to.choices, goes_back ? at(source.primal()).choices : kAbsent,
                        goes_back ? at(result.place.primal()).choices : kAbsent};
    const TransferUse use = use_of(step);
    const solver::TableId costs = memoised(transfers_, {ends, use}, [&] {
      const std::vector<const MovePrice*>& prices = prices_.between(ends);
      solver::Table table(prices.size());
      std::ranges::transform(prices, table.begin(),
                             [&](const MovePrice* price) { return transfer_ticks(*price, use); });
      return add_table(std::move(table));
    });
    problem_.edges.push_back({from.variable, to.variable, costs});
    using enum CommunicationSite::Kind;
    result_.move_edges.push_back({{step.phase == Phase::microbatch ? move : update, result.tensor}, from, to});
  }

  void require_same(LayoutVariable first, LayoutVariable second) {
    if (first.variable == second.variable) return;
    const auto cost = [&](LayoutId a, LayoutId b) {
      const bool same =
          layouts_.layout(layouts_[first.choices].type, a) == layouts_.layout(layouts_[second.choices].type, b);
      return same ? 0 : kForbidden;
    };
    problem_.edges.push_back(
        {first.variable, second.variable, add_table(layout_table(first.choices, second.choices, cost))});
  }

  const StepProgram& outline_;
  MovePrices& prices_;
  Objective objective_;
  const Runtime& runtime_;
  double seconds_per_tied_byte_ = task_.machine.mesh().devices() > 1 ? layouts_.with_tie_break({0, 1}) : 0;
  absl::flat_hash_map<std::tuple<Phase, std::int32_t, Purpose>, std::int32_t> bucket_members_;
  absl::flat_hash_map<std::pair<std::int32_t, Kernels>, solver::TableId> unaries_;
  absl::flat_hash_map<std::pair<MoveEnds, TransferUse>, solver::TableId> transfers_;
};

}  // namespace

Formulation formulate_step(const Task& task, const Candidates& candidates, const StepProgram& outline,
                           MovePrices& prices, const Objective& objective) {
  return StepFormulator(task, candidates, outline, prices, objective).formulate();
}

Formulation::LayoutVariable variable_at(const Formulation& formulation, const Candidates& candidates, Place place) {
  const TensorId tensor{place.id};
  switch (place.kind) {
    case Place::Kind::operand: {
      const NodeClass& own = candidates.of(place.id);
      return {place.id, (place.of_gradient ? own.input_gradients : own.inputs)[place.index]};
    }
    case Place::Kind::result: {
      const NodeClass& own = candidates.of(place.id);
      return {place.id, (place.of_gradient ? own.output_gradients : own.outputs)[place.index]};
    }
    case Place::Kind::held:
      return {formulation.held[tensor][place.index].variable,
              (place.of_gradient ? candidates.gradients : candidates.held)[tensor][place.index]};
    default: return formulation.states.at(tensor);
  }
}

}  // namespace shardwright
