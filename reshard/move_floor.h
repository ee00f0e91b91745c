// A floor under the time of any moves between two layouts, from their sketches alone.
//
// A sketch says which axes lie on each dimension and which are pending, but not on which digit or in what order. Nor
// does it tell apart axes of one size and link. So on a=2,b=2,c=4 the layouts [a*c, b], [c*a, b] and [3*b*c, a] have
// one sketch, and a search over sketches is far smaller than one over layouts.
//
// The floor holds for a chain of moves too. An axis that leaves its dimension must be in some collective, which costs
// latency; each rank must receive what it lacks; and each host must, through its ports.
#pragma once

#include <array>
#include <vector>

#include "core/layout/layout.h"
#include "cost/machine.h"

namespace shardwright {

class MoveFloor {
 public:
  // A bit for each prime factor of each mesh axis.
  using Atoms = std::uint16_t;

  // A part of an axis may cover some atoms only partly, as `tp%3` does if tp=6 is read as 3 times 2.
  struct Place {
    Atoms covered = 0;
    Atoms touched = 0;
    bool is_uneven = false;

    auto operator<=>(const Place&) const = default;
  };

  struct Sketch {
    absl::InlinedVector<Place, 6> dims;
    Place pending;
    bool has_windows = false;  // A window may be of any size, so nothing else is then known.

    bool operator==(const Sketch&) const = default;

    template <typename H>
    friend H AbslHashValue(H state, const Sketch& sketch) {
      for (const Place& place : sketch.dims) state = H::combine(std::move(state), place.touched, place.is_uneven);
      return H::combine(std::move(state), sketch.pending.touched, sketch.has_windows);
    }
  };

  // A sketch under each exchange of axes that are alike. The first is the same for all layouts that have it.
  using Sketches = std::vector<Sketch>;

  // It refers to `machine`.
  explicit MoveFloor(const Machine& machine);

  Sketches sketches_of(const Layout& layout, std::size_t rank) const;
  // The largest shard has at least this part of the tensor.
  double share(const Sketch& sketch) const;
  // For a tensor of so many bytes.
  double seconds(double bytes, const Sketch& from, const Sketches& to);

 private:
  Place place_of(const Axes& axes, const std::vector<int>& renaming) const;
  Axes group_of(Atoms atoms) const;
  double latency(Atoms atoms);
  double received(const Sketch& from, const Sketch& to, Atoms among) const;

  const Machine& machine_;
  std::vector<Axis> atoms_;
  Atoms slow_ = 0;                           // Those that do not have the fastest link.
  std::vector<std::vector<int>> renamings_;  // Each has a new index for each mesh axis.
  std::vector<double> sizes_;                // By set of atoms.
  std::vector<double> latencies_;            // Likewise. Negative until asked for.
  // The least seconds for a byte that a rank receives, and for its share of one that its host does. The second of each
  // is for moves that reduce.
  std::array<double, 2> per_byte_;
  std::array<double, 2> per_slow_byte_;
};

}  // namespace shardwright
