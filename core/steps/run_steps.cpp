#include "core/steps/run_steps.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/steps/collectives.h"
#include "core/steps/indexing.h"
#include "core/steps/labelled.h"
#include "core/steps/shard_positions.h"
#include "core/steps/whole_tensors.h"
#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

using RuleValues = std::span<const RuleValue>;

FactorIds factors_in(RuleValues terms) {
  FactorIds all;
  for (const RuleValue& term : terms) {
    const auto* factors = std::get_if<FactorIds>(&term);
    if (!factors) refuse("a value stands where the name of a factor is needed");
    all.insert(all.end(), factors->begin(), factors->end());
  }
  return all;
}

FactorId factor_in(const RuleValue& term) {
  const FactorIds factors = factors_in({&term, 1});
  if (factors.size() != 1) unsupported("{} factors stand where one is needed", factors.size());
  return factors[0];
}

// A float wins over an integer, and a wider type over a narrower.
DType promoted(DType a, DType b) {
  const auto merit = [](DType dtype) { return std::tuple(is_float(dtype), dtype != DType::boolean, bits_of(dtype)); };
  return merit(b) > merit(a) ? b : a;
}

// Sums and exponentials overflow 16 bits, so they are taken in float32.
DType widened(DType dtype) { return is_float(dtype) ? promoted(dtype, DType::float32) : dtype; }

// The others give an exact result in any dtype.
bool needs_wide_floats(Function function) {
  using enum Function;
  constexpr std::array kRounding{add, subtract, multiply, divide, mod, power, exp, log, sqrt};
  return std::ranges::count(kRounding, function) > 0;
}

class StepRunner : public Interpreter {
 public:
  StepRunner(Builder& builder, const RankCall& rank_call, const ValueIds& operands, std::vector<InnerCollective>* log)
      : Interpreter(rank_call.call, *rank_call.map.scope, rank_call.map.factors),
        builder_(builder),
        rank_call_(rank_call),
        operands_(operands),
        collectives_(builder, rank_call, log) {}

  ValueIds run(const Steps& steps) {
    for (const Steps::Line& line : steps.lines) {
      if (!line.targets.empty() && reads_omitted(line.expression)) {
        for (const std::string& target : line.targets) omit(target);
        continue;
      }
      at_place([&] { return in_quotes(line.text); }, [&] { assign(line.targets, evaluate(line.expression)); });
    }
    ValueIds results;
    for (std::size_t index = 0; index < rank_call_.map.outputs.size(); ++index) {
      const TensorMap& output = rank_call_.map.outputs[index];
      const auto found = locals_.find(output_name(index));
      if (found == locals_.end()) unsupported("the steps do not give output {}", index);
      results.push_back(output.use == Use::absent ? kAbsent : result(found->second, output));
    }
    return results;
  }

 private:
  std::string output_name(std::size_t index) const {
    const std::vector<std::string_view>& names = scope().outputs;
    return index < names.size() && !names[index].empty() ? std::string(names[index]) : fmt::format("#{}", index);
  }

  void assign(const std::vector<std::string>& targets, const RuleValue& term) {
    if (is_none(term) && targets.empty()) return;
    const auto* several = std::get_if<std::vector<LabelledValue>>(&term);
    const std::size_t count = several ? several->size() : 1;
    for (std::size_t i = 0; i < (targets.empty() ? count : targets.size()); ++i) {
      const std::string name = targets.empty() ? output_name(i) : targets[i];
      if (i >= count) {
        omit(name);
        continue;
      }
      omitted_.erase(name);
      locals_[name] = several ? RuleValue((*several)[i]) : term;
    }
  }

  void omit(const std::string& name) {
    locals_.erase(name);
    omitted_.insert(name);
  }

  bool reads_omitted(const Expression& expression) const {
    if (expression.kind == Expression::Kind::name) return omitted_.contains(expression.word);
    return std::ranges::any_of(expression.operands, [&](const Expression& each) { return reads_omitted(each); });
  }

