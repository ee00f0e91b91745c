#include "planner/dynamic/fragments.h"

#include <algorithm>

#include "core/layout/varying.h"
#include "core/rules/tracer.h"
#include "core/steps/emit_call.h"
#include "core/support/refusal.h"
#include "planner/dynamic/empty_pieces.h"

namespace shardwright {
namespace {

Literal* constant_made(RankProgram& program, ValueId value) {
  const auto found = std::ranges::find(program.instructions, ValueIds{value}, &Instruction::results);
  auto* constant = found == program.instructions.end() ? nullptr : std::get_if<primitive::Constant>(&found->operation);
  return constant ? &constant->value : nullptr;
}

// Where the model passes -1 for a dynamic extent, as to a Reshape, the rank's call keeps the -1. The real extent might
// be 0, to which kernels give another meaning.
void keep_inferred(const Call& call, Twice<RankProgram>& pair) {
  for (const Instruction& instruction : pair[0].instructions) {
    if (!std::holds_alternative<primitive::Invoke>(instruction.operation)) continue;
    for (std::size_t i = 0; i < std::min(call.inputs.size(), instruction.operands.size()); ++i) {
      if (!call.inputs[i] || !call.inputs[i]->value) continue;
      const std::vector<std::int64_t>& written = call.inputs[i]->value->ints;
      Literal* first = constant_made(pair[0], instruction.operands[i]);
      Literal* second = constant_made(pair[1], instruction.operands[i]);
      if (!first || !second || first->ints.size() != written.size() || second->ints.size() != written.size()) continue;
      for (std::size_t at = 0; at < written.size(); ++at) {
        if (written[at] == kUnknown && first->ints[at] != second->ints[at])
          first->ints[at] = second->ints[at] = kUnknown;
      }
    }
  }
}

// For a call whose output extents have no formula: marks the dynamic ones as unknown, and restores the fixed ones.
void declare_outputs(const DynamicCall& call, RankProgram& program) {
  for (std::size_t i = 0; i < program.outputs.size(); ++i) {
    const auto makes_it = [&](const Instruction& instruction) {
      return std::holds_alternative<primitive::Invoke>(instruction.operation) &&
             std::ranges::count(instruction.results, program.outputs[i]) > 0;
    };
    if (std::ranges::none_of(program.instructions, makes_it)) unsupported("only the kernel knows its result's extents");
    const TensorType& whole = call.outputs[i];
    Shape& shape = program.values[program.outputs[i]].type.shape;
    for (int dim = 0; dim < shape.size(); ++dim) {
      if (varying_on(whole, dim)) {
        shape[dim] = kUnknown;
      } else if (shape[dim] == kUnknown) {
        shape[dim] = whole.shape[dim];
      }
    }
  }
}

class CallWriter {
 public:
  CallWriter(const DynamicCall& call, const Strategy& strategy, Rank rank, NodeId node, Formulas& formulas)
      : call_(call), strategy_(strategy), rank_(rank), node_(node), formulas_(formulas), stand_ins_(call.stand_ins) {}

  Fragment write() && {
    for (const int turn : {0, 1})
      fixed_shards_[turn] = shards_of(call_.pair[turn].map, strategy_at(turn, /*with_lengths=*/false), rank_);
    for (const Varying& factor : call_.factors.varying) find_shard(factor);
    Twice<RankProgram> pair{program_at(0), program_at(1)};
    if (windows_[0] != windows_[1]) unsupported("what a rank reads would depend on a dynamic dimension");
    keep_inferred(call_.pair[0].call, pair);
    Fragment fragment = merged(pair, stand_ins_);
    if (!call_.knows_outputs) declare_outputs(call_, fragment.program);
    fragment.guards = std::move(guards_);
    return fragment;
  }

 private:
  // A split of a length cuts all the factor but its fixed digits. Split::outer counts the blocks before a digit, so for
  // one that follows a length it scales with that.
  Strategy strategy_at(int turn, bool with_lengths) const {
    Strategy strategy = strategy_;
    strategy.splits.clear();
    for (Split split : strategy_.splits) {
      const Varying* factor = varying_on(call_.factors, split.dim);
      const std::int64_t size = call_.pair[turn].map.factors[split.dim].size;
      if (cuts_length(call_.factors, split)) {
        if (!with_lengths) continue;
        split = {split.dim, split.axis, factor->outer, size / (factor->outer * factor->inner)};
      } else if (factor && factor->inner > 1) {
        split.outer = split.outer * size / call_.factors.shape[split.dim];
      }
      strategy.splits.push_back(split);
    }
    return strategy;
  }

  FormulaId times(FormulaId a, FormulaId b) { return formulas_.apply(Function::multiply, {a, b}); }

  void find_shard(const Varying& factor) {
    const Shard &first = fixed_shards_[0][factor.dim], &second = fixed_shards_[1][factor.dim];
    const Axes axes = length_axes(call_.factors, strategy_.splits, factor.dim);
    if (!first.split && axes.empty()) return;
    Piece& shard = shards_[factor.dim] = {stand_ins_.decode({first.start, second.start}, formulas_),
                                          stand_ins_.decode({first.length, second.length}, formulas_)};
    if (axes.empty()) return;
    const FormulaId length = call_.factor_formulas.lengths[factor.dim];
    const FormulaId beside = shard.length == kAbsent ? kAbsent : formulas_.quotient(shard.length, length);
    const FormulaId stride =
        formulas_.quotient(call_.factor_formulas.shape[factor.dim], times(length, formulas_.integer(factor.outer)));
    if (shard.start == kAbsent || beside == kAbsent || stride == kAbsent) unsupported("a shard has no formula");
    const Piece piece = formulas_.piece(length, axes, rank_);
    shard = {formulas_.apply(Function::add, {shard.start, times(piece.start, stride)}), times(piece.length, beside)};
    pieces_[factor.dim] = piece.length;
  }

