#include "hosts/mindir/operators.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include <fmt/format.h>

#include "core/support/refusal.h"
#include "hosts/mindir/values.h"

namespace shardwright::mindir {
namespace {

TensorType tensor_type(const Term& term) { return type_of(term.declared.tensors(0)).value(); }

const char* operator_for(Function function, DType dtype) {
  const bool is_bool = dtype == DType::boolean;
  switch (function) {
    case Function::add: return is_bool ? "LogicalOr" : "Add";
    case Function::subtract: return "Sub";
    case Function::multiply: return is_bool ? "LogicalAnd" : "Mul";
    case Function::divide: return is_integer(dtype) ? "TruncateDiv" : "RealDiv";
    case Function::mod: return "FloorMod";
    case Function::power: return "Pow";
    case Function::minimum: return is_bool ? "LogicalAnd" : "Minimum";
    case Function::maximum: return is_bool ? "LogicalOr" : "Maximum";
    case Function::negate: return "Neg";
    case Function::abs: return "Abs";
    case Function::exp: return "Exp";
    case Function::log: return "Log";
    case Function::sqrt: return "Sqrt";
    case Function::floor: return "Floor";
    case Function::ceil: return "Ceil";
    case Function::equal: return "Equal";
    case Function::less: return "Less";
    case Function::logical_and: return "LogicalAnd";
    case Function::logical_or: return "LogicalOr";
    case Function::logical_not: return "LogicalNot";
    case Function::select: return "Select";
  }
  throw std::logic_error("unknown function");
}

const char* operator_for(Reduction reduction, DType dtype) {
  switch (reduction) {
    case Reduction::sum: return "ReduceSum";
    case Reduction::prod: return "ReduceProd";
    case Reduction::max: return dtype == DType::boolean ? "ReduceAny" : "ReduceMax";
    case Reduction::min: return dtype == DType::boolean ? "ReduceAll" : "ReduceMin";
  }
  throw std::logic_error("unknown reduction");
}

// With `count` before dimension `dim`, which is that many times shorter.
Shape cut_in(Shape shape, int dim, std::int64_t count) {
  shape[dim] /= count;
  shape.insert(shape.begin() + dim, count);
  return shape;
}

Shape stacked(Shape shape, std::int64_t count) {
  shape[0] *= count;
  return shape;
}

}  // namespace

Term Operators::function(const std::string& op, const Terms& inputs, const TensorType& result) {
  return builder_.call(op == "TruncateDiv" ? primitive_named(op) : function_named(op), inputs, declaration_of(result));
}

Term Operators::list(const Shape& values) { return builder_.constant(integers_of(values)); }
Term Operators::number(std::int64_t value) { return builder_.constant(Literal::integer(value)); }

Term Operators::reshape(const Term& x, const Shape& shape) {
  return function("Reshape", {x, list(shape)}, {tensor_type(x).dtype, shape});
}

Term Operators::cast(const Term& x, DType dtype) {
  return function("Cast", {x, number(id_of(dtype))}, {dtype, tensor_type(x).shape});
}

Term Operators::move_dimension(const Term& x, int from, int to) {
  const TensorType type = tensor_type(x);
  Shape order(type.shape.size()), shape;
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  for (const std::int64_t dim : order) shape.push_back(type.shape[dim]);
  return function("Transpose", {x, list(order)}, {type.dtype, shape});
}

Term Operators::apply(const primitive::Iota& iota, const Terms&, const TensorType& result) {
  std::vector<std::int64_t> values(elements(result.shape));
  std::iota(values.begin(), values.end(), iota.start);
  return builder_.tensor(Literal::integers(std::move(values)));
}

Term Operators::apply(const primitive::Slice& slice, const Terms& x, const TensorType& result) {
  const Shape whole = tensor_type(x[0]).shape;
  Shape ends;
  for (std::size_t dim = 0; dim < whole.size(); ++dim) {
    const std::int64_t step = slice.steps[dim];
    const std::int64_t end = slice.starts[dim] + (result.shape[dim] - 1) * step + (step > 0 ? 1 : -1);
    ends.push_back(end < 0 ? -whole[dim] - 1 : end);  // -1 would mean the last element.
  }
  const Term no_mask = number(0);
  return function(
      "StridedSlice",
      {x[0], list(slice.starts), list(ends), list(slice.steps), no_mask, no_mask, no_mask, no_mask, no_mask}, result);
}

Term Operators::apply(const primitive::Concat& concat, const Terms& x, const TensorType& result) {
  return function("Concat", {builder_.tuple(x), number(concat.axis)}, result);
}

Term Operators::apply(const primitive::Reshape&, const Terms& x, const TensorType& result) {
  return reshape(x[0], result.shape);
}

Term Operators::apply(const primitive::Transpose& transpose, const Terms& x, const TensorType& result) {
  return function("Transpose", {x[0], list(transpose.permutation)}, result);
}

Term Operators::apply(const primitive::Broadcast&, const Terms& x, const TensorType& result) {
  return function("BroadcastTo", {x[0], list(result.shape)}, result);
}

Term Operators::apply(const primitive::Cast&, const Terms& x, const TensorType& result) {
  return cast(x[0], result.dtype);
}

Term Operators::apply(const primitive::Elementwise& elementwise, const Terms& x, const TensorType& result) {
  return function(operator_for(elementwise.function, result.dtype), x, result);
}

Term Operators::apply(const primitive::Reduce& reduce, const Terms& x, const TensorType& result) {
  Terms inputs{x[0], list(reduce.axes), builder_.constant(flag_of(true))};
  if (reduce.reduction == Reduction::sum) inputs.push_back(builder_.constant(flag_of(false)));  // skip_mode
  return function(operator_for(reduce.reduction, result.dtype), inputs, result);
}

Term Operators::apply(const primitive::Gather& gather, const Terms& x, const TensorType& result) {
  if (gather.along) return function("GatherD", {x[0], number(gather.axis), x[1]}, result);
  return function("Gather", {x[0], x[1], number(gather.axis), number(0)}, result);
}

Term Operators::collective(const std::string& op, Attributes attributes, const Shape& ranks, Terms inputs,
                           const Shape& result) {
  attributes.insert({{"group", fmt::format("ranks_{}", fmt::join(ranks, "_"))},
                     {"group_rank_ids", integers_of(ranks)},
                     {"rank_size", Literal::integer(std::ssize(ranks))},
                     {"fusion", Literal::integer(0)},
                     {"no_eliminate", flag_of(true)}});
  const TensorType type{tensor_type(inputs[0]).dtype, result};
  if (last_collective_) inputs[0] = builder_.after(inputs[0], *last_collective_);
  return last_collective_.emplace(builder_.call(primitive_named(op, attributes), inputs, declaration_of(type)));
}

// MindSpore gathers and scatters only along the first dimension, and only equal pieces.
Term Operators::exchange(const primitive::Collective& wanted, const Shape& ranks, const Term& x, const Shape& result) {
  const Shape operand = tensor_type(x).shape;
  const std::int64_t members = std::ssize(ranks);
  const Attributes reducing{{"op", std::string(name_of(wanted.reduction))}};
  const auto require_even = [&](std::int64_t operands, std::int64_t results) {
    const bool sends_alike = std::ranges::adjacent_find(wanted.send, std::not_equal_to()) == wanted.send.end();
    if (!sends_alike || operands * elements(operand) != results * elements(result))
      refuse("MindSpore's {} takes only equal pieces, and the plan has others", name_of(wanted.kind));
  };
  switch (wanted.kind) {
    case CollectiveKind::all_reduce: return collective("AllReduce", reducing, ranks, {x}, result);
    case CollectiveKind::all_gather: {
      require_even(members, 1);
      Term all = collective("AllGather", {}, ranks, {x}, stacked(operand, members));
      if (wanted.concat_axis == 0) return all;
      return move_dimension(reshape(all, cut_in(stacked(operand, members), 0, members)), 0, wanted.concat_axis);
    }
    case CollectiveKind::reduce_scatter: {
      require_even(1, members);
      const int dim = wanted.split_axis;
      const Term pieces = dim == 0 ? x
                                   : reshape(move_dimension(reshape(x, cut_in(operand, dim, members)), dim, 0),
                                             stacked(result, members));
      return collective("ReduceScatter", reducing, ranks, {pieces}, result);
    }
    case CollectiveKind::all_to_all:
      require_even(1, 1);
      return collective("AlltoAll",
                        {{"split_count", Literal::integer(members)},
                         {"split_dim", Literal::integer(wanted.split_axis)},
                         {"concat_dim", Literal::integer(wanted.concat_axis)}},
                        ranks, {x}, result);
    case CollectiveKind::exchange:
      return collective(
          "AlltoAllV", {{"block_size", Literal::integer(1)}}, ranks,
          {x, builder_.constant(Literal::integers(wanted.send)), builder_.constant(Literal::integers(wanted.receive))},
          result);
  }
  throw std::logic_error("unknown collective");
}

Term Operators::communicate(const primitive::Collective& collective, const Shape& ranks, Term x,
                            const TensorType& result) {
  const bool is_bool = result.dtype == DType::boolean;  // Which the collective libraries lack.
  x = exchange(collective, ranks, is_bool ? cast(x, DType::int8) : x, result.shape);
  // A node of its own, which can take a tensor's name while later collectives wait for this one.
  x = reshape(x, result.shape);
  return is_bool ? cast(x, DType::boolean) : x;
}

std::int64_t extra_bytes(const Instruction& instruction, const RankProgram& program) {
  const auto* collective = std::get_if<primitive::Collective>(&instruction.operation);
  if (collective == nullptr) return 0;
  if (collective->kind == CollectiveKind::all_gather && collective->concat_axis != 0)
    return bytes_of(program.values[instruction.results[0]].type);
  if (collective->kind == CollectiveKind::reduce_scatter && collective->split_axis != 0)
    return bytes_of(program.values[instruction.operands[0]].type);
  return 0;
}

}  // namespace shardwright::mindir
