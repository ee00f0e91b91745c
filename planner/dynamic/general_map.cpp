#include "planner/dynamic/general_map.h"

#include <algorithm>
#include <cmath>

#include "core/layout/varying.h"
#include "core/support/refusal.h"
#include "planner/dynamic/fragments.h"

namespace shardwright {
namespace {

constexpr const char* kNotAdmitted = "a dynamic dimension cannot be split so";

struct FixedDigits {
  std::int64_t outer = 1;
  std::int64_t inner = 1;

  bool operator==(const FixedDigits&) const = default;
};

FixedDigits digits_of(const Varying& varying) { return {varying.outer, varying.inner}; }

Varying varying_of(int dim, FixedDigits digits, FormulaId extent, FormulaId length, const Formulas& formulas) {
  Varying varying{dim, digits.outer, digits.inner};
  if (extent != kAbsent) varying.longest = formulas.longest(extent);
  if (length == kAbsent) return varying;
  varying.length = formulas.nominal(length);
  varying.longest_length = formulas.longest(length);
  return varying;
}

// Starts from the map at the first stand-ins. A factor is dynamic if its size differs at the second. It keeps the
// digits on which all its tensors agree, and is marked `whole` if that leaves none.
class Generaliser {
 public:
  Generaliser(Formulas& formulas, DynamicCall& call)
      : formulas_(formulas), call_(call), map_(map_at(0)), digits_(map_.factors.size()), lengths_(digits_.size()) {
    for (FactorId id = 0; id < map_.factors.size(); ++id)
      sizes_.push_back(decoded({map_at(0).factors[id].size, map_at(1).factors[id].size}));
  }

  FactorMap map(std::span<const TensorType> inputs, std::span<GeneralOutput> outputs) && {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (map_.inputs[i].use != Use::absent) take_input(map_.inputs[i], inputs[i], call_.inputs[i]);
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (map_.outputs[i].use != Use::absent) take_output(i, outputs[i]);
    }
    resize();
    for (auto* tensors : {&map_.inputs, &map_.outputs}) {
      for (TensorMap& tensor : *tensors) {
        for (int dim = 0; dim < tensor.dims.size(); ++dim) restrict(tensor, dim);
      }
    }
    for (FactorId id = 0; id < map_.factors.size(); ++id) describe(id);
    return std::move(map_);
  }

 private:
  const FactorMap& map_at(int turn) const { return call_.pair[turn].map; }
  bool is_dynamic(FactorId id) const { return map_at(0).factors[id].size != map_at(1).factors[id].size; }
  FixedDigits digits(FactorId id) const { return digits_[id].value_or(FixedDigits()); }

  FormulaId decoded(Twice<std::int64_t> numbers) { return call_.stand_ins.decode(numbers, formulas_); }

  void forbid(FactorId id) {
    map_.factors[id].whole = true;
    for (Decomposition& decomposition : map_.decompositions)
      decomposition.factors.erase(std::ranges::remove(decomposition.factors, id).begin(), decomposition.factors.end());
  }

  // The dimension's length, as a digit of the factor at `position`, or kAbsent if it is none of that factor's.
  FormulaId length_in(const Varying& varying, const Symbolic& formulas, const FactorIds& factors,
                      std::size_t position) {
    const FormulaId size = sizes_[factors[position]], length = formulas.lengths[varying.dim];
    const auto is_changing = [&](FactorId id) { return is_dynamic(id); };
    if (size == kAbsent || length == kAbsent || std::any_of(factors.begin(), factors.begin() + position, is_changing))
      return kAbsent;
    // The factor may go by another formula than the dimension, to which a guard keeps it equal.
    const FormulaId fixed = formulas_.integer(varying.outer * varying.inner);
    if (factors.size() == 1 && formulas_.quotient(formulas.shape[varying.dim], fixed) == length)
      return formulas_.quotient(size, fixed);
    return formulas_.quotient(size, length) != kAbsent ? length : kAbsent;
  }

  void propose_lengths(const TensorMap& tensor, const Symbolic& formulas) {
    for (const Varying& varying : tensor.type.varying) {
      const FactorIds& factors = tensor.dims[varying.dim].factors;
      for (std::size_t i = 0; i < factors.size(); ++i) {
        const FormulaId length = is_dynamic(factors[i]) ? length_in(varying, formulas, factors, i) : kAbsent;
        lengths_[factors[i]] = lengths_[factors[i]].value_or(length) == length ? length : kAbsent;
      }
    }
  }

