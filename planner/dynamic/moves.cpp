#include "planner/dynamic/moves.h"

#include <algorithm>

#include "core/layout/varying.h"
#include "core/program/packing.h"

namespace shardwright {
namespace {

class MoveWriter {
 public:
  MoveWriter(FormulaWriter& writer, const TensorType& type, const Symbolic& symbolic, Rank rank)
      : writer_(writer), builder_(writer.builder()), formulas_(writer.formulas()), type_(type), rank_(rank) {
    for (int dim = 0; dim < type.shape.size(); ++dim) add_digits(dim, symbolic);
  }

  ValueId write(ValueId value, const Layout& from, const Move& move) && {
    if (move.empty()) return value;
    const Layout& to = move.back().result;
    if (elements(type_.shape) == 0) return filled(to, &Digit::dim);
    const bool is_viewed = place_digits(from, move);
    if (is_viewed) value = reshaped(value, from, &Digit::axis);
    const Layout* layout = &from;
    for (const MoveStep& step : move) {
      value = step.collective ? communicated(value, *layout, step) : local(value, *layout, step.result);
      layout = &step.result;
    }
    return is_viewed ? reshaped(value, to, &Digit::dim) : value;
  }

 private:
  enum class Kind : std::uint8_t { fixed, length, rest };

  struct Digit {
    int dim;
    Kind kind;
    FormulaId extent;
    int axis = 0;  // Of the view.
  };

  void add_digits(int dim, const Symbolic& symbolic) {
    const Varying* varying = varying_on(type_, dim);
    if (!varying) return digits_.push_back({dim, Kind::fixed, symbolic.shape[dim]});
    const auto add = [&](Kind kind, FormulaId extent) {
      if (extent != formulas_.integer(1)) digits_.push_back({dim, kind, extent});
    };
    const FormulaId length = varying->length > 0 ? symbolic.lengths[dim] : formulas_.integer(1);
    const FormulaId changing =
        formulas_.quotient(symbolic.shape[dim], formulas_.integer(varying->outer * varying->inner));
    add(Kind::fixed, formulas_.integer(varying->outer));
    add(Kind::length, length);
    add(Kind::rest, formulas_.quotient(changing, length));
    add(Kind::fixed, formulas_.integer(varying->inner));
  }

  // The digits of a dimension that no step changes stay together. Returns whether the view differs from the tensor.
  bool place_digits(const Layout& from, const Move& move) {
    int axis = -1;
    for (Digit& digit : digits_) {
      const auto changes_it = [&](const MoveStep& step) {
        return !std::ranges::equal(on_dim(from.splits, digit.dim), on_dim(step.result.splits, digit.dim));
      };
      const bool opens = &digit == digits_.data() || (&digit)[-1].dim != digit.dim;
      digit.axis = axis += opens || std::ranges::any_of(move, changes_it) ? 1 : 0;
    }
    return axis + 1 != std::ssize(type_.shape);
  }

  Runs indices(const Digit& fixed, const Layout& layout, Rank rank) const {
    const Varying* varying = varying_on(type_, fixed.dim);
    if (!varying) return local_indices(layout, type_.shape, fixed.dim, rank);
    Splits splits = fixed_splits(type_, layout.splits, fixed.dim);
    for (Split& split : splits) split.outer /= varying->inner > 1 ? type_.shape[fixed.dim] / varying->inner : 1;
    return local_indices(splits, varying->outer * varying->inner, rank);
  }

  Axes axes_on(const Digit& length, const Layout& layout) const {
    return length_axes(type_, layout.splits, length.dim);
  }

  FormulaId held(const Digit& digit, const Layout& layout) {
    if (digit.kind == Kind::fixed) return formulas_.integer(length_of(indices(digit, layout, rank_)));
    if (digit.kind == Kind::rest) return digit.extent;
    return formulas_.piece(digit.extent, axes_on(digit, layout), rank_).length;
  }

  // Of the rank's shard, with the digits of one `place` as one dimension.
  FormulaIds extents(const Layout& layout, int Digit::* place) {
    FormulaIds all(digits_.back().*place + 1, formulas_.integer(1));
    for (const Digit& digit : digits_)
      all[digit.*place] = formulas_.apply(Function::multiply, {all[digit.*place], held(digit, layout)});
    return all;
  }

  TensorType type_with(const FormulaIds& extents) const {
    TensorType type{type_.dtype, {}};
    for (const FormulaId id : extents)
      type.shape.push_back(formulas_.is_constant(id) ? formulas_.typical(id) : kUnknown);
    return type;
  }

  ValueId reshaped(ValueId value, const Layout& layout, int Digit::* place) {
    const FormulaIds shape = extents(layout, place);
    return builder_.emit(primitive::Reshape{}, {value, writer_.list(shape)}, type_with(shape));
  }

  // With what leaves the layout's pending reduction as it is.
  ValueId filled(const Layout& layout, int Digit::* place) {
    const FormulaIds shape = extents(layout, place);
    const TensorType type = type_with(shape);
    Literal empty{type, {}, {}};
    std::ranges::replace(empty.type.shape, kUnknown, 1);
    const ValueId seed =
        builder_.constant(elements(type.shape) == 0 ? empty : identity_of(layout.reduction, type.dtype));
    return builder_.emit(primitive::Broadcast{}, {seed, writer_.list(shape)}, type);
  }

