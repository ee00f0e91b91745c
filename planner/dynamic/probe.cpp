#include "planner/dynamic/probe.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/support/refusal.h"

namespace shardwright {
namespace {

// Longer than any window or table that a length is cut to, and still exact as a float32.
constexpr std::int64_t kVast = 4'194'301;

// Every partition of the atoms may be tried, and six have 203.
constexpr std::size_t kMostProbedAtoms = 6;
constexpr std::int64_t kLongestStride = 64;

// The first samples are those of the pair of probes.
constexpr std::size_t kFirstProbe = 0, kSecondProbe = 1;

using Numbers = std::vector<std::int64_t>;

// Which atoms are taken to be equal: for each atom, the number of its set. {0, 1, 0} equates the first and the third.
// Sets are numbered in order of their first atom.
using Partition = std::vector<int>;

int count_of(const Partition& sets) { return sets.empty() ? 0 : std::ranges::max(sets) + 1; }

// All partitions of so many atoms, those with the most sets first.
std::vector<Partition> partitions_of(std::size_t count) {
  std::vector<Partition> all{{}};
  for (std::size_t atom = 0; atom < count; ++atom) {
    for (const Partition& shorter : std::exchange(all, {})) {
      for (int set = 0; set <= count_of(shorter); ++set) all.emplace_back(shorter).push_back(set);
    }
  }
  std::ranges::sort(all, {}, [](const Partition& sets) { return std::pair(-count_of(sets), sets); });
  return all;
}

std::optional<std::int64_t> value_of(const Monomial& monomial, const FormulaIds& atoms, const Numbers& values) {
  std::int64_t value = monomial.coefficient;
  for (const FormulaId atom : monomial.atoms) {
    if (__builtin_mul_overflow(value, values[std::ranges::find(atoms, atom) - atoms.begin()], &value))
      return std::nullopt;
  }
  return value;
}

bool has_known_outputs(const FactorMap& map) {
  return std::ranges::all_of(map.outputs, [](const TensorMap& output) { return is_known(output.type.shape); });
}

std::vector<Shape> output_shapes(const FactorMap& map) {
  std::vector<Shape> shapes;
  shapes.reserve(map.outputs.size());
  for (const TensorMap& output : map.outputs) shapes.push_back(output.type.shape);
  return shapes;
}

class Prober {
 public:
  Prober(const Rule& rule, const Call& call, const FactorMap* typical, std::span<const Symbolic> inputs,
         Formulas& formulas)
      : rule_(rule), call_(call), typical_(typical), inputs_(inputs), formulas_(formulas) {}

  std::optional<GeneralCall> probe() && {
    if (typical_ && !has_known_outputs(*typical_)) return std::nullopt;
    if (!gather_atoms() || atoms_.size() > kMostProbedAtoms) return std::nullopt;
    for (const bool scaled : {false, true}) {
      scales_.clear();
      for (const FormulaId atom : atoms_) {
        const std::int64_t nominal = formulas_.nominal(Monomial{1, {atom}});
        scales_.push_back(scaled ? nominal : nominal < 0 ? -1 : 1);
      }
      if (!find_pair()) continue;
      if (typical_) check_ranks(*typical_, general_.pair[0].map);
      take_samples();
      fit_extents();
      return std::move(general_);
    }
    return std::nullopt;
  }

 private:
  struct Sample {
    Numbers values;  // One for each of leaders_.
    std::vector<Shape> outputs;
  };

  bool gather_atoms() {
    for (const Symbolic& input : inputs_) {
      for (const FormulaIds* formulas : {&input.shape, &input.elements}) {
        for (const FormulaId id : *formulas) {
          if (!formulas_.is_constant(id) && !formulas_.is_integral(id)) return false;
          std::ranges::copy(formulas_[id].monomial.atoms, std::back_inserter(atoms_));
        }
      }
    }
    std::ranges::sort(atoms_);
    atoms_.erase(std::ranges::unique(atoms_).begin(), atoms_.end());
    return true;
  }

