// The engine's primitives and collectives as MindSpore's operators.
#pragma once

#include <optional>
#include <vector>

#include "core/program/primitives.h"
#include "hosts/mindir/graph_builder.h"

namespace shardwright::mindir {

// Each function's result is the graph's last node.
class Operators {
 public:
  explicit Operators(GraphBuilder& builder) : builder_(builder) {}

  Term apply(const primitive::Iota& iota, const Terms&, const TensorType& result);
  Term apply(const primitive::Slice& slice, const Terms& x, const TensorType& result);
  Term apply(const primitive::Concat& concat, const Terms& x, const TensorType& result);
  Term apply(const primitive::Reshape&, const Terms& x, const TensorType& result);
  Term apply(const primitive::Transpose& transpose, const Terms& x, const TensorType& result);
  Term apply(const primitive::Broadcast&, const Terms& x, const TensorType& result);
  Term apply(const primitive::Cast&, const Terms& x, const TensorType& result);
  Term apply(const primitive::Elementwise& elementwise, const Terms& x, const TensorType& result);
  Term apply(const primitive::Reduce& reduce, const Terms& x, const TensorType& result);
  Term apply(const primitive::Gather& gather, const Terms& x, const TensorType& result);

  // `ranks` are the group's members in order, as the whole job numbers them.
  Term communicate(const primitive::Collective& collective, const Shape& ranks, Term x, const TensorType& result);

  // Each collective waits for the one before it, so that all ranks make them in one order, whatever their compilers
  // do with the rest. The graph's output must wait for the last.
  const std::optional<Term>& last_collective() const { return last_collective_; }

 private:
  Term function(const std::string& op, const Terms& inputs, const TensorType& result);
  Term list(const Shape& values);
  Term number(std::int64_t value);
  Term reshape(const Term& x, const Shape& shape);
  Term cast(const Term& x, DType dtype);
  Term move_dimension(const Term& x, int from, int to);
  Term collective(const std::string& op, Attributes attributes, const Shape& ranks, Terms inputs, const Shape& result);
  Term exchange(const primitive::Collective& wanted, const Shape& ranks, const Term& x, const Shape& result);

  GraphBuilder& builder_;
  std::optional<Term> last_collective_;
};

// The memory that writing an instruction needs beyond its operands and its result.
std::int64_t extra_bytes(const Instruction& instruction, const RankProgram& program);

}  // namespace shardwright::mindir