  ValueId iota(FormulaId count) {
    return builder_.emit(primitive::Iota{0}, {writer_.list({count})}, {DType::int64, {kUnknown}});
  }

  // A member's piece of the length under `to`, counted from the start of what it holds under `from`.
  Piece finer_piece(const Digit& length, const Layout& from, const Layout& to, Rank member) {
    const Axes after = axes_on(length, to);
    return formulas_.piece(held(length, from), Axes(after.begin() + axes_on(length, from).size(), after.end()), member);
  }

  ValueId local(ValueId value, const Layout& from, const Layout& to) {
    const bool is_empty = elements(type_with(extents(to, &Digit::axis)).shape) == 0;
    if (is_empty || group_position(without(to.pending, from.pending), rank_) != 0) return filled(to, &Digit::axis);
    for (const Digit& digit : digits_) {
      if (digit.kind == Kind::fixed) {
        const Runs before = indices(digit, from, rank_), after = indices(digit, to, rank_);
        if (before != after) value = take(builder_, value, digit.axis, positions(after, before));
      } else if (digit.kind == Kind::length && axes_on(digit, from) != axes_on(digit, to)) {
        const auto [start, length] = finer_piece(digit, from, to, rank_);
        value =
            builder_.gather(value, builder_.apply(Function::add, {iota(length), writer_.scalar(start)}), digit.axis);
      }
    }
    return value;
  }

  // The one digit of the dimension that a collective changes.
  const Digit* changed(int dim, const Layout& from, const Layout& to) const {
    if (dim == kFlat) return nullptr;
    const bool is_length = length_axes(type_, from.splits, dim) != length_axes(type_, to.splits, dim);
    const auto is_it = [&](const Digit& digit) {
      return digit.dim == dim && digit.kind == (is_length ? Kind::length : Kind::fixed);
    };
    return &*std::ranges::find_if(digits_, is_it);
  }

  // The members' indices, one member after another. `lengths` gets how many each has.
  Runs in_member_order(const Digit& fixed, const Layout& layout, const Axes& group,
                       std::vector<std::int64_t>& lengths) {
    Runs all;
    for (const Rank member : group_members(group, rank_)) {
      const Runs own = indices(fixed, layout, member);
      for (const Interval run : own) append(all, run);
      lengths.push_back(length_of(own));
    }
    return all;
  }

  // The length becomes two dimensions, the members and their slots. A short piece is filled up with any positions.
  ValueId in_slots(ValueId value, const Digit& length, const Layout& from, const MoveStep& step) {
    FormulaIds starts;
    for (const Rank member : group_members(step.group, rank_))
      starts.push_back(finer_piece(length, from, step.result, member).start);
    const ValueId slot = iota(finer_piece(length, from, step.result, 0).length);
    const ValueId places =
        builder_.apply(Function::add, {writer_.tensor(starts, {DType::int64, {std::ssize(starts), 1}}), slot});
    const FormulaId last = formulas_.apply(Function::subtract, {held(length, from), formulas_.integer(1)});
    return builder_.gather(value, builder_.apply(Function::minimum, {places, writer_.scalar(last)}), length.axis);
  }

  ValueId communicated(ValueId value, const Layout& from, const MoveStep& step) {
    const Layout& to = step.result;
    const Digit *cut = changed(step.split_dim, from, to), *joined = changed(step.concat_dim, from, to);
    const bool has_slots = cut && cut->kind == Kind::length;
    primitive::Collective operation{*step.collective, step.group, from.reduction};
    Shape shape = type_with(extents(to, &Digit::axis)).shape;
    if (cut) operation.split_axis = cut->axis;
    if (joined) operation.concat_axis = joined->axis + (has_slots && joined->axis > cut->axis ? 1 : 0);
    if (has_slots) {
      value = in_slots(value, *cut, from, step);
      operation.send.assign(group_size(step.group), 1);
      shape.insert(shape.begin() + cut->axis, 1);
    } else if (cut) {
      const Runs wanted = in_member_order(*cut, to, step.group, operation.send);
      value = take(builder_, value, cut->axis, positions(wanted, indices(*cut, from, rank_)));
    }
    value = builder_.collective(std::move(operation), value, shape);
    if (has_slots) {
      value = builder_.gather(value, builder_.constant(Literal::integer(0)), cut->axis);
      value = builder_.gather(value, iota(held(*cut, to)), cut->axis);
    }
    if (!joined || joined->kind == Kind::length) return value;
    std::vector<std::int64_t> lengths;
    const Runs arrived = in_member_order(*joined, from, step.group, lengths);
    return take(builder_, value, joined->axis, positions(indices(*joined, to, rank_), arrived));
  }

  FormulaWriter& writer_;
  Builder& builder_;
  Formulas& formulas_;
  const TensorType& type_;
  Rank rank_;
  std::vector<Digit> digits_;
};

}  // namespace

ValueId emit_dynamic_move(FormulaWriter& writer, ValueId value, const TensorType& type, const Symbolic& formulas,
                          const Layout& from, const Move& move, Rank rank) {
  return MoveWriter(writer, type, formulas, rank).write(value, from, move);
}

}  // namespace shardwright
