#include "planner/control/body_spans.h"

#include <algorithm>

#include "cost/memory.h"

namespace shardwright {

BodySpans::BodySpans(const BoundGraph& bound) : bound_(bound) {
  if (!bound.nesting) return;
  spans_.resize(bound.nesting->bodies.size());
  for (std::int32_t position = 0; position < bound.nodes.size(); ++position) {
    const Boundary* boundary = boundary_at(bound, position);
    if (boundary && boundary->kind == Boundary::Kind::open) spans_[boundary->body].begin = position + 1;
    if (boundary && boundary->kind == Boundary::Kind::close) spans_[boundary->body].end = position + 1;
  }
}

std::int64_t BodySpans::holds_until(std::int32_t position) const {
  const Boundary* boundary = boundary_at(bound_, position);
  if (!boundary) return position + 1;
  const Interval span = spans_[boundary->body];
  if (boundary->kind == Boundary::Kind::give_output) return span.end;
  if (boundary->kind != Boundary::Kind::give_input) return position + 1;
  return bound_.nesting->bodies[boundary->body].control->feeds[boundary->index].sliced ? span.end : span.begin;
}

std::int64_t BodySpans::rereads_until(std::int32_t position, BodyId home) const {
  if (!bound_.nesting) return 0;
  const BodyId loop = bound_.nesting->loop_between(home, body_at(bound_, position));
  return loop == kAbsent ? 0 : spans_[loop].end;
}

std::int64_t BodySpans::makes_from(std::int32_t position) const {
  const Boundary* boundary = boundary_at(bound_, position);
  const bool stacks = boundary && boundary->kind == Boundary::Kind::take_result &&
                      bound_.nesting->bodies[boundary->body].control->yields[boundary->index].stacked;
  return stacks ? spans_[boundary->body].begin : position;
}

std::vector<Interval> lives_with_bodies(const BoundGraph& bound, const RankProgram& program) {
  std::vector<Interval> lives = lives_of(program);
  if (!bound.nesting) return lives;
  const BodySpans spans(bound);
  const std::vector<Instruction>& all = program.instructions;
  const auto first_step_of = [&](std::int64_t moment) -> std::int64_t {
    return std::ranges::lower_bound(all, moment, {}, &Instruction::moment) - all.begin();
  };
  std::vector<BodyId> homes(lives.size(), kTopLevel);
  for (const Instruction& instruction : all) {
    const std::int32_t moment = instruction.moment;
    const bool bounds = boundary_at(bound, moment) && std::holds_alternative<primitive::Invoke>(instruction.operation);
    for (const ValueId operand : instruction.operands) {
      if (operand == kAbsent || lives[operand].length() == 0) continue;
      std::int64_t until = spans.rereads_until(moment, homes[operand]);
      if (bounds && spans.holds_until(moment) > moment + 1) until = std::max(until, spans.holds_until(moment));
      lives[operand].end = std::max(lives[operand].end, first_step_of(until));
    }
    for (const ValueId result : instruction.results) {
      if (result != kAbsent) homes[result] = body_at(bound, moment);
    }
    if (!bounds) continue;
    Interval& life = lives[instruction.results[0]];
    if (spans.makes_from(moment) < moment) life.begin = first_step_of(spans.makes_from(moment));
    if (bound.graph->tensors[bound.nodes[moment].outputs[0]].is_link) life = {};
  }
  return lives;
}

}  // namespace shardwright
