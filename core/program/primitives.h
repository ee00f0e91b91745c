// The closed set of operations that the engine itself emits, and one rank's program made of them. A host's writer
// translates these, and copies the model's own calls.
//
// Every value has its local type, so an operation does not repeat what its result's type says. No primitive but a
// Constant, a Stored or a Collective has a result that is known to be without elements. An Iota, a Reshape or a
// Broadcast that makes an unknown extent has a last operand: its result's shape, as an int64 vector.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "core/layout/mesh.h"
#include "core/support/ids.h"
#include "core/support/interval.h"
#include "core/tensor/call.h"
#include "core/tensor/reduction.h"

namespace shardwright {

enum class Function : std::uint8_t {
  // Operands and result have one dtype. Integer division truncates; `mod` takes the divisor's sign.
  add,
  subtract,
  multiply,
  divide,
  mod,
  power,
  minimum,
  maximum,
  negate,
  abs,
  exp,
  log,
  sqrt,
  floor,
  ceil,
  // Two operands of one dtype, and a bool result.
  equal,
  less,
  // On bools.
  logical_and,
  logical_or,
  logical_not,
  // A bool condition, then two operands of the result's dtype.
  select,
};

inline bool is_logic(Function function) {
  return function == Function::logical_and || function == Function::logical_or || function == Function::logical_not;
}

enum class CollectiveKind : std::uint8_t { all_reduce, reduce_scatter, all_gather, all_to_all, exchange };

// "AllReduce"
std::string_view name_of(CollectiveKind kind);

// What each member of an AllReduce receives, as a ring does it.
inline double all_reduce_bytes(double operand_bytes, const Axes& group) {
  return 2 * operand_bytes * (1 - 1.0 / group_size(group));
}

namespace primitive {

// A literal without elements may be of any dtype.
struct Constant {
  Literal value;
};

// The rank's slice of one of the model's stored tensors: for each dimension, the indices that it holds.
struct Stored {
  TensorId tensor;
  std::vector<Runs> indices;
};

// The int64 vector start, start + 1, ...
struct Iota {
  std::int64_t start;
};

// The operand's extent along one dimension, as an int64 vector of one element.
struct Extent {
  int dim;
};

// Stops the program unless its operand, a vector of one bool, is true. The result is a vector of one int64, unused.
struct Require {
  std::string message;
};

// One start and one step for every dimension. A step may be negative.
struct Slice {
  Shape starts;
  Shape steps;
};

struct Concat {
  int axis;
};

// Also serves as a copy, which gives a value a second name.
struct Reshape {};

struct Transpose {
  Shape permutation;
};

// As NumPy broadcasts.
struct Broadcast {};

struct Cast {};

// The operands broadcast as in NumPy.
struct Elementwise {
  Function function;
};

// The reduced dimensions stay, with extent 1.
struct Reduce {
  Reduction reduction;
  Shape axes;
};

// Operands: data and int64 indices. As NumPy's take, or with `along` as its take_along_axis.
struct Gather {
  int axis;
  bool along = false;
};

struct Collective {
  CollectiveKind kind;
  Axes group;                            // group_members() lists the ranks, in order.
  Reduction reduction = Reduction::sum;  // AllReduce, ReduceScatter.
  int split_axis = 0;                    // ReduceScatter, AllToAll.
  int concat_axis = 0;                   // AllGather, AllToAll.
  std::vector<std::int64_t> send;        // For each member: a length along split_axis, or Exchange's element count.
  std::vector<std::int64_t> receive;     // Exchange.
};

// The model's own node, on local operands. Its implicit inputs, which its subgraphs read, are the last operands.
struct Invoke {
  // Under a paired strategy the kernel communicates. Member i of the group holds piece i of each block of the follower.
  struct Paired {
    std::string_view by;
    Axes group;
    std::int64_t blocks;
  };

  NodeId node;
  Attributes replaced;     // A monostate removes the attribute.
  bool on_shards = false;  // So the shapes that its subgraphs declare do not hold.
  std::optional<Paired> paired;
  // Set if the rank's shard may be empty at some lengths, which many kernels refuse: a scalar for each result that is
  // present. Further operands then follow: an int64 scalar, and those results' shapes. If the first is 0 the kernel is
  // not called, and each result is filled with its scalar.
  std::vector<Literal> idle_fills;
};

}  // namespace primitive

using Operation = std::variant<primitive::Constant, primitive::Stored, primitive::Iota, primitive::Slice,
                               primitive::Concat, primitive::Reshape, primitive::Transpose, primitive::Broadcast,
                               primitive::Cast, primitive::Elementwise, primitive::Reduce, primitive::Gather,
                               primitive::Collective, primitive::Invoke, primitive::Extent, primitive::Require>;

using ValueId = std::int32_t;
using ValueIds = absl::InlinedVector<ValueId, 4>;

struct Instruction {
  Operation operation;
  ValueIds operands;
  ValueIds results;
  std::int32_t moment = 0;  // The planner's node that it serves.
};

struct LocalValue {
  TensorType type;
  TensorId tensor = kAbsent;  // The model's tensor whose name it bears, if any. No two values bear the same.
};

struct RankProgram {
  std::vector<LocalValue> values;
  std::vector<Instruction> instructions;  // In order of execution.
  std::vector<ValueId> inputs;            // One for each of the model's, in order.
  std::vector<ValueId> outputs;
  bool splits_ports = false;  // Whether an input or output is split along a dynamic dimension.
};

}  // namespace shardwright