  ValueId result(const RuleValue& term, const TensorMap& output) {
    const Shape shape = rank_call_.local_shape(output);
    if (const auto* list = std::get_if<Literal>(&term)) {
      if (list->size() != 1 && list->size() != elements(shape)) refuse("the steps give a list of the wrong length");
      return builder_.broadcast(builder_.constant(converted(*list, output.type.dtype)), shape);
    }
    const ValueId value = shaped_as(builder_, tensor(term, output.type.dtype), output, rank_call_.shards, true);
    if (builder_.shape(value) != shape)
      refuse("the steps give {}, not {}", to_text(builder_.shape(value)), to_text(shape));
    return value;
  }

  RuleValue look_up(const std::string& name) override {
    if (omitted_.contains(name)) unsupported("the call lacks the output that {} is made from", name);
    const auto local = locals_.find(name);
    return local != locals_.end() ? local->second : Interpreter::look_up(name);
  }

  TensorType type_of(const RuleValue& term) const override {
    const auto* value = std::get_if<LabelledValue>(&term);
    return value ? TensorType{builder_.dtype(value->value), value->extents} : Interpreter::type_of(term);
  }

  LabelledValue input(int index) {
    if (operands_[index] == kAbsent) unsupported("input {} is not known until run time", index);
    const auto [known, is_new] = inputs_.try_emplace(index);
    if (is_new)
      known->second =
          labelled(builder_, operands_[index], rank_call_.map.inputs[index], rank_call_.shards, next_label_);
    return known->second;
  }

  LabelledValue tensor(const RuleValue& term, DType dtype) {
    if (const auto* number = std::get_if<Literal>(&term)) {
      if (number->size() != 1) refuse("a list stands where a tensor is needed");
      Literal scalar = converted(*number, dtype);
      scalar.type.shape.clear();
      return {builder_.constant(std::move(scalar)), {}, {}};
    }
    const auto* inputs = std::get_if<InputRange>(&term);
    if (!inputs && !std::holds_alternative<LabelledValue>(term)) refuse("a tensor is needed");
    LabelledValue value = inputs ? input(inputs->first) : std::get<LabelledValue>(term);
    value.value = builder_.cast(value.value, dtype);
    return value;
  }

  LabelledValue tensor(const RuleValue& term) { return tensor(term, dtype_of(term)); }

  // Numbers take the tensors' dtype, unless they are floats and the tensors are not.
  DType common_dtype(RuleValues terms) const {
    std::optional<DType> tensors;
    DType numbers = DType::boolean;
    for (const RuleValue& term : terms) {
      if (std::holds_alternative<Literal>(term)) {
        numbers = promoted(numbers, dtype_of(term));
      } else {
        tensors = promoted(tensors.value_or(DType::boolean), dtype_of(term));
      }
    }
    if (tensors && (is_float(*tensors) || !is_float(numbers))) return *tensors;
    return tensors || !is_float(numbers) ? numbers : DType::float32;
  }

  LabelledValue elementwise(PrimitiveOp how, RuleValues terms) {
    const Function function = how.function;
    const bool selects = function == Function::select;
    DType dtype = common_dtype(terms.subspan(selects ? 1 : 0));
    if (needs_wide_floats(function)) dtype = widened(dtype);
    if (is_logic(function)) dtype = DType::boolean;
    std::vector<LabelledValue> values;
    for (const RuleValue& term : terms)
      values.push_back(tensor(term, selects && values.empty() ? DType::boolean : dtype));
    if (how.swapped) std::swap(values[0], values[1]);
    const LabelledValue value = shardwright::apply(builder_, function, values);
    return how.negated ? shardwright::apply(builder_, Function::logical_not, {&value, 1}) : value;
  }

  LabelledValue elementwise(Function function, const std::vector<RuleValue>& terms) {
    return elementwise({function}, RuleValues(terms));
  }

  // `maximum(xs)` goes over all the tensors of `xs...`.
  LabelledValue folded(Function function, const RuleValue& term) {
    const auto* inputs = std::get_if<InputRange>(&term);
    LabelledValue value = tensor(term);
    for (int i = 1; inputs && i < inputs->count; ++i)
      value = elementwise(function, {value, InputRange{inputs->first + i, 1}});
    return value;
  }

  // Over all of the factors, on every rank that holds a part of them.
  LabelledValue reduced(Reduction reduction, const RuleValue& term, const FactorIds& factors) {
    const bool adds = reduction == Reduction::sum || reduction == Reduction::prod;
    return collectives_.all_reduce(tensor(term, adds ? widened(dtype_of(term)) : dtype_of(term)), reduction, factors);
  }