  // A dynamic factor that makes up a dimension by itself inherits that dimension's fixed digits, unless inputs disagree
  // on them.
  void take_input(TensorMap& input, const TensorType& type, const Symbolic& formulas) {
    input.type = type;
    for (const Varying& varying : type.varying) {
      const DimMap& dim = input.dims[varying.dim];
      for (const FactorId id : dim.factors) {
        const bool agrees = dim.factors.size() == 1 && digits_[id].value_or(digits_of(varying)) == digits_of(varying);
        if (is_dynamic(id)) digits_[id] = agrees ? digits_of(varying) : FixedDigits();
      }
    }
    propose_lengths(input, formulas);
  }

  // The product of the fixed factors that come first, or with `backwards` last.
  std::int64_t fixed_end(FactorIds factors, bool backwards) const {
    if (backwards) std::ranges::reverse(factors);
    std::int64_t size = 1;
    for (const FactorId id : factors) {
      if (is_dynamic(id)) return size;
      size *= map_at(0).factors[id].size;
    }
    return 1;
  }

  // The length of the dimension's first dynamic factor, if that lies just under `outer` blocks.
  FormulaId leading_length(const FactorIds& factors, std::int64_t outer) const {
    const auto* first = std::ranges::find_if(factors, [&](FactorId id) { return is_dynamic(id); });
    if (first == factors.end() || fixed_end(factors, false) * digits(*first).outer != outer) return kAbsent;
    return lengths_[*first].value_or(sizes_[*first]);
  }

  void give_digits(Varying& varying, const FactorIds& factors, Symbolic& formulas) {
    FixedDigits own =
        factors.size() == 1 ? digits(factors[0]) : FixedDigits{fixed_end(factors, false), fixed_end(factors, true)};
    (own.outer < own.inner ? own.outer : own.inner) = 1;
    const FormulaId extent = formulas.shape[varying.dim];
    const FormulaId changing = formulas_.quotient(extent, formulas_.integer(own.outer * own.inner));
    if (changing == kAbsent) return;
    FormulaId& length = formulas.lengths[varying.dim];
    if (const FormulaId leading = length == kAbsent ? kAbsent : leading_length(factors, own.outer);
        leading != kAbsent && formulas_.quotient(changing, leading) != kAbsent) {
      length = leading;
    } else if (length != kAbsent) {
      length = changing;
    }
    varying = varying_of(varying.dim, own, extent, length, formulas_);
  }

  void take_output(std::size_t index, GeneralOutput& general) {
    TensorMap& output = map_.outputs[index];
    output.type = type_of(output.type.dtype, general.formulas, formulas_);
    for (Varying& varying : output.type.varying) {
      const FactorIds& factors = output.dims[varying.dim].factors;
      if (!general.is_graph_output) give_digits(varying, factors, general.formulas);
      // A slice that only long inputs fill has its operand's factors at the stand-ins, but is not as long.
      const auto extent_at = [&](int turn) { return map_at(turn).outputs[index].type.shape[varying.dim]; };
      if (decoded({extent_at(0), extent_at(1)}) == general.formulas.shape[varying.dim]) continue;
      for (const FactorId id : factors) lengths_[id] = kAbsent;
    }
    propose_lengths(output, general.formulas);
    call_.outputs.push_back(output.type);
  }

  // The size for costing of a factor that has no formula.
  std::int64_t estimated_size(FactorId id) const {
    for (const TensorMap& output : map_.outputs) {
      const auto* dim = std::ranges::find(output.dims, FactorIds{id}, &DimMap::factors);
      if (dim != output.dims.end()) return output.type.shape[dim - output.dims.begin()];
    }
    return 1;
  }

  void resize() {
    for (FactorId id = 0; id < map_.factors.size(); ++id)
      map_.factors[id].size = sizes_[id] != kAbsent ? formulas_.nominal(sizes_[id]) : estimated_size(id);
    for (std::size_t i = 0; i < map_.flops->size(); ++i) {
      const double first = (*map_at(0).flops)[i].coefficient, second = (*map_at(1).flops)[i].coefficient;
      if (first == second) continue;
      const FormulaId own = decoded({std::llround(first), std::llround(second)});
      if (own != kAbsent) (*map_.flops)[i].coefficient = static_cast<double>(formulas_.nominal(own));
    }
  }

