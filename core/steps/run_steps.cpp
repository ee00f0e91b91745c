#include "core/steps/run_steps.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>

#include "core/program/packing.h"
#include "core/steps/labelled.h"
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

// The dimension of `shape` that has `extents[digit]` as its most significant digit. Both have the same elements.
std::optional<int> dim_led_by(const Shape& shape, const Shape& extents, int digit) {
  if (elements(shape) == 0) return std::nullopt;
  const std::int64_t before = elements(Shape(extents.begin(), extents.begin() + digit));
  for (int dim = static_cast<int>(shape.size()); dim-- > 0;) {
    if (elements(Shape(shape.begin(), shape.begin() + dim)) == before && shape[dim] % extents[digit] == 0) return dim;
  }
  return std::nullopt;
}

class StepRunner : public Interpreter {
 public:
  StepRunner(Builder& builder, const RankCall& rank_call, const ValueIds& operands, std::vector<InnerCollective>* log)
      : Interpreter(rank_call.call, *rank_call.map.scope, rank_call.map.factors),
        builder_(builder),
        rank_call_(rank_call),
        operands_(operands),
        log_(log) {}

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

  double mean_bytes(const LabelledValue& value) const {
    double count = 1;
    for (std::size_t dim = 0; dim < value.labels.size(); ++dim) {
      const FactorId factor = value.labels[dim];
      const std::int32_t parts = factor < 0 ? 1 : group_size(axes_on(rank_call_.strategy, {factor}));
      count *= parts == 1 ? value.extents[dim] : static_cast<double>(rank_call_.map.factors[factor].size) / parts;
    }
    return count * bits_of(builder_.dtype(value.value)) / 8;
  }

  void record(CollectiveKind kind, Reduction reduction, const Axes& group, const LabelledValue& operand) {
    if (!log_) return;
    const double bytes = mean_bytes(operand);
    const double received =
        kind == CollectiveKind::all_reduce ? all_reduce_bytes(bytes, group) : bytes * (group_size(group) - 1);
    log_->push_back({kind, reduction, group, builder_.dtype(operand.value), bytes, received});
  }

  // Over all of the factors, on every rank that holds a part of them.
  LabelledValue reduced(Reduction reduction, const RuleValue& term, const FactorIds& factors) {
    const bool adds = reduction == Reduction::sum || reduction == Reduction::prod;
    LabelledValue value =
        reduce(builder_, tensor(term, adds ? widened(dtype_of(term)) : dtype_of(term)), reduction, factors);
    const Axes group = sorted(axes_on(rank_call_.strategy, factors));
    if (group.empty()) return value;
    record(CollectiveKind::all_reduce, reduction, group, value);
    value.value =
        builder_.collective({CollectiveKind::all_reduce, group, reduction}, value.value, builder_.shape(value.value));
    return value;
  }

  const Shard& contiguous(FactorId factor) const {
    if (!is_contiguous(on_dim(rank_call_.strategy.splits, factor))) unsupported("a shard must be one interval");
    return rank_call_.shards[factor];
  }

  // The members' values, one after another along `dim`.
  LabelledValue gathered(LabelledValue value, int dim, FactorId across) {
    contiguous(across);
    const Axes group = axes_on(rank_call_.strategy, {across});
    if (!group.empty()) record(CollectiveKind::all_gather, Reduction::sum, group, value);
    const ValueId own = builder_.reshape(value.value, value.extents);
    value.extents[dim] *= group_size(group);
    value.labels[dim] = across;
    value.value = group.empty()
                      ? own
                      : builder_.collective({.kind = CollectiveKind::all_gather, .group = group, .concat_axis = dim},
                                            own, value.extents);
    return value;
  }

  // The sum over the shards of `factor` that come before or after this rank's.
  LabelledValue other_shards(const RuleValue& term, FactorId factor, bool before) {
    LabelledValue total = reduce(builder_, tensor(term, widened(dtype_of(term))), Reduction::sum, {factor});
    total.labels.insert(total.labels.begin(), next_label_--);
    total.extents.insert(total.extents.begin(), 1);
    LabelledValue totals = gathered(total, 0, factor);
    const std::int64_t own = group_position(axes_on(rank_call_.strategy, {factor}), rank_call_.rank);
    const Interval others = before ? Interval{0, own} : Interval{own + 1, totals.extents[0]};
    totals.value = builder_.slice(totals.value, 0, others);
    totals.extents[0] = others.length();
    return reduce(builder_, totals, Reduction::sum, {factor});
  }

  LabelledValue iota(FactorId factor) {
    const std::int64_t size = rank_call_.map.factors[factor].size;
    const std::span<const Split> splits = on_dim(rank_call_.strategy.splits, factor);
    const Shard& shard = rank_call_.shards[factor];
    // Only the shard tells the piece of a dynamic length.
    if (is_contiguous(splits))
      return {builder_.iota({shard.start, shard.start + shard.length}), {factor}, {shard.length}};
    const Runs runs = local_indices(splits, size, rank_call_.rank);
    const ValueId value = runs.size() == 1 ? builder_.iota(runs[0]) : take(builder_, builder_.iota({0, size}), 0, runs);
    return {value, {factor}, {length_of(runs)}};
  }

