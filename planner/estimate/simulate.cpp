#include "planner/estimate/simulate.h"

#include <array>

#include "planner/step/work.h"

namespace shardwright {
namespace {

Span::Kind span_kind(Action action) {
  if (action == Action::forward) return Span::Kind::forward;
  if (action == Action::recompute) return Span::Kind::recompute;
  return action == Action::update ? Span::Kind::update : Span::Kind::backward;
}

void append(std::vector<Span>& spans, const Span& span) {
  if (span.end <= span.begin) return;
  if (spans.empty() || spans.back().kind != span.kind || spans.back().stream != span.stream ||
      spans.back().end < span.begin)
    return spans.push_back(span);
  spans.back().end = span.end;
}

// One microbatch, or the last one and the update.
class Simulator {
 public:
  Simulator(const Task& task, const StepProgram& program, bool records)
      : task_(task), runtime_(task.machine.runtime()), program_(program), records_(records) {}

  Timing run(bool is_last) {
    for (std::span<const Step> rest = program_.steps; !rest.empty();) {
      const std::span<const Step> together = take_together(rest);
      const Step& step = together[0];
      if (takes_output(program_, step)) forward_ = device_;
      if (step.action == Action::load || (step.phase != Phase::microbatch && !is_last)) continue;
      if (step.action == Action::wait) {
        if (step.purpose != Purpose::publish) timing_.awaited += std::max(bucket_ends_[step.bucket] - device_, 0.0);
        stall_until(bucket_ends_[step.bucket]);
      } else if (step.is_transfer()) {
        transfer(together);
      } else {
        kernel(step);
      }
    }
    return timing_;
  }

  double forward_seconds() const { return forward_; }
  double weights_seconds() const { return weights_; }

  // A link's time is exposed wherever the device stalls.
  std::vector<Span> spans() && {
    std::vector<Span> all = std::move(computing_);
    for (const std::vector<Span>& link : sending_) {
      auto stall = stalls_.begin();
      for (Span rest : link) {
        while (rest.begin < rest.end) {
          while (stall != stalls_.end() && stall->end <= rest.begin) ++stall;
          const bool stalls = stall != stalls_.end() && stall->begin <= rest.begin;
          const double end = stall == stalls_.end() ? rest.end : std::min(rest.end, stalls ? stall->end : stall->begin);
          append(all,
                 {stalls ? Span::Kind::exposed : Span::Kind::hidden, rest.stream, std::exchange(rest.begin, end), end});
        }
      }
    }
    return all;
  }

 private:
  // The device cannot finish work before the host has issued it.
  void launch(double count, double seconds) {
    host_ += count * runtime_.launch;
    const double idle = std::max(host_ - seconds - device_, 0.0);
    timing_.launch += idle;
    device_ += idle;
  }

  void compute(double seconds, double launches) {
    launch(launches, seconds);
    if (records_) append(computing_, {doing_, Span::Stream::compute, device_, device_ + seconds});
    timing_.compute += seconds;
    device_ += seconds;
  }

  void stall_until(double time) {
    if (time <= device_) return;
    if (records_) append(stalls_, {Span::Kind::exposed, Span::Stream::compute, device_, time});
    timing_.exposed += time - device_;
    device_ = time;
  }

  // Returns when it ends.
  double send(double seconds, bool is_outer, double ready) {
    double& link = links_[is_outer];
    const double begin = std::max(link, ready);
    const Span::Stream stream = is_outer ? Span::Stream::outer_link : Span::Stream::inner_link;
    if (records_) append(sending_[is_outer], {Span::Kind::hidden, stream, begin, begin + seconds});
    return link = begin + seconds;
  }

  void kernel(const Step& step) {
    const Work& work = program_.works[step.work];
    const CallCost* call = step.node == kAbsent ? nullptr : program_.costs[step.node].get();
    const StepValue* result = call ? nullptr : &program_.values[step.results[0]];
    const KernelCost cost = call ? kernel_cost(task_, work, *call)
                                 : kernel_cost(task_, work, static_cast<double>(result->bytes) / result->scale);
    doing_ = span_kind(step.action);
    compute(step.chunks * cost.seconds, step.chunks * cost.launches);
    if (step.chunks == 1 && task_.stage_rows) weights_ += share_for_weights(task_, program_, step) * cost.seconds;
    if (call && call->kernel == Kernel::product) last_product_ = cost.seconds;
    if (!call || call->collectives.empty()) return;
    double beside = step.chunks * cost.seconds;
    for (const InnerCollective& inner : collectives_of(task_, step.node, work, *call)) {
      const double seconds =
          step.chunks * task_.machine.collective(inner.kind, inner.group, inner.received_bytes).seconds;
      const double hidden = hidden_seconds(task_, inner, seconds, beside);
      launch(step.chunks, seconds - hidden);
      stall_until(send(seconds, task_.machine.is_outermost(inner.group), device_ - hidden));
    }
  }