  LabelledValue taken(const RuleValue& from, const RuleValue& at, FactorId factor) {
    const LabelledValue data = tensor(from);
    if (const auto* list = std::get_if<Literal>(&at); list && !list->type.shape.empty())
      return take_listed(builder_, data, as_integers(at), factor);
    return take_along(builder_, data, tensor(at, DType::int64), factor, next_label_);
  }

  RuleValue kernel(const Expression& expression, RuleValues terms) {
    ValueIds operands = operands_;
    std::vector<std::pair<Slot, Attribute>> overrides;
    // The results are as long as the operands are along each factor, which `extend` and `collect` change.
    RankCall rank_call = rank_call_;
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const Scope::Argument* argument = scope().argument(expression.operands[i].keyword);
      if (!argument || !argument->slot)
        unsupported("the call has no argument {}", in_quotes(expression.operands[i].keyword));
      const int position = argument->slot->input;
      if (const auto* number = std::get_if<Literal>(&terms[i])) {
        overrides.emplace_back(*argument->slot, *number);
      } else if (const auto* text = std::get_if<std::string>(&terms[i])) {
        overrides.emplace_back(*argument->slot, *text);
      } else if (is_none(terms[i]) || position < 0) {
        if (!is_none(terms[i])) refuse("the attribute {} cannot be a tensor", argument->name);
        overrides.emplace_back(*argument->slot, Attribute());
      } else {
        if (position >= operands.size()) operands.resize(position + 1, kAbsent);
        operands[position] = operand(terms[i], *argument, rank_call.shards);
      }
    }
    const ValueIds values = emit_kernel(builder_, rank_call, std::move(operands), overrides);
    std::vector<LabelledValue> results;
    results.reserve(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      results.push_back(values[i] == kAbsent
                            ? LabelledValue{kAbsent}
                            : labelled(builder_, values[i], rank_call_.map.outputs[i], rank_call.shards, next_label_));
    }
    return results.size() == 1 ? RuleValue(results[0]) : RuleValue(results);
  }

  ValueId operand(const RuleValue& term, const Scope::Argument& argument, std::vector<Shard>& shards) {
    if (argument.count == 0) {
      const LabelledValue value = tensor(term);
      return builder_.reshape(value.value, value.extents);
    }
    const LabelledValue value = tensor(term, rank_call_.map.inputs[argument.slot->input].type.dtype);
    for (std::size_t dim = 0; dim < value.labels.size(); ++dim) {
      if (value.labels[dim] >= 0) shards[value.labels[dim]].length = value.extents[dim];
    }
    // A broadcast operand may have grown along factors that it lacked, even leading ones.
    TensorMap place = rank_call_.map.inputs[argument.slot->input];
    for (const FactorId label : value.labels) {
      const auto has = [&](const DimMap& dim) { return std::ranges::count(dim.factors, label) > 0; };
      if (label >= 0 && std::ranges::none_of(place.dims, has))
        unsupported("{} would need more dimensions", argument.name);
    }
    return shaped_as(builder_, value, place, shards, false);
  }

  // A function of all a kernel's results applies to each of them.
  RuleValue on_each(const Expression& expression, std::vector<RuleValue> operands) {
    auto results = std::get<std::vector<LabelledValue>>(operands[0]);
    for (LabelledValue& result : results) {
      operands[0] = result;
      result = tensor(apply_to_tensors(expression, operands));
    }
    return results;
  }

  LabelledValue averaged(const RuleValue& term, const FactorIds& factors) {
    std::int64_t count = 1;
    for (const FactorId factor : factors) count *= rank_call_.map.factors[factor].size;
    return elementwise(Function::divide, {reduced(Reduction::sum, term, factors), Literal::integer(count)});
  }

  // Along each of the factors that is split, `extra` positions longer than the rank's shard.
  RuleValue padded(RuleValue value, const FactorIds& factors, std::int64_t extra) {
    for (const FactorId factor : factors) {
      const Shard& shard = rank_call_.shards[factor];
      if (shard.split) value = resized(builder_, tensor(value), factor, shard.length + extra);
    }
    return value;
  }

  RuleValue apply_to_tensors(const Expression& expression, std::vector<RuleValue> operands) override {
    using Id = Builtin::Id;
    const Builtin& function = *expression.function;
    const RuleValues terms = operands;
    if (function.id == Id::call) return kernel(expression, terms);
    if (std::holds_alternative<std::vector<LabelledValue>>(operands[0]))
      return on_each(expression, std::move(operands));
    switch (function.id) {
      case Id::elementwise: {
        const bool folds =
            terms.size() == 1 && (function.lowers_to(Function::maximum) || function.lowers_to(Function::minimum));
        return folds ? folded(function.lowering.function, terms[0]) : elementwise(function.lowering, terms);
      }
      case Id::reduce: return reduced(function.reduction, terms[0], factors_in(terms.subspan(1)));
      case Id::mean: return averaged(terms[0], factors_in(terms.subspan(1)));
      case Id::cast: {
        const auto* number = std::get_if<Literal>(&terms[0]);
        return number ? RuleValue(converted(*number, dtype_of(terms[1])))
                      : RuleValue(tensor(terms[0], dtype_of(terms[1])));
      }
      case Id::start: return Literal::integer(contiguous_shard(rank_call_, factor_in(terms[0])).start);
      case Id::local: return Literal::integer(rank_call_.shards[factor_in(terms[0])].length);
      case Id::shortest: return Literal::integer(shortest_shard(rank_call_, factors_in(terms)));
      case Id::aligned: return Literal::integer(shard_alignment(rank_call_, factor_in(terms[0])));
      case Id::iota: return shard_indices(builder_, rank_call_, factor_in(terms[0]));
      case Id::starts:
      case Id::locals:
      case Id::sizes:
        return shard_table(builder_, rank_call_, function.id, factors_in(terms.first(1)), factor_in(terms[1]));
      case Id::once: {
        const Axes group = axes_on(rank_call_.strategy, factors_in(terms.subspan(1)));
        return group_position(group, rank_call_.rank) == 0 ? terms[0] : RuleValue(Literal::integer(0));
      }
      case Id::before:
      case Id::after: {
        const LabelledValue value = tensor(terms[0], widened(dtype_of(terms[0])));
        return collectives_.sum_of_others(value, factor_in(terms[1]), function.id == Id::before, next_label_--);
      }
      case Id::collect: {
        const LabelledValue value = tensor(terms[0]);
        return collectives_.all_gather(value, dim_labelled(value, factor_in(terms[1])), factor_in(terms[2]));
      }
      case Id::take: return taken(terms[0], terms[1], factor_in(terms[2]));
      case Id::extend: return padded(terms[0], factors_in(terms.subspan(1)), 1);
      case Id::trim: return padded(terms[0], factors_in(terms.subspan(1)), 0);
      default: return on_whole_tensors(function, terms);
    }
  }

  RuleValue on_whole_tensors(const Builtin& function, RuleValues terms) {
    std::vector<ValueIds> tensors;
    for (const RuleValue& term : terms) {
      ValueIds& values = tensors.emplace_back();
      const auto* inputs = std::get_if<InputRange>(&term);
      for (int i = 0; inputs && i < inputs->count; ++i) values.push_back(input(inputs->first + i).value);
    }
    std::vector<Shape> shapes;
    shapes.reserve(rank_call_.map.outputs.size());
    for (const TensorMap& output : rank_call_.map.outputs) shapes.push_back(rank_call_.local_shape(output));
    const ValueIds values = apply_to_whole(builder_, function, terms, tensors, shapes);
    std::vector<LabelledValue> results;
    results.reserve(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      results.push_back(labelled(builder_, values[i], rank_call_.map.outputs[i], rank_call_.shards, next_label_));
    }
    return results;
  }

  Builder& builder_;
  const RankCall& rank_call_;
  const ValueIds& operands_;
  StepCollectives collectives_;
  std::map<std::string, RuleValue, std::less<>> locals_;
  std::set<std::string, std::less<>> omitted_;  // Outputs that the call leaves out, and what is made from them.
  std::map<int, LabelledValue> inputs_;
  FactorId next_label_ = -1;
};

}  // namespace

ValueIds run_steps(Builder& builder, const RankCall& rank_call, const Steps& steps, const ValueIds& operands,
                   std::vector<InnerCollective>* log) {
  return StepRunner(builder, rank_call, operands, log).run(steps);
}

}  // namespace shardwright
