#include "core/program/stand_ins.h"

#include <algorithm>

#include "core/support/refusal.h"

namespace shardwright {

Twice<std::int64_t> StandIns::encode(const Monomial& monomial) {
  Twice<std::int64_t> numbers{monomial.coefficient, monomial.coefficient};
  for (const FormulaId atom : monomial.atoms) {
    const Monomial alone{1, {atom}};
    const std::size_t index = std::ranges::find(factors_, alone, &Code::meaning) - factors_.begin();
    if (index == kPrimes.size()) unsupported("it depends on more than {} distinct lengths", kPrimes.size());
    if (index == factors_.size()) factors_.push_back({kPrimes[index], alone});
    for (const int turn : {0, 1}) {
      if (__builtin_mul_overflow(numbers[turn], factors_[index].numbers[turn], &numbers[turn]))
        unsupported("it multiplies too many lengths");
    }
  }
  return numbers;
}

std::optional<Monomial> StandIns::decode(Twice<std::int64_t> numbers) const {
  if (const auto sum = std::ranges::find(sums_, numbers, &Code::numbers); sum != sums_.end()) return sum->meaning;
  Monomial product;
  for (const auto& [code, meaning] : factors_) {
    while (numbers[0] != numbers[1] && numbers[0] % code[0] == 0 && numbers[1] % code[1] == 0) {
      numbers = {numbers[0] / code[0], numbers[1] / code[1]};
      product = product * meaning;
    }
  }
  return numbers[0] == numbers[1] ? std::optional(product * Monomial{numbers[0]}) : std::nullopt;
}

FormulaId StandIns::decode(Twice<std::int64_t> numbers, Formulas& formulas) const {
  const std::optional<Monomial> monomial = decode(numbers);
  return monomial ? formulas.product(*monomial) : kAbsent;
}

}  // namespace shardwright