  void transfer(std::span<const Step> together) {
    const Step& first = together[0];
    for (const Step& step : together) {
      for (const MoveStep& each : *program_.moves[step.move]) {
        if (!each.collective && each.cost.seconds > 0)
          compute(step.chunks * program_.values[step.results[0]].scale * each.cost.seconds, step.chunks);
      }
    }
    double seconds = 0, launches = 0;
    bool is_outer = false;
    for (const Message& message : messages_of(task_.machine, program_, together)) {
      seconds += first.chunks * message.cost.seconds;
      launches += first.chunks * message.leads;
      is_outer = is_outer || task_.machine.is_outermost(message.move->group);
    }
    if (first.action == Action::start) {
      launch(launches, 0);
      bucket_ends_.resize(std::max<std::size_t>(bucket_ends_.size(), first.bucket + 1));
      bucket_ends_[first.bucket] = seconds > 0 ? send(seconds, is_outer, device_) : device_;
      // A collective's kernels take processors and memory bandwidth from those that they run beside.
      stall_until(device_ + (1 - runtime_.overlap) * seconds);
    } else if (seconds > 0) {
      const bool is_pipelined = first.purpose == Purpose::activation && task_.load->training.execution.overlap_tp;
      const double hidden = is_pipelined ? std::min(runtime_.tp_overlap * seconds, last_product_) : 0;
      launch(launches, seconds - hidden);
      stall_until(send(seconds, is_outer, device_ - hidden));
    }
  }

  const Task& task_;
  const Runtime& runtime_;
  const StepProgram& program_;
  double host_ = 0;
  double device_ = 0;
  std::array<double, 2> links_{};  // The inner, then the outer.
  std::vector<double> bucket_ends_;
  double last_product_ = 0;
  double forward_ = 0;
  double weights_ = 0;
  Timing timing_;

  bool records_;
  Span::Kind doing_ = Span::Kind::forward;
  std::vector<Span> computing_;
  std::vector<Span> stalls_;
  std::array<std::vector<Span>, 2> sending_;
};

}  // namespace

Timing simulate(const Task& task, const StepProgram& program, Timeline* timeline) {
  const double earlier = program.options.microbatches - 1;
  const Timing each = earlier > 0 ? Simulator(task, program, false).run(false) : Timing();
  Simulator simulator(task, program, timeline != nullptr);
  const Timing last = simulator.run(true);
  if (timeline) *timeline = {std::move(simulator).spans(), earlier * each.seconds()};
  return each * earlier + last;
}

StageTiming simulate_stage(const Task& task, const StepProgram& program) {
  Simulator each(task, program, false);
  return {each.run(false), Simulator(task, program, false).run(true), each.forward_seconds(), each.weights_seconds()};
}

std::span<const Step> take_together(std::span<const Step>& steps) {
  std::size_t count = 1;
  while (count < steps.size() && steps[count].action == Action::start && steps[0].action == Action::start &&
         steps[count].bucket == steps[0].bucket)
    ++count;
  return std::exchange(steps, steps.subspan(count)).first(count);
}

std::vector<Message> messages_of(const Machine& machine, const StepProgram& program, std::span<const Step> together) {
  struct Shared {
    std::size_t point;
    const MoveStep* move;
    DType dtype;
    double latency;
    int members = 0;
  };
  absl::InlinedVector<Shared, 4> collectives;
  absl::InlinedVector<std::size_t, 16> collective_of;
  std::vector<Message> messages;
  for (const Step& step : together) {
    const StepValue& value = program.values[step.results[0]];
    std::size_t point = 0;
    for (const MoveStep& each : *program.moves[step.move]) {
      if (!each.collective) continue;
      Shared* own = std::ranges::find_if(collectives, [&](const Shared& other) {
        return other.point == point && other.move->collective == each.collective && other.move->group == each.group &&
               other.dtype == value.dtype;
      });
      if (own == collectives.end())
        own = &collectives.emplace_back(
            Shared{point, &each, value.dtype, machine.collective(*each.collective, each.group, 0).seconds});
      collective_of.push_back(own - collectives.begin());
      messages.push_back({&step,
                          &each,
                          {value.scale * (each.cost.seconds - own->latency), value.scale * each.cost.bytes},
                          own->members++ == 0});
      ++point;
    }
  }
  for (std::size_t i = 0; i < messages.size(); ++i)
    messages[i].cost.seconds += collectives[collective_of[i]].latency / collectives[collective_of[i]].members;
  return messages;
}

}  // namespace shardwright
