// Numbers that depend on the dynamic dimensions: extents, and the elements of shape arithmetic.
#pragma once

#include <deque>
#include <optional>
#include <tuple>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/program/primitives.h"

namespace shardwright {

using FormulaId = std::int32_t;
using FormulaIds = std::vector<FormulaId>;

// A coefficient times a product of atoms. An atom is a formula that is not itself a product: 16 * seq * (past + seq)
// has the atoms seq and past + seq.
struct Monomial {
  std::int64_t coefficient = 1;
  FormulaIds atoms;  // Sorted.

  auto operator<=>(const Monomial&) const = default;
};

Monomial operator*(const Monomial& a, const Monomial& b);

struct Formula {
  enum class Kind : std::uint8_t { constant, extent, cast, apply };

  Kind kind;
  Literal typical;  // A scalar: what it is at the lengths for which the plan is to be quick.
  Literal longest;  // Likewise, at the lengths at which the plan must fit.
  FormulaIds operands;
  Function function = Function::add;
  TensorId tensor = kAbsent;  // An extent is read from this tensor.
  int dim = 0;
  Monomial monomial;            // If it is an int32 or an int64.
  std::vector<Monomial> terms;  // If it is a sum of those.
  bool may_be_negative = false;
  bool is_guessed = false;  // It depends on the data, so nothing follows from `typical`.
};

// The formulas of one tensor.
struct Symbolic {
  FormulaIds shape;     // Empty if it is fixed.
  FormulaIds lengths;   // Beside `shape`: the extent of Varying::length, or kAbsent.
  FormulaIds elements;  // Of a folded tensor. Empty if they are fixed.

  bool is_fixed() const { return shape.empty() && elements.empty(); }
  bool operator==(const Symbolic&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const Symbolic& symbolic) {
    return H::combine(std::move(state), symbolic.shape, symbolic.lengths, symbolic.elements);
  }
};

// A condition on the lengths that a plan rests on, and that its programs check when they run.
struct Guard {
  Function comparison;  // `equal` or `less`.
  FormulaId left;
  FormulaId right;
  bool holds = true;

  auto operator<=>(const Guard&) const = default;
};

// What a rank holds of a length.
struct Piece {
  FormulaId start;
  FormulaId length;
};

// A hash-consed expression graph: formulas that are built alike have one id, and an operand's id is below its user's.
// Sums and products are kept in a normal form, so (seq * 64) / 16 and 4 * seq have one id, as have (seq + 1) - 1 and
// seq.
class Formulas {
 public:
  // Has all of `base`'s formulas, and keeps new ones to itself. `base` must outlive it.
  static Formulas over(const Formulas& base);

  const Formula& operator[](FormulaId id) const { return id < first_ ? (*base_)[id] : own_[id - first_]; }
  FormulaId size() const { return first_ + static_cast<FormulaId>(own_.size()); }
  bool is_constant(FormulaId id) const { return (*this)[id].kind == Formula::Kind::constant; }
  bool are_constant(const FormulaIds& ids) const;
  bool is_integral(FormulaId id) const;
  DType dtype(FormulaId id) const { return (*this)[id].typical.type.dtype; }
  std::int64_t typical(FormulaId id) const { return (*this)[id].typical.ints[0]; }
  Literal typical(const FormulaIds& elements, const TensorType& type) const;
  // The extent at which a plan is costed: the typical one, but with 1 for an atom that is 0, since an empty tensor
  // would need no move.
  std::int64_t nominal(const Monomial& extent) const;
  std::int64_t nominal(FormulaId extent) const { return nominal((*this)[extent].monomial); }
  // Not below the nominal one.
  std::int64_t longest(FormulaId extent) const;

  FormulaId integer(std::int64_t value) { return constant(Literal::integer(value)); }
  FormulaIds elements_of(const Literal& literal);
  FormulaId extent(TensorId tensor, int dim, std::int64_t typical, std::int64_t longest, bool is_guessed = false);
  FormulaId cast(FormulaId id, DType dtype);
  FormulaId apply(Function function, FormulaIds operands);
  // One step of a reduction.
  FormulaId reduce(Reduction reduction, FormulaId a, FormulaId b);
  FormulaId product(const Monomial& monomial);
  // kAbsent unless `b` is plainly a factor of `a`.
  FormulaId quotient(FormulaId a, FormulaId b);
  // As a layout cuts it: along each axis in turn, every rank gets ceil(length / size) until nothing is left.
  Piece piece(FormulaId length, const Axes& axes, Rank rank);

 private:
  using Key = std::tuple<Formula::Kind, Literal, FormulaIds, Function, TensorId, int>;

  FormulaId find(const Key& key) const;
  FormulaId constant(Literal scalar);
  FormulaId add(Formula formula, const Monomial* monomial = nullptr);
  Formula cast_formula(FormulaId id, DType dtype) const;
  Formula applied(Function function, FormulaIds operands) const;
  bool is_whole_float(FormulaId id) const;
  std::vector<Monomial> terms_of(const Monomial& monomial) const;
  FormulaId sum(std::vector<Monomial> terms);
  FormulaId combined(Function function, FormulaId a, FormulaId b);
  FormulaId by_sign(Function function, FormulaId a, FormulaId b);
  FormulaId simplified(Function function, const FormulaIds& operands);

  const Formulas* base_ = nullptr;
  FormulaId first_ = 0;
  std::deque<Formula> own_;
  absl::flat_hash_map<Key, FormulaId> ids_;
};

}  // namespace shardwright
