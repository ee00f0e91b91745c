#include "reshard/emit_move.h"

#include "core/layout/intersection.h"
#include "core/program/packing.h"

namespace shardwright {
namespace {

using Indices = std::vector<Runs>;

Shape shape_of(const Indices& indices) {
  Shape shape(indices.size());
  std::ranges::transform(indices, shape.begin(), length_of);
  return shape;
}

Indices intersection(const Indices& a, const Indices& b) {
  Indices both(a.size());
  for (std::size_t dim = 0; dim < a.size(); ++dim) both[dim] = intersection(a[dim], b[dim]);
  return both;
}

class StepEmitter {
 public:
  StepEmitter(Builder& builder, const Shape& shape, const Layout& from, const MoveStep& step, Rank rank)
      : builder_(builder),
        shape_(shape),
        from_(from),
        step_(step),
        rank_(rank),
        held_(local_indices(from, shape, rank)),
        wanted_(local_indices(step.result, shape, rank)) {}

  ValueId emit(ValueId value) const {
    if (!step_.collective) return local(value);
    if (step_.collective == CollectiveKind::all_reduce) {
      return builder_.collective(collective(), value, builder_.shape(value));
    }
    return step_.is_flat() ? in_flat_pieces(value) : along_dims(value);
  }

 private:
  primitive::Collective collective() const { return {*step_.collective, step_.group, from_.reduction}; }

  ValueId local(ValueId value) const {
    const Layout& to = step_.result;
    if (group_position(without(to.pending, from_.pending), rank_) == 0) return take(builder_, value, wanted_, held_);
    return builder_.fill(identity_of(to.reduction, builder_.dtype(value)), shape_of(wanted_));
  }

  // The members' indices along `dim`, one member after another. `lengths` gets how many each has.
  Runs in_member_order(const Layout& layout, int dim, std::vector<std::int64_t>* lengths = nullptr) const {
    Runs all;
    for (const Rank member : group_members(step_.group, rank_)) {
      const Runs own = local_indices(layout, shape_, dim, member);
      for (const Interval run : own) append(all, run);
      if (lengths) lengths->push_back(length_of(own));
    }
    return all;
  }

  // A collective cuts and joins in member order, which for a strided layout is not the order of the indices.
  ValueId along_dims(ValueId value) const {
    primitive::Collective operation = collective();
    if (const int dim = step_.split_dim; dim != kFlat) {
      operation.split_axis = dim;
      value = take(builder_, value, dim, positions(in_member_order(step_.result, dim, &operation.send), held_[dim]));
    }
    const int dim = step_.concat_dim;
    if (dim != kFlat) operation.concat_axis = dim;
    value = builder_.collective(std::move(operation), value, shape_of(wanted_));
    return dim == kFlat ? value : take(builder_, value, dim, positions(wanted_[dim], in_member_order(from_, dim)));
  }

  ValueId flattened(ValueId value) const { return builder_.reshape(value, {elements(builder_.shape(value))}); }

  // In an Exchange a rank keeps its own piece out of the buffers.
  ValueId in_flat_pieces(ValueId value) const {
    const bool exchanges = step_.collective == CollectiveKind::exchange;
    const std::vector<Rank> members = group_members(step_.group, rank_);
    primitive::Collective operation = collective();
    std::vector<ValueId> outgoing{flattened(exchanges ? builder_.slice(value, 0, {}) : value)};
    std::vector<Indices> incoming;
    std::int64_t received = 0;
    for (const Rank member : members) {
      incoming.push_back(intersection(local_indices(from_, shape_, member), wanted_));
      const std::int64_t count = exchanges && member == rank_ ? 0 : elements(shape_of(incoming.back()));
      received += count;
      if (!exchanges) continue;
      const Indices piece = intersection(held_, local_indices(step_.result, shape_, member));
      operation.receive.push_back(count);
      operation.send.push_back(member == rank_ ? 0 : elements(shape_of(piece)));
      if (operation.send.back() > 0) outgoing.push_back(flattened(take(builder_, value, piece, held_)));
    }
    const ValueId buffer = builder_.collective(std::move(operation), builder_.concat(outgoing, 0), {received});
    if (elements(shape_of(wanted_)) == 0) return take(builder_, value, wanted_, held_);

    std::vector<ValueId> pieces;
    std::int64_t offset = 0;
    for (std::size_t i = 0; i < members.size(); ++i) {
      const Shape piece = shape_of(incoming[i]);
      if (elements(piece) == 0) {
        pieces.push_back(kAbsent);
      } else if (exchanges && members[i] == rank_) {
        pieces.push_back(take(builder_, value, incoming[i], held_));
      } else {
        pieces.push_back(builder_.reshape(builder_.slice(buffer, 0, {offset, offset + elements(piece)}), piece));
        offset += elements(piece);
      }
    }
    return assemble(std::move(pieces), incoming);
  }

  // The group is in the order of the dimensions that its axes split, so the pieces form a row-major grid.
  ValueId assemble(std::vector<ValueId> pieces, const std::vector<Indices>& incoming) const {
    Indices joined(shape_.size());
    std::size_t stride = 1;
    for (int dim = static_cast<int>(shape_.size()); dim-- > 0;) {
      std::size_t across = 1;
      for (const Axis axis : step_.group)
        across *= independent(axis, axes_of(on_dim(from_.splits, dim))) ? 1 : axis.size;
      for (std::size_t i = 0; i < across; ++i) {
        for (const Interval run : incoming[i * stride][dim]) append(joined[dim], run);
      }
      for (std::size_t row = 0; row < pieces.size() / across; ++row) {
        std::vector<ValueId> present(pieces.begin() + row * across, pieces.begin() + (row + 1) * across);
        std::erase(present, kAbsent);
        pieces[row] = present.empty() ? kAbsent : builder_.concat(present, dim);
      }
      pieces.resize(pieces.size() / across);
      stride *= across;
    }
    return take(builder_, pieces[0], wanted_, joined);
  }

  Builder& builder_;
  const Shape& shape_;
  const Layout& from_;
  const MoveStep& step_;
  Rank rank_;
  Indices held_;
  Indices wanted_;
};

}  // namespace

ValueId emit_move(Builder& builder, ValueId value, const Shape& shape, const Layout& from, const Move& move,
                  Rank rank) {
  const Layout* layout = &from;
  for (const MoveStep& step : move) {
    value = StepEmitter(builder, shape, *layout, step, rank).emit(value);
    layout = &step.result;
  }
  return value;
}

ValueId take_slice(Builder& builder, ValueId whole, const Shape& shape, const Layout& layout, Rank rank) {
  return take(builder, whole, local_indices(layout, shape, rank), local_indices({}, shape, rank));
}

}  // namespace shardwright