  // Whether splitting the fixed factor at `position` cuts only the fixed digit of a varying dimension.
  bool lies_in(const Varying& varying, const FactorIds& factors, std::size_t position) const {
    const bool trails = varying.inner > 1;
    const std::span<const FactorId> all = factors, to_end = trails ? all.subspan(position) : all.first(position + 1);
    std::int64_t size = 1;
    for (const FactorId id : to_end) size *= is_dynamic(id) ? 0 : map_.factors[id].size;
    return size > 0 && varying.outer * varying.inner % size == 0;
  }

  // Leaves a dynamic factor only the digits that this dimension of it has too.
  void restrict_digits(const Varying& varying, const FactorIds& factors, FactorId id) {
    const FixedDigits own = digits(id);
    if (fixed_end(factors, false) * own.outer != varying.outer) lengths_[id] = kAbsent;
    if (factors.size() == 1 && own == digits_of(varying)) return;
    digits_[id] = FixedDigits();
    if (own.outer > 1) lengths_[id] = kAbsent;
  }

  void restrict(TensorMap& tensor, int index) {
    DimMap& dim = tensor.dims[index];
    if (dim.fit == Fit::broadcast || dim.factors.empty()) return;
    const Varying* varying = varying_on(tensor.type, index);
    const bool is_fixed = std::ranges::none_of(dim.factors, [&](FactorId id) { return is_dynamic(id); });
    Shape sizes;
    for (const FactorId id : dim.factors) sizes.push_back(map_.factors[id].size);
    const bool adds_up = dim.fit == Fit::window || elements(sizes) == tensor.type.shape[index];
    const bool lines_up = adds_up && (varying ? dim.fit == Fit::exact && !is_fixed : is_fixed);
    for (std::size_t i = 0; i < dim.factors.size(); ++i) {
      const FactorId id = dim.factors[i];
      if (lines_up && is_dynamic(id)) {
        restrict_digits(*varying, dim.factors, id);
      } else if (!lines_up || (varying && !lies_in(*varying, dim.factors, i))) {
        forbid(id);
      }
    }
    if (adds_up) return;
    // The factors do not multiply to the extent, as when a slice is clamped at the stand-ins. A rule's steps could not
    // work on such a dimension, so they are dropped.
    for (const Decomposition& decomposition : std::exchange(map_.decompositions, {})) {
      for (const FactorId id : decomposition.factors) forbid(id);
    }
    dim = {};
  }

  void describe(FactorId id) {
    const FormulaId length = is_dynamic(id) ? lengths_[id].value_or(kAbsent) : kAbsent;
    call_.factors.shape.push_back(map_.factors[id].size);
    call_.factor_formulas.shape.push_back(sizes_[id]);
    call_.factor_formulas.lengths.push_back(length);
    if (!is_dynamic(id)) return;
    call_.factors.varying.push_back(varying_of(id, digits(id), sizes_[id], length, formulas_));
    if (digits(id) == FixedDigits() && length == kAbsent) forbid(id);
  }

