// What keeps a tensor whole on every device, as far as the graph shows it without a search.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/bind/pins.h"
#include "planner/lower/task.h"

namespace shardwright {

struct Obstacle {
  const Pin* pin = nullptr;     // Either this is set,
  std::int32_t node = kAbsent;  // or this, which cannot take or give the tensor in pieces.
  std::string text;             // A clause to follow "since". Nodes that differ only in their layer share it.
};

// Weights or inputs that no axis splits, or that are gathered whole, for one reason.
struct WholeTensors {
  std::vector<TensorId> tensors;  // The largest first.
  std::int64_t bytes = 0;
  std::optional<Obstacle> obstacle;  // With none, the search chose it.
};

// It refers to the task and the pins.
class Obstacles {
 public:
  Obstacles(const Task& task, const std::vector<Pin>& pins);

  std::optional<Obstacle> to_splitting(TensorId tensor);

  // Of `tensors`, those that are whole under the assignment. The most bytes first.
  std::vector<WholeTensors> whole_among(const std::vector<TensorId>& tensors, const Assignment& assignment);
  // The same, of the weights and the inputs.
  std::vector<WholeTensors> whole_weights_and_inputs(const Assignment& assignment);

 private:
  // Which of a call's tensors some strategy splits.
  struct Splittable {
    std::vector<bool> inputs;
    std::vector<bool> outputs;
  };

  const Splittable& splittable(std::int32_t node);
  Obstacle at(std::int32_t node, const std::string& operand) const;
  std::vector<TensorId> successors(TensorId tensor) const;

  const Task& task_;
  std::map<TensorId, const Pin*> pins_;
  std::map<std::int32_t, Splittable> by_binding_;
};

// "'w1', 'w2' and 30 more (12.0 MiB)"
std::string names_text(const BoundGraph& graph, const WholeTensors& whole);

// That, and why they are whole.
std::string whole_text(const BoundGraph& graph, const WholeTensors& whole);

}  // namespace shardwright
