#include "cost/memory.h"

#include <absl/container/flat_hash_set.h>

namespace shardwright {
namespace {

bool gives_weight(const Instruction& instruction) {
  return std::holds_alternative<primitive::Constant>(instruction.operation) ||
         std::holds_alternative<primitive::Stored>(instruction.operation);
}

std::int64_t weight_bytes_of(const RankProgram& program) {
  std::int64_t bytes = 0;
  absl::flat_hash_set<Literal> constants;  // Writers store equal unnamed constants once.
  for (const Instruction& instruction : program.instructions) {
    if (!gives_weight(instruction)) continue;
    const auto* constant = std::get_if<primitive::Constant>(&instruction.operation);
    const LocalValue& value = program.values[instruction.results[0]];
    const bool shared = constant && value.tensor == kAbsent && !constants.insert(constant->value).second;
    if (!shared) bytes += bytes_of(value.type);
  }
  return bytes;
}

}  // namespace

std::vector<Interval> lives_of(const RankProgram& program) {
  const auto end = static_cast<std::int64_t>(program.instructions.size());
  std::vector<Interval> lives(program.values.size());
  for (const ValueId input : program.inputs) lives[input] = {0, 1};
  for (std::int64_t step = 0; step < end; ++step) {
    const Instruction& instruction = program.instructions[step];
    if (gives_weight(instruction)) continue;
    for (const ValueId operand : instruction.operands) {
      if (operand != kAbsent && lives[operand].length() > 0) lives[operand].end = step + 1;
    }
    for (const ValueId result : instruction.results) {
      if (result != kAbsent) lives[result] = {step, step + 1};
    }
  }
  for (const ValueId output : program.outputs) {
    if (lives[output].length() > 0) lives[output].end = end + 1;
  }
  return lives;
}

Memory memory_of(const RankProgram& program, std::span<const Succession> successions) {
  return memory_of(program, successions, lives_of(program));
}

Memory memory_of(const RankProgram& program, std::span<const Succession> successions, std::vector<Interval> lives) {
  const auto end = static_cast<std::int64_t>(program.instructions.size());
  Memory memory{weight_bytes_of(program)};
  for (const auto& [input, output] : successions) {
    if (input == output || lives[output].length() == 0 || lives[input].end <= lives[output].begin) continue;
    if (bytes_of(program.values[input].type) <= bytes_of(program.values[output].type)) {
      lives[input].end = lives[output].begin;
    } else {
      lives[output].begin = lives[input].end;
    }
  }

  std::vector<std::int64_t> change(end + 2);
  for (std::size_t value = 0; value < lives.size(); ++value) {
    const std::int64_t bytes = bytes_of(program.values[value].type);
    change[lives[value].begin] += bytes;
    change[lives[value].end] -= bytes;
  }
  std::int64_t live = 0, peak_step = 0;
  for (std::int64_t step = 0; step <= end; ++step) {
    live += change[step];
    if (step < end) {
      const std::size_t moment = program.instructions[step].moment;
      if (moment >= memory.live_by_moment.size()) memory.live_by_moment.resize(moment + 1);
      memory.live_by_moment[moment] = std::max(memory.live_by_moment[moment], live);
    }
    if (live > memory.live_bytes) {
      memory.live_bytes = live;
      peak_step = step;
    }
  }
  for (ValueId value = 0; value < lives.size(); ++value) {
    if (lives[value].begin <= peak_step && peak_step < lives[value].end) memory.live.push_back(program.values[value]);
  }
  return memory;
}

}  // namespace shardwright
