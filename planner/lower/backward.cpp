#include "planner/lower/backward.h"

namespace shardwright {

std::optional<std::size_t> remade_for(const Task& task, const Assignment& assignment, const Program& program,
                                      std::size_t step) {
  const auto* transfer = std::get_if<Program::Transfer>(&program.steps[step].action);
  if (!transfer || transfer->reader.node == kAbsent ||
      assignment.held[program.values[transfer->result].tensor].empty() ||
      !task.load->nodes[transfer->reader.node].saves(transfer->reader.index))
    return std::nullopt;
  while (!std::holds_alternative<Program::Compute>(program.steps[step].action)) ++step;
  return step;
}

bool goes_back(const Task& task, const Program& program, std::size_t step, std::size_t collective) {
  if (const auto* transfer = std::get_if<Program::Transfer>(&program.steps[step].action))
    return task.load->has_gradient(program.values[transfer->result].tensor);
  const auto& compute = std::get<Program::Compute>(program.steps[step].action);
  return task.load->goes_back(compute.node, *compute.cost, collective);
}

}  // namespace shardwright