  // Binds the call with those values for the atoms. None if the rule refuses that, or gives a caveat or an unknown
  // extent.
  std::optional<Binding> ask(const Numbers& values) const {
    const auto fill = [&](const FormulaIds& formulas, auto& places) {
      for (std::size_t i = 0; i < formulas.size(); ++i) {
        const std::optional<std::int64_t> value = value_of(formulas_[formulas[i]].monomial, atoms_, values);
        if (!value) refuse("a number is too large");
        places[i] = *value;
      }
    };
    try {
      Call call = call_;
      for (std::size_t i = 0; i < inputs_.size(); ++i) {
        if (inputs_[i].is_fixed()) continue;
        Operand& operand = *call.inputs[i];
        fill(inputs_[i].shape, operand.type.shape);
        check_shape(operand.type.shape);
        if (inputs_[i].elements.empty()) continue;
        Literal value = *operand.value;
        fill(inputs_[i].elements, value.ints);
        operand.value = std::make_shared<const Literal>(std::move(value));
      }
      FactorMap map = rule_.bind(call);
      if (!map.caveat.empty() || !has_known_outputs(map)) return std::nullopt;
      return Binding{std::move(call), std::move(map)};
    } catch (const Refusal&) {
      return std::nullopt;
    }
  }

  // With atom i at scales_[i] * numbers[sets[i]].
  std::optional<Binding> ask(const Partition& sets, const Numbers& numbers) const {
    Numbers values;
    for (std::size_t i = 0; i < atoms_.size(); ++i) {
      if (__builtin_mul_overflow(scales_[i], numbers[sets[i]], &values.emplace_back())) return std::nullopt;
    }
    return ask(values);
  }

  static Numbers primes(const Partition& sets, int turn) {
    Numbers numbers;
    for (int set = 0; set < count_of(sets); ++set) numbers.push_back(kPrimes[set][turn]);
    return numbers;
  }

  // Atoms in any other ratio could make a Reshape's products agree by chance.
  bool holds_when_typical(const Partition& sets) const {
    const auto multiple = [&](std::size_t atom) { return formulas_.typical(atoms_[atom]) / scales_[atom]; };
    for (std::size_t i = 0; i < sets.size(); ++i) {
      if (std::abs(scales_[i]) != std::abs(scales_[leader_of(sets, sets[i])])) return false;
    }
    for (std::size_t i = 0; typical_ && i < sets.size(); ++i) {
      if (multiple(i) != multiple(leader_of(sets, sets[i]))) return false;
    }
    return true;
  }

  // Whether the rule also takes two atoms of a set in another ratio, as a Reshape of [a] to [b, -1] does. Then it is
  // chance that they are equal.
  bool joins_by_chance(const Partition& sets) const {
    Partition apart(sets.size());
    std::iota(apart.begin(), apart.end(), 0);
    for (std::size_t doubled = 0; doubled < sets.size(); ++doubled) {
      Numbers numbers;
      for (const int set : sets) numbers.push_back(kPrimes[set][0]);
      numbers[doubled] *= 2;
      if (std::ranges::count(sets, sets[doubled]) > 1 && ask(apart, numbers)) return true;
    }
    return false;
  }

  // Finds the fewest equalities between atoms that the rule accepts. Of several such partitions, it takes the one that
  // leaves the fewest factors unsplittable.
  bool find_pair() {
    const auto wholes = [](const Binding& binding) {
      return std::ranges::count(binding.map.factors, true, &Factor::whole);
    };
    bool found = false;
    for (const Partition& sets : partitions_of(atoms_.size())) {
      if (found && count_of(sets) < count_of(sets_)) break;
      if (!holds_when_typical(sets)) continue;
      std::optional<Binding> first = ask(sets, primes(sets, 0));
      if (!first || (found && wholes(*first) >= wholes(general_.pair[0]))) continue;
      std::optional<Binding> second = ask(sets, primes(sets, 1));
      if (!second || !alike(first->map, second->map) || joins_by_chance(sets)) continue;
      general_.pair = {std::move(*first), std::move(*second)};
      sets_ = sets;
      found = true;
    }
    return found;
  }

  // The atom that stands for a set.
  static std::size_t leader_of(const Partition& sets, int set) { return std::ranges::find(sets, set) - sets.begin(); }

  void assume(const Monomial& left, bool is_equal, const Monomial& right) {
    general_.guards.push_back({Function::equal, formulas_.product(left), formulas_.product(right), is_equal});
  }

