// The devices as a grid with named axes. On dp=2,tp=4, rank 6 is at dp 1 and tp 2, and its group along `tp` is the
// ranks 4 to 7.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/inlined_vector.h>

namespace shardwright {

// A position in a mesh, counted row-major. Mesh::global_rank gives the device's number in the whole job.
using Rank = std::int32_t;

// A mesh axis or a part of one, as a digit of the rank: on dp=2,tp=4, `tp/2` has stride 2 and size 2.
struct Axis {
  std::int32_t stride = 1;
  std::int32_t size = 1;
  std::int32_t index = 0;  // Of the mesh axis that it is part of.

  std::int32_t coordinate(Rank rank) const { return rank / stride % size; }
  std::int32_t span() const { return stride * size; }

  // For `n` that divides the size: the coordinate is outer(n) * inner(size / n).size + inner(size / n).
  Axis outer(std::int32_t n) const { return {span() / n, n, index}; }
  Axis inner(std::int32_t n) const { return {stride, n, index}; }

  auto operator<=>(const Axis&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const Axis& axis) {
    return H::combine(std::move(state), axis.stride, axis.size);
  }
};

// Independent axes, most significant first. They name a group: the ranks that differ only along them.
using Axes = absl::InlinedVector<Axis, 4>;

// Whether every pair of coordinates occurs. It does not for `tp` and `tp/2`, nor for `tp/3` and `tp%2` of 6.
inline bool independent(Axis a, Axis b) { return a.stride % b.span() == 0 || b.stride % a.span() == 0; }
bool independent(Axis axis, const Axes& others);

std::int32_t group_size(const Axes& axes);
// Where `rank` stands in its group.
std::int32_t group_position(const Axes& axes, Rank rank);
// The member of `rank`'s group that stands at `position`.
Rank group_member(const Axes& axes, Rank rank, std::int32_t position);
std::vector<Rank> group_members(const Axes& axes, Rank rank);

// The same group with its members in ascending order, and neighbouring parts of an axis joined.
Axes sorted(Axes axes);

// Each in the given order. The empty one is first.
std::vector<Axes> subsets_of(const Axes& axes);

// The parts of `axes` that are independent of all of `taken`.
Axes without(const Axes& axes, const Axes& taken);

// Its axes have distinct names, and their sizes multiply to devices(). It does not change once made.
class Mesh {
 public:
  struct Named {
    std::string name;
    std::int64_t size;
  };

  // `ranks` gives the global rank at each position, as a pipeline stage needs; by default the position itself.
  explicit Mesh(std::vector<Named> named, std::vector<Rank> ranks = {});

  // "dp=2,tp=4"
  static Mesh parse(std::string_view text);

  const std::vector<Named>& named() const { return named_; }
  std::int32_t devices() const { return devices_; }
  Axis axis(int index) const;
  // Those longer than 1.
  Axes axes() const;
  Rank global_rank(Rank rank) const { return ranks_.empty() ? rank : ranks_[rank]; }

  // "tp", "tp/2", "tp%2", "tp/2%2"
  Axis parse_axis(std::string_view text) const;
  std::string text(Axis part) const;
  std::string text(const Axes& group, std::string_view separator = "*") const;
  std::string text() const;

 private:
  std::vector<Named> named_;
  std::vector<Rank> ranks_;
  std::int32_t devices_ = 1;
};

}  // namespace shardwright
