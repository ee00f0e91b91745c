#include "reshard/move_floor.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace shardwright {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr MoveFloor::Atoms kAllAtoms = 0xffff;

// From the inner end, so that a power of two is whole where it lies within a host.
std::vector<Axis> atoms_of(const Mesh& mesh) {
  std::vector<Axis> atoms;
  for (Axis rest : mesh.axes()) {
    for (std::int32_t prime = 2; rest.size > 1; ++prime) {
      for (; rest.size % prime == 0; rest = rest.outer(rest.size / prime)) atoms.push_back(rest.inner(prime));
    }
  }
  return atoms;
}

// The permutations of the mesh's axes that exchange only those of one size and one link throughout.
std::vector<std::vector<int>> renamings_of(const Machine& machine, const std::vector<Axis>& atoms) {
  const Mesh& mesh = machine.mesh();
  const auto are_alike = [&](int a, int b) {
    const auto has_link = [&](Axis atom) {
      return (atom.index != a && atom.index != b) || machine.link(atom) == machine.link(mesh.axis(a));
    };
    const std::int32_t size = mesh.axis(a).size;
    return a == b || (size > 1 && size == mesh.axis(b).size && std::ranges::all_of(atoms, has_link));
  };
  std::vector<int> same(mesh.named().size());
  std::iota(same.begin(), same.end(), 0);
  std::vector<std::vector<int>> all;
  std::vector<int> renaming = same;
  do {
    if (std::ranges::equal(same, renaming, are_alike)) all.push_back(renaming);
  } while (std::ranges::next_permutation(renaming).found);
  return all;
}

}  // namespace

MoveFloor::MoveFloor(const Machine& machine)
    : machine_(machine),
      atoms_(atoms_of(machine.mesh())),
      renamings_(renamings_of(machine, atoms_)),
      latencies_(std::size_t{1} << atoms_.size(), -1),
      per_byte_{kNever, kNever},
      per_slow_byte_{kNever, kNever} {
  double fastest = 0;
  for (const Axis atom : atoms_) fastest = std::max(fastest, machine.link(atom).bandwidth);
  for (std::size_t i = 0; i < atoms_.size(); ++i) slow_ |= machine.link(atoms_[i]).bandwidth < fastest ? 1U << i : 0;
  for (std::size_t atoms = 0; atoms < latencies_.size(); ++atoms) sizes_.push_back(group_size(group_of(atoms)));
  latencies_[0] = 0;

  using enum CollectiveKind;
  constexpr double kManyBytes = 1e18;
  for (std::size_t atoms = 1; atoms < sizes_.size(); ++atoms) {
    for (const CollectiveKind kind : {all_gather, exchange, all_reduce}) {
      const Axes group = group_of(atoms);
      const double own =
          (machine.collective(kind, group, kManyBytes).seconds - machine.collective(kind, group, 0).seconds) /
          kManyBytes;
      // What a ring brings to a host goes to all of its members there.
      const double slow = kind == exchange ? own : own * sizes_[atoms & ~slow_];
      for (std::size_t reduces = kind == all_reduce ? 1 : 0; reduces < 2; ++reduces) {
        per_byte_[reduces] = std::min(per_byte_[reduces], own);
        if (atoms & slow_) per_slow_byte_[reduces] = std::min(per_slow_byte_[reduces], slow);
      }
    }
  }
}

Axes MoveFloor::group_of(Atoms atoms) const {
  Axes group;
  for (std::size_t i = 0; i < atoms_.size(); ++i) {
    if (atoms >> i & 1) group.push_back(atoms_[i]);
  }
  return sorted(group);
}

MoveFloor::Place MoveFloor::place_of(const Axes& axes, const std::vector<int>& renaming) const {
  Place place;
  for (const Axis part : axes) {
    const Axis whole = machine_.mesh().axis(part.index), other = machine_.mesh().axis(renaming[part.index]);
    const Axis own{part.stride / whole.stride * other.stride, part.size, other.index};
    for (std::size_t i = 0; i < atoms_.size(); ++i) {
      if (independent(atoms_[i], own)) continue;
      place.touched |= 1U << i;
      if (atoms_[i].stride % own.stride == 0 && own.span() % atoms_[i].span() == 0) place.covered |= 1U << i;
    }
  }
  return place;
}

