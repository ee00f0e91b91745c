// Computes formulas in a rank's program. Each is emitted once, and only after the extents in it have been read.
#pragma once

#include <map>

#include "core/program/builder.h"
#include "planner/dynamic/dynamic_graph.h"

namespace shardwright {

class FormulaWriter {
 public:
  FormulaWriter(Builder& builder, const BoundGraph& bound)
      : builder_(builder), bound_(bound), formulas_(Formulas::over(bound.dynamic->formulas)) {}

  Builder& builder() const { return builder_; }
  Formulas& formulas() { return formulas_; }  // The graph's, and those of the rank's shards.

  bool has(FormulaId id) const { return scalars_.contains(id); }
  // Gives an extent its value, a vector of one int64.
  void define(FormulaId extent, ValueId value) { scalars_[extent] = value; }
  // Whether all the extents in it are defined.
  bool is_known(FormulaId id);

  // As a vector of one element.
  ValueId scalar(FormulaId id);
  ValueId tensor(const FormulaIds& elements, const TensorType& type);
  ValueId list(const FormulaIds& elements) { return tensor(elements, {DType::int64, {std::ssize(elements)}}); }

 private:
  Builder& builder_;
  const BoundGraph& bound_;
  Formulas formulas_;
  std::map<FormulaId, ValueId> scalars_;
  std::map<std::pair<FormulaIds, Shape>, ValueId> tensors_;
};

}  // namespace shardwright