  void name_sets() {
    for (int set = 0; set < count_of(sets_); ++set) {
      const std::size_t leader = leader_of(sets_, set);
      const std::int64_t scale = leader_scales_.emplace_back(scales_[leader]);
      leaders_.push_back(atoms_[leader]);
      general_.stand_ins.add_factor({{kPrimes[set][0] * scale, kPrimes[set][1] * scale}, {1, {atoms_[leader]}}});
    }
    for (std::size_t i = 0; i < sets_.size(); ++i) {
      const std::size_t leader = leader_of(sets_, sets_[i]);
      const std::int64_t common = std::gcd(scales_[i], scales_[leader]);
      if (leader != i) assume({scales_[i] / common, {atoms_[leader]}}, true, {scales_[leader] / common, {atoms_[i]}});
    }
  }

  bool has_ranks(const FactorMap& map) const { return same_ranks(general_.pair[0].map, map); }

  Sample sample_of(Numbers numbers, const FactorMap& map) const {
    std::ranges::transform(numbers, leader_scales_, numbers.begin(), std::multiplies());
    return {std::move(numbers), output_shapes(map)};
  }

  // Returns its place in samples_.
  std::optional<std::size_t> try_at(const Numbers& numbers) {
    const std::optional<Binding> answer = ask(sets_, numbers);
    if (!answer || !has_ranks(answer->map)) return std::nullopt;
    samples_.push_back(sample_of(numbers, answer->map));
    return samples_.size() - 1;
  }

  void try_edges(std::size_t set) {
    const FormulaId atom = leaders_[set];
    for (const std::int64_t edge : {0, 1}) {
      Numbers numbers = primes(sets_, 0);
      numbers[set] = edge;
      const std::optional<Binding> answer = ask(sets_, numbers);
      if (!answer) continue;
      if (!has_ranks(answer->map)) {
        assume({1, {atom}}, false, {edge * leader_scales_[set]});
      } else if (edge == 0 && formulas_.typical(atom) != 0 && !formulas_[atom].is_guessed) {
        zeros_.emplace_back(atom, sample_of(numbers, answer->map));
      } else {
        samples_.push_back(sample_of(numbers, answer->map));
      }
    }
  }

  void take_samples() {
    name_sets();
    for (const int turn : {0, 1}) samples_.push_back(sample_of(primes(sets_, turn), general_.pair[turn].map));
    if (typical_) {
      Sample& typical = samples_.emplace_back(Numbers(), output_shapes(*typical_));
      for (const FormulaId atom : leaders_) typical.values.push_back(formulas_.typical(atom));
    }
    const Numbers ones(leaders_.size(), 1);
    small_ = try_at(ones).value_or(kFirstProbe);
    for (std::size_t set = 0; set < leaders_.size(); ++set) {
      Numbers numbers = small_ == kFirstProbe ? primes(sets_, 0) : ones;
      numbers[set] = kVast;
      vast_.push_back(try_at(numbers));
    }
    for (std::size_t set = 0; set < leaders_.size(); ++set) try_edges(set);
  }

  std::optional<std::int64_t> value_in(const Sample& sample, const std::vector<Monomial>& sum) const {
    std::int64_t total = 0;
    for (const Monomial& term : sum) {
      const std::optional<std::int64_t> value = value_of(term, leaders_, sample.values);
      if (!value || __builtin_add_overflow(total, *value, &total)) return std::nullopt;
    }
    return total;
  }

  // Whether the extent is sum / divisor, rounded down, in every sample. One at which an atom is 0 may be left out, as
  // it is for the 1 of x[-1:], under a guard.
  bool explains(const std::vector<Monomial>& sum, std::int64_t divisor, int output, int dim) {
    const auto value = [&](const Sample& sample) {
      const std::int64_t total = value_in(sample, sum).value_or(-1);
      return total < 0 ? -1 : total / divisor;
    };
    const auto fits = [&](const Sample& sample) { return value(sample) == sample.outputs[output][dim]; };
    if (!std::ranges::all_of(samples_, fits) ||
        std::ranges::any_of(zeros_, [&](const auto& zero) { return value(zero.second) < 0; }))
      return false;
    for (const auto& [atom, sample] : zeros_) {
      if (!fits(sample)) assume({1, {atom}}, false, {0});
    }
    return true;
  }

  FormulaId total_of(const std::vector<Monomial>& sum) {
    FormulaId total = formulas_.integer(0);
    for (const Monomial& term : sum) total = formulas_.apply(Function::add, {total, formulas_.product(term)});
    return total;
  }