MoveFloor::Sketches MoveFloor::sketches_of(const Layout& layout, std::size_t rank) const {
  if (!layout.windows.empty()) return {{.has_windows = true}};
  Sketches all;
  for (const std::vector<int>& renaming : renamings_) {
    Sketch sketch{.pending = place_of(layout.pending, renaming)};
    for (int dim = 0; dim < rank; ++dim) {
      const std::span<const Split> own = on_dim(layout.splits, dim);
      sketch.dims.push_back(place_of(axes_of(own), renaming));
      sketch.dims.back().is_uneven = std::ranges::any_of(own, &Split::uneven);
    }
    if (std::ranges::count(all, sketch) == 0) all.push_back(std::move(sketch));
  }
  std::ranges::sort(
      all, [](const Sketch& a, const Sketch& b) { return std::tie(a.dims, a.pending) < std::tie(b.dims, b.pending); });
  return all;
}

double MoveFloor::share(const Sketch& sketch) const {
  Atoms all = 0;
  for (const Place& place : sketch.dims) all |= place.touched;
  return sketch.has_windows ? 0 : 1 / sizes_[all];
}

// The least of any collectives that between them span the atoms.
double MoveFloor::latency(Atoms atoms) {
  if (latencies_[atoms] >= 0) return latencies_[atoms];
  const auto at_once = [&](Atoms group) {
    return machine_.collective(CollectiveKind::all_gather, group_of(group), 0).seconds;
  };
  double least = at_once(atoms);
  // A ring that leaves its host is not charged for its hops within.
  for (std::size_t i = 0; i < atoms_.size(); ++i) least = std::min(least, at_once(atoms | 1U << i));
  for (Atoms part = (atoms - 1) & atoms; part > (atoms ^ part); part = (part - 1) & atoms)
    least = std::min(least, latency(part) + latency(atoms ^ part));
  return latencies_[atoms] = least;
}

// The part of the tensor that a group of ranks must receive, as the mean, if ranks that differ only outside `among`
// pool what they have.
double MoveFloor::received(const Sketch& from, const Sketch& to, Atoms among) const {
  Atoms wanted = 0, skewed = 0;
  for (const Place& place : to.dims) {
    wanted |= place.touched & among;
    if (place.is_uneven) skewed |= place.touched;
  }
  // Joining n operands takes n - 1 messages, and each further group that wants the result one more.
  if (const Atoms settled = from.pending.covered & ~to.pending.touched & among)
    return (sizes_[settled] - 2) / sizes_[(sizes_.size() - 1) & among] + 1 / sizes_[wanted];
  // It has only one part in so many of what it wants: as many as the ranks along the axes that leave any one dimension,
  // or as its shard is shorter than the one wanted.
  double by_axes = 1, by_lengths = 1;
  for (std::size_t dim = 0; dim < from.dims.size(); ++dim) {
    const Place &had = from.dims[dim], &needed = to.dims[dim];
    by_axes = std::max(by_axes, sizes_[had.covered & among & ~needed.touched & ~skewed]);
    if (!had.is_uneven && !needed.is_uneven)
      by_lengths *= std::max(1.0, sizes_[had.covered & among] / sizes_[needed.touched & among]);
  }
  return (1 - 1 / std::max(by_axes, by_lengths)) / sizes_[wanted];
}

double MoveFloor::seconds(double bytes, const Sketch& from, const Sketches& to) {
  if (from.has_windows || to[0].has_windows || bytes == 0) return 0;
  double least = kNever;
  for (const Sketch& goal : to) {
    const Atoms settled = from.pending.covered & ~goal.pending.touched;
    Atoms leaving = 0, skewed = 0;
    for (std::size_t dim = 0; dim < from.dims.size(); ++dim) {
      leaving |= from.dims[dim].covered & ~goal.dims[dim].touched;
      if (goal.dims[dim].is_uneven) skewed |= goal.dims[dim].touched;
    }
    const Atoms needed = settled | (leaving & ~skewed);
    if (needed == 0) return 0;
    const std::size_t reduces = from.pending.touched != 0 ? 1 : 0;
    double per_byte = received(from, goal, kAllAtoms) * per_byte_[reduces];
    if (needed & slow_) {
      const double ports = sizes_[(sizes_.size() - 1) & ~slow_];
      per_byte = std::max(per_byte, received(from, goal, slow_) / ports * per_slow_byte_[reduces]);
    }
    least = std::min(least, latency(needed) + bytes * per_byte);
  }
  return least;
}

}  // namespace shardwright