  // With the steps traced. A mean over a split length is weighted here, since its share is a formula.
  FactorMap map_at(Tracer& tracer) const {
    FactorMap map = call_.pair[tracer.turn].map;
    for (const auto& [factor, piece] : pieces_) {
      if (map.factors[factor].mean && decomposition_for(map, strategy_))
        unsupported("its steps take a mean of a length");
      map.factors[factor].mean = false;
    }
    if (!map.scope) return map;
    const auto scope = std::make_shared<Scope>(*map.scope);
    scope->tracer = &tracer;
    map.scope = scope;
    return map;
  }

  ValueId weighted(Builder& builder, ValueId result, const TensorMap& output, Tracer& tracer) {
    for (const auto& [id, piece] : pieces_) {
      const Factor& factor = call_.pair[0].map.factors[id];
      if (!factor.mean || !factor.reduction || output.has(id)) continue;
      const FormulaId all = formulas_.apply(Function::maximum, {call_.factor_formulas.shape[id], formulas_.integer(1)});
      const FormulaId share = formulas_.apply(Function::divide, {formulas_.cast(shards_.at(id).length, DType::float64),
                                                                 formulas_.cast(all, DType::float64)});
      const ValueId weight = builder.constant(tracer.stand_in(TracedValue{&tracer, {DType::float64, {}}, {share}}));
      result = builder.apply(Function::multiply, {result, builder.cast(weight, output.type.dtype)});
    }
    return result;
  }

  ValueIds add_operands(Builder& builder, const RankCall& rank_call, int turn) {
    const Strategy fixed = strategy_at(turn, /*with_lengths=*/false);
    ValueIds operands;
    for (int i = 0; i < rank_call.map.inputs.size(); ++i) {
      const TensorMap& input = rank_call.map.inputs[i];
      if (input.use != Use::tensor) {
        operands.push_back(call_.inputs[i].elements.empty() ? kAbsent : builder.input(input.type));
        continue;
      }
      const Layout layout = input_layout(rank_call.call, rank_call.map, fixed, i);
      Shape shape = local_shape(layout, input.type.shape, rank_);
      for (std::size_t dim = 0; dim < shape.size(); ++dim) {
        for (const FactorId id : input.dims[dim].factors) {
          if (pieces_.contains(id) && input.dims[dim].fit == Fit::exact && shape[dim] > 0)
            shape[dim] = shape[dim] / fixed_shards_[turn][id].length * rank_call.shards[id].length;
        }
      }
      operands.push_back(builder.input({input.type.dtype, shape}));
      windows_[turn].push_back(layout.windows);
    }
    return operands;
  }

  RankProgram program_at(int turn) {
    Tracer tracer{formulas_, stand_ins_, turn, call_.inputs, {}, shards_};
    for (const Varying& factor : call_.factors.varying)
      tracer.sizes[factor.dim] = call_.factor_formulas.shape[factor.dim];
    std::vector<Shard> shards = fixed_shards_[turn];
    Shape pieces, may_be_empty;
    for (const auto& [factor, piece] : pieces_) {
      shards[factor] = {tracer.stand_in(shards_.at(factor).start), tracer.stand_in(shards_.at(factor).length), true};
      pieces.push_back(tracer.stand_in(piece));
      // The first rank's piece is empty only if the model's own kernel would get nothing.
      if (group_position(length_axes(call_.factors, strategy_.splits, factor), rank_) != 0)
        may_be_empty.push_back(pieces.back());
    }
    const FactorMap map = map_at(tracer);
    const Strategy strategy = strategy_at(turn, /*with_lengths=*/true);
    const RankCall rank_call{call_.pair[turn].call, map, strategy, rank_, node_, std::move(shards),
                             call_.knows_outputs};
    Builder builder;
    const ValueIds results = emit_call(builder, rank_call, add_operands(builder, rank_call, turn));
    if (tracer.met_coincidence) unsupported("its steps hold only at the typical lengths");
    guards_ = tracer.guards;
    std::vector<ValueId> outputs;
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i] != kAbsent) outputs.push_back(weighted(builder, results[i], map.outputs[i], tracer));
    }
    RankProgram program = std::move(builder).finish(std::move(outputs));
    return pieces.empty() ? program : allowing_empty_pieces(program, rank_call, pieces, may_be_empty);
  }

  const DynamicCall& call_;
  const Strategy& strategy_;
  Rank rank_;
  NodeId node_;
  Formulas& formulas_;
  StandIns stand_ins_;
  Twice<std::vector<Shard>> fixed_shards_;  // As if no length were split.
  std::map<FactorId, Piece> shards_;        // Of the dynamic factors that are split.
  std::map<FactorId, FormulaId> pieces_;    // The extent of the rank's piece of each length that is split.
  Twice<std::vector<std::vector<Window>>> windows_;
  std::vector<Guard> guards_;
};

}  // namespace

Fragment call_fragment(const DynamicCall& call, const Strategy& strategy, Rank rank, NodeId node, Formulas& formulas) {
  return CallWriter(call, strategy, rank, node, formulas).write();
}

TensorType open_type(const TensorType& type, Shape local) {
  for (const Varying& varying : type.varying) local[varying.dim] = kUnknown;
  return {type.dtype, std::move(local)};
}

}  // namespace shardwright