  FormulaId linear_extent(int output, int dim) {
    const auto seen = [&](std::size_t sample) { return samples_[sample].outputs[output][dim]; };
    std::vector<Monomial> sum;
    Monomial rest{seen(small_)};
    for (std::size_t i = 0; i < leaders_.size(); ++i) {
      if (!vast_[i]) return kAbsent;
      const std::int64_t start = samples_[small_].values[i];
      const std::int64_t slope = (seen(*vast_[i]) - seen(small_)) / (samples_[*vast_[i]].values[i] - start);
      sum.push_back({slope, {leaders_[i]}});
      rest.coefficient -= slope * start;
    }
    sum.push_back(rest);
    return explains(sum, 1, output, dim) ? total_of(sum) : kAbsent;
  }

  // (atom + offset) / stride, as after a strided convolution. It is tried at each remainder.
  FormulaId strided_extent(std::size_t set, int output, int dim) {
    const auto seen = [&](std::size_t sample) { return samples_[sample].outputs[output][dim]; };
    const std::int64_t growth = vast_[set] ? seen(*vast_[set]) - seen(small_) : 0;
    const std::int64_t stride = growth > 0 ? (kVast + growth / 2) / growth : 0;
    if (stride < 2 || stride > kLongestStride || leader_scales_[set] != 1) return kAbsent;
    Numbers numbers = primes(sets_, 0);
    std::int64_t offset = std::numeric_limits<std::int64_t>::min();
    for (std::int64_t remainder = 0; remainder < stride; ++remainder, ++numbers[set]) {
      const std::optional<std::size_t> sample = try_at(numbers);
      if (!sample) return kAbsent;
      offset = std::max(offset, seen(*sample) * stride - numbers[set]);
    }
    const std::vector<Monomial> sum{{1, {leaders_[set]}}, {offset}};
    if (!explains(sum, stride, output, dim)) return kAbsent;
    return formulas_.apply(Function::divide, {total_of(sum), formulas_.integer(stride)});
  }

  FormulaId fitted_extent(int output, int dim) {
    const Twice<std::int64_t> seen{samples_[kFirstProbe].outputs[output][dim],
                                   samples_[kSecondProbe].outputs[output][dim]};
    const std::optional<Monomial> product = general_.stand_ins.decode(seen);
    // The sums that other extents have added are not in the leaders' terms.
    const auto leads = [&](FormulaId atom) { return std::ranges::count(leaders_, atom) > 0; };
    if (product && std::ranges::all_of(product->atoms, leads) && explains({*product}, 1, output, dim))
      return formulas_.product(*product);
    FormulaId extent = linear_extent(output, dim);
    for (std::size_t set = 0; extent == kAbsent && set < leaders_.size(); ++set)
      extent = strided_extent(set, output, dim);
    if (extent == kAbsent || (product && formulas_.product(*product) != extent)) return kAbsent;
    general_.stand_ins.add_sum({seen, formulas_[extent].monomial});
    return extent;
  }

  void fit_extents() {
    for (const Shape& shape : output_shapes(general_.pair[0].map)) {
      const auto output = static_cast<int>(general_.extents.size());
      FormulaIds extents;
      for (int dim = 0; dim < shape.size(); ++dim) extents.push_back(fitted_extent(output, dim));
      general_.extents.push_back(std::move(extents));
    }
    Numbers longest;
    for (const FormulaId atom : atoms_) longest.push_back(formulas_[atom].longest.ints[0]);
    if (const std::optional<Binding> answer = ask(longest); answer && has_ranks(answer->map))
      general_.longest = output_shapes(answer->map);
  }

  const Rule& rule_;
  const Call& call_;
  const FactorMap* typical_;
  std::span<const Symbolic> inputs_;
  Formulas& formulas_;
  GeneralCall general_;
  FormulaIds atoms_;
  Numbers scales_;  // By atom: what its probes are multiples of.
  Partition sets_;
  FormulaIds leaders_;  // An atom for each set.
  Numbers leader_scales_;
  std::vector<Sample> samples_;
  // Into samples_: one with all the atoms small, and for each set one in which it alone is vast.
  std::size_t small_ = 0;
  std::vector<std::optional<std::size_t>> vast_;
  std::vector<std::pair<FormulaId, Sample>> zeros_;  // In each, that atom alone is 0. They are not among samples_.
};

}  // namespace

std::optional<GeneralCall> probed_call(const Rule& rule, const Call& call, const FactorMap* typical,
                                       std::span<const Symbolic> inputs, Formulas& formulas) {
  return Prober(rule, call, typical, inputs, formulas).probe();
}

}  // namespace shardwright
