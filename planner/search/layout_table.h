// Interned layouts. A model has thousands of tensors but few kinds of them, so each move is costed once.
#pragma once

#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/layout/layout.h"
#include "cost/machine.h"

namespace shardwright {

using ChoicesId = std::int32_t;

// The layout that each choice of a variable gives to one tensor.
struct LayoutChoices {
  std::int32_t type = 0;
  std::vector<LayoutId> layouts;

  bool operator==(const LayoutChoices&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const LayoutChoices& choices) {
    return H::combine(std::move(state), choices.type, choices.layouts);
  }
};

class LayoutTable {
 public:
  explicit LayoutTable(const Machine& machine) : machine_(&machine) {}
  virtual ~LayoutTable() = default;

  ChoicesId add(const TensorType& type, std::span<const Layout> layouts);
  ChoicesId add(LayoutChoices choices);
  // Those of its choices, in that order.
  ChoicesId select(ChoicesId id, std::span<const std::int32_t> choices);
  LayoutId intern(std::int32_t type, const Layout& layout);

  // Adding to the table ends the life of what these return.
  const LayoutChoices& operator[](ChoicesId id) const { return choices_[id]; }
  const Layout& layout(std::int32_t type, LayoutId id) const { return types_[type].layouts[id]; }
  const Layout& chosen(ChoicesId id, std::size_t choice) const {
    return layout(choices_[id].type, choices_[id].layouts[choice]);
  }
  const TensorType& type(std::int32_t id) const { return types_[id].type; }
  // Of the largest shard.
  virtual std::int64_t bytes(std::int32_t type, LayoutId id) const;
  // The time of a move, with a little added for each byte, so that at equal times fewer bytes win.
  virtual double move_seconds(std::int32_t type, LayoutId from, LayoutId to);
  // Works out on two threads what move_seconds() will be asked: every move from the first's layouts to the second's.
  virtual void cost_ahead(std::span<const std::pair<ChoicesId, ChoicesId>> moves);

  // That addition is at most this part of any time.
  static constexpr double kTieBreak = 1e-7;
  double with_tie_break(const Cost& cost) const;

 private:
  struct Type {
    TensorType type;
    ById<LayoutId, Layout> layouts;
    absl::flat_hash_map<std::size_t, absl::InlinedVector<LayoutId, 2>> ids;  // By hash, since a layout is large.
    std::vector<std::vector<double>> seconds;  // By source, then target. Negative until asked for.
  };

  const Machine* machine_;
  std::vector<Type> types_;
  absl::flat_hash_map<TensorType, std::int32_t> type_ids_;
  std::vector<LayoutChoices> choices_;
  absl::flat_hash_map<LayoutChoices, ChoicesId> choices_ids_;
};

}  // namespace shardwright
