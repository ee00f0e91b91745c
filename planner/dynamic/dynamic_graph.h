// How a bound graph depends on its dynamic dimensions. The BoundGraph itself has their typical values, so the search
// needs none of this.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "core/program/stand_ins.h"
#include "planner/graph/bound_graph.h"

namespace shardwright {

// A call of which an extent or an argument is dynamic.
struct DynamicCall {
  const Formulas* formulas;  // The graph's.
  Twice<Binding> pair;       // At the stand-ins.
  StandIns stand_ins;
  std::vector<Symbolic> inputs;
  // The factors as the dimensions of one tensor, of which a strategy's splits are then a layout.
  TensorType factors;
  Symbolic factor_formulas;  // kAbsent for a size that has none.
  std::vector<TensorType> outputs;
  // False if an extent of the outputs has no formula. It is then read from the kernel's result at run time.
  bool knows_outputs = true;
};

struct Requirement {
  Guard guard;
  NodeId node;  // Whose call rests on it.
};

struct DynamicGraph {
  Formulas formulas;
  std::vector<Symbolic> tensors;
  std::vector<Requirement> requirements;
  std::map<std::int32_t, std::shared_ptr<const DynamicCall>> calls;  // By binding. None for one that runs whole.
};

// A dimension of an input from which the programs read a length. If it is split, the ranks add up their extents.
struct LengthSource {
  TensorId tensor;
  int dim;
};

// For each length, the first input that has it.
std::vector<LengthSource> length_sources(const BoundGraph& bound);

// "past + seq", with the names that the graph gives to extents.
std::string to_text(const Formulas& formulas, FormulaId id, const Graph& graph);
// "the plan needs seq != 0 at Reshape_3"
std::string to_text(const Formulas& formulas, const Requirement& requirement, const Graph& graph);

}  // namespace shardwright