  Formulas& formulas_;
  DynamicCall& call_;
  FactorMap map_;
  // By factor. The last two are unset until a tensor has it.
  FormulaIds sizes_;
  std::vector<std::optional<FixedDigits>> digits_;
  std::vector<std::optional<FormulaId>> lengths_;
};

// A rule can localise only a call that it bound, so the shards are rescaled to the first stand-ins. This is for
// costing, and what that reads of the result does not depend on the dynamic extents.
LocalCall localise_at_stand_ins(const DynamicCall& dynamic, std::span<const Shard> nominal) {
  const auto& [call, map] = dynamic.pair[0];
  std::vector<Shard> shards(nominal.begin(), nominal.end());
  for (const Varying& factor : dynamic.factors.varying) {
    const std::int64_t size = map.factors[factor.dim].size;
    Shard& shard = shards[factor.dim];
    shard = {0, shard.split ? ceil_div(shard.length * size, dynamic.factors.shape[factor.dim]) : size, shard.split};
  }
  return map.localise(call, shards);
}

// Why a rank could not sit out the call when its piece of the factor's length is empty, if it could not.
std::optional<std::string> objection_to_idling(const DynamicCall& call, const FactorMap& map, FactorId factor) {
  if (!call.knows_outputs) return "a rank with an empty shard would lack an extent";
  const bool is_reduced = map.factors[factor].reduction.has_value();
  if (is_reduced && std::ranges::any_of(map.inputs, &TensorMap::once))
    return "a rank with an empty shard would lose a bias";
  const auto has_it = [&](const TensorMap& output) { return output.has(factor); };
  for (const TensorMap& output : map.outputs) {
    if (output.use == Use::absent) continue;
    const bool is_shared = !is_reduced && !has_it(output) && std::ranges::any_of(map.outputs, has_it);
    if (is_shared || !is_number(output.type.dtype) || bits_of(output.type.dtype) < 8)
      return "a rank with an empty shard would lack an output";
  }
  return std::nullopt;
}

// Why the strategy cannot serve every length, if it cannot. Only the first and the last rank are tried, since they have
// the longest and the shortest shards.
std::optional<std::string> objection_to(const DynamicCall& call, const FactorMap& map, const Strategy& strategy) {
  if (strategy.splits.empty()) return std::nullopt;
  if (!admits(call.factors, strategy.splits) || (strategy.paired && cuts_lengths(call.factors, strategy.splits)))
    return kNotAdmitted;
  if (std::optional<std::string> why = objection_of_tensors(map, strategy)) return why;
  bool is_plain_call = !map.localise && !decomposition_for(map, strategy) && call.knows_outputs &&
                       std::ranges::none_of(map.inputs, &TensorMap::once);
  for (const Split& split : strategy.splits) {
    if (!cuts_length(call.factors, split)) {
      is_plain_call = is_plain_call && split.uneven == 0;
    } else if (std::optional<std::string> why = objection_to_idling(call, map, split.dim)) {
      return why;
    }
  }
  if (is_plain_call) return std::nullopt;
  try {
    const Axes axes = axes_of(strategy.splits);
    Formulas formulas = Formulas::over(*call.formulas);
    for (const Rank rank : {0, group_member(axes, 0, group_size(axes) - 1)})
      call_fragment(call, strategy, rank, NodeId{}, formulas);
    return std::nullopt;
  } catch (const Refusal& refusal) {
    return refusal.what();
  }
}

}  // namespace

std::optional<std::string> objection_of_tensors(const FactorMap& map, const Strategy& strategy) {
  for (const auto* tensors : {&map.inputs, &map.outputs}) {
    for (const TensorMap& tensor : *tensors) {
      if (!admits(tensor.type, splits_of(map, strategy, tensor))) return kNotAdmitted;
    }
  }
  return std::nullopt;
}

TensorType type_of(DType dtype, const Symbolic& symbolic, const Formulas& formulas) {
  TensorType type{dtype, {}};
  Shape longest;
  for (int dim = 0; dim < symbolic.shape.size(); ++dim) {
    const FormulaId extent = symbolic.shape[dim];
    if (!formulas.is_constant(extent))
      type.varying.push_back(varying_of(dim, {}, extent, symbolic.lengths[dim], formulas));
    type.shape.push_back(formulas.nominal(extent));
    longest.push_back(formulas.longest(extent));
  }
  check_shape(type.shape);
  check_shape(longest);
  return type;
}

Binding general_binding(const Call& typical, std::span<const TensorType> inputs, std::span<GeneralOutput> outputs,
                        Formulas& formulas, const std::shared_ptr<DynamicCall>& call) {
  Binding binding{typical, Generaliser(formulas, *call).map(inputs, outputs)};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (binding.call.inputs[i]) binding.call.inputs[i]->type.shape = inputs[i].shape;
  }
  FactorMap& map = binding.map;
  if (map.localise)
    map.localise = [call](const Call&, std::span<const Shard> shards) { return localise_at_stand_ins(*call, shards); };
  map.veto = [call](const FactorMap& own, const Strategy& strategy) { return objection_to(*call, own, strategy); };
  return binding;
}

}  // namespace shardwright
