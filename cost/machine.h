// A mesh laid over a cluster: what a collective costs, by the ranks that it joins.
//
// On two hosts of eight, the group of dp=16 and that of a=2,b=8 are the same ranks and cost the same: a ring that
// leaves each host by eight ports. The group of `a` alone has one rank on each host, and so one port.
#pragma once

#include <vector>

#include "core/program/primitives.h"
#include "cost/cluster.h"

namespace shardwright {

class Machine {
 public:
  Machine(Mesh mesh, const Cluster& cluster);

  const Mesh& mesh() const { return mesh_; }
  const Device& device() const { return device_; }
  const Runtime& runtime() const { return runtime_; }
  // The slowest link that an axis uses. It orders a move's steps; collective() gives their cost.
  const Link& link(Axis axis) const {
    return links_[axis.index] ? *links_[axis.index] : is_within_host(axis) ? host_link_ : port_;
  }
  // A group has the least bandwidth and the greatest latency of its axes.
  Link link(const Axes& group) const;
  // No collective over one of the axes has a lower latency than this link's, or a higher rate than its bandwidth.
  Link ideal_link(const Axes& axes) const;
  // Whether every collective takes the same latency plus its bytes at the same rate, whatever its kind and group.
  bool is_uniform() const { return uniform_; }

  // `bytes` are those that a rank receives. The time is a latency, which is that of no bytes, plus a multiple of them.
  Cost collective(CollectiveKind kind, const Axes& group, double bytes) const;
  // Whether the group uses the slowest level of link in the mesh: the network, if the mesh spans hosts.
  bool is_outermost(const Axes& group) const;

 private:
  struct Pace {
    double latency;
    double rate;
  };

  bool is_within_host(Axis axis) const { return host_devices_ % axis.span() == 0; }
  std::int64_t ranks_on_host(const Axes& group) const;
  Pace pace_by_ranks(CollectiveKind kind, const Axes& group) const;

  Mesh mesh_;
  Device device_;
  Runtime runtime_;
  std::int64_t host_devices_;
  Link host_link_;
  Link port_;
  // By mesh axis. None for an axis whose link depends on where the ranks of a group lie.
  std::vector<std::optional<Link>> links_;
  double least_bandwidth_ = 0;
  bool uniform_ = true;
};

}  // namespace shardwright
