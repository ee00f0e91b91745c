// Why a dynamic call is written at two sets of primes, though YAML rules are evaluated on formulas: a rule's conditions
// and sizes need formulas, but what it returns is a factor map, and factor maps, shards and the Builder hold plain
// numbers. A symbolic twin of those would be a second version of all the code that writes a rank's call. So that code
// runs twice, with a prime standing in for each atom of the formulas, and what differs between the two runs is read
// back as a formula. No decision of a YAML rule rests on a prime: its comparisons go through the Tracer, and become
// guards. Plugins take only numbers, so those alone are also probed at other lengths (planner/dynamic/probe.h).
//
// With seq at 61 and then 89, a Reshape that is given [2, 61, 64] and then [2, 89, 64] asks for [2, seq, 64], and one
// that is given 122 and then 178 asks for 2 * seq. What is the same both times is fixed.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/program/formulas.h"

namespace shardwright {

template <typename T>
using Twice = std::array<T, 2>;

// The first are large enough for a convolution's window to fit in. All are exact as a bfloat16.
// clang-format off
inline constexpr auto kPrimes = std::to_array<Twice<std::int64_t>>({
    {61, 89}, {67, 97}, {71, 101}, {73, 103}, {79, 107}, {83, 109}, {113, 127}, {131, 137}, {139, 149},
    {151, 157}, {163, 167}, {173, 179}, {181, 191}, {193, 197}, {199, 211}, {223, 227}, {229, 233}});
// clang-format on
// For an extent that has no formula.
inline constexpr Twice<std::int64_t> kUnknownStandIns{239, 241};

// If {61, 89} means seq, then {122, 178} is 2 * seq and {64, 64} is 64. {62, 90} has no formula unless add_sum() gave
// one.
class StandIns {
 public:
  struct Code {
    Twice<std::int64_t> numbers;
    Monomial meaning;
  };

  // The n-th factor must be a multiple of kPrimes[n]. Any product of factors is decoded, but a sum only on its own.
  void add_factor(Code code) { factors_.push_back(std::move(code)); }
  void add_sum(Code code) { sums_.push_back(std::move(code)); }

  // An atom that it has not met gets the next primes. Refused as unsupported if there are none left.
  Twice<std::int64_t> encode(const Monomial& monomial);
  std::optional<Monomial> decode(Twice<std::int64_t> numbers) const;
  // The same as a formula, or kAbsent.
  FormulaId decode(Twice<std::int64_t> numbers, Formulas& formulas) const;

 private:
  std::vector<Code> factors_;
  std::vector<Code> sums_;
};

}  // namespace shardwright