  // One number for each of `factors`, as a tensor along the factor `along`.
  LabelledValue table(Builtin::Id function, const FactorIds& factors, FactorId along) {
    if (rank_call_.shards[along].split || rank_call_.shards[along].length != factors.size())
      refuse("the lengths differ");
    std::vector<std::int64_t> values;
    for (const FactorId factor : factors) {
      const Shard& shard = contiguous(factor);
      values.push_back(function == Builtin::Id::starts   ? shard.start
                       : function == Builtin::Id::locals ? shard.length
                                                         : rank_call_.map.factors[factor].size);
    }
    return {builder_.constant(Literal::integers(std::move(values))), {along}, {rank_call_.shards[along].length}};
  }

  // Listed positions still count as the factor. They are picked by one gather, from the value's own dimension if the
  // factor leads one. The result's extent then follows from the operands' shapes alone, as it would not after slices or
  // reshapes, and ONNX Runtime's shape inference takes an unknown width of packed heads for 0.
  LabelledValue taken(LabelledValue value, const std::vector<std::int64_t>& positions, FactorId factor) {
    const int dim = dim_labelled(value, factor);
    std::optional<int> own = dim_led_by(builder_.shape(value.value), value.extents, dim);
    if (!own) {
      value.value = builder_.reshape(value.value, value.extents);
      own = dim;
    }
    const std::int64_t width = builder_.shape(value.value)[*own] / std::max<std::int64_t>(value.extents[dim], 1);
    std::vector<std::int64_t> table;
    for (const std::int64_t at : positions) {
      if (at < 0 || at >= value.extents[dim]) refuse("there is no position {} of {}", at, value.extents[dim]);
      for (std::int64_t inner = 0; inner < width; ++inner) table.push_back(at * width + inner);
    }
    value.value = builder_.gather(value.value, builder_.constant(Literal::integers(std::move(table))), *own);
    value.extents[dim] = std::ssize(positions);
    return value;
  }

  LabelledValue taken(const RuleValue& from, const RuleValue& at, FactorId factor) {
    if (const auto* list = std::get_if<Literal>(&at); list && !list->type.shape.empty())
      return taken(tensor(from), as_integers(at), factor);
    const LabelledValue data = tensor(from), indices = tensor(at, DType::int64);
    const int dim = dim_labelled(data, factor);
    // The result has the indices' own dimension, if they have one, in place of the factor.
    LabelledValue result = data;
    const auto* own =
        std::ranges::find_if(indices.labels, [&](FactorId id) { return std::ranges::count(data.labels, id) == 0; });
    result.labels[dim] = own == indices.labels.end() ? next_label_-- : *own;
    result.extents[dim] = own == indices.labels.end() ? 1 : indices.extents[own - indices.labels.begin()];
    const ValueId places = builder_.broadcast(arranged(builder_, indices, result.labels), result.extents);
    result.value = builder_.gather(builder_.reshape(data.value, data.extents), places, dim, true);
    return result;
  }

  // To `length` along the factor: cut short, or filled up with zeros.
  LabelledValue resized(const RuleValue& term, FactorId factor, std::int64_t length) {
    LabelledValue value = tensor(term);
    const int dim = dim_labelled(value, factor);
    const ValueId own = builder_.reshape(value.value, value.extents);
    Shape extra = value.extents;
    extra[dim] = length - value.extents[dim];
    value.extents[dim] = length;
    value.value = extra[dim] <= 0
                      ? builder_.slice(own, dim, {0, length})
                      : builder_.concat({own, builder_.fill(identity_of(Reduction::sum, dtype_of(term)), extra)}, dim);
    return value;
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

  // The least that any rank holds of any of the factors.
  std::int64_t shortest(const FactorIds& factors) const {
    std::int64_t least = std::numeric_limits<std::int64_t>::max();
    for (const FactorId factor : factors) {
      const Axes axes = axes_on(rank_call_.strategy, {factor});
      const Rank last = group_member(axes, 0, group_size(axes) - 1);
      least = std::min(least, shards_of(rank_call_.map, rank_call_.strategy, last)[factor].length);
    }
    return least;
  }

  // The greatest number that divides where each rank's shard starts.
  std::int64_t alignment(FactorId factor) const {
    contiguous(factor);
    std::int64_t common = 0;
    for (const Rank rank : group_members(axes_on(rank_call_.strategy, {factor}), 0))
      common = std::gcd(common, shards_of(rank_call_.map, rank_call_.strategy, rank)[factor].start);
    return common;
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
      if (shard.split) value = resized(value, factor, shard.length + extra);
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
      case Id::start: return Literal::integer(contiguous(factor_in(terms[0])).start);
      case Id::local: return Literal::integer(rank_call_.shards[factor_in(terms[0])].length);
      case Id::shortest: return Literal::integer(shortest(factors_in(terms)));
      case Id::aligned: return Literal::integer(alignment(factor_in(terms[0])));
      case Id::iota: return iota(factor_in(terms[0]));
      case Id::starts:
      case Id::locals:
      case Id::sizes: return table(function.id, factors_in(terms.first(1)), factor_in(terms[1]));
      case Id::once: {
        const Axes group = axes_on(rank_call_.strategy, factors_in(terms.subspan(1)));
        return group_position(group, rank_call_.rank) == 0 ? terms[0] : RuleValue(Literal::integer(0));
      }
      case Id::before:
      case Id::after: return other_shards(terms[0], factor_in(terms[1]), function.id == Id::before);
      case Id::collect: {
        const LabelledValue value = tensor(terms[0]);
        return gathered(value, dim_labelled(value, factor_in(terms[1])), factor_in(terms[2]));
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
  std::vector<InnerCollective>* log_;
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
