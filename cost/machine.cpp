#include "cost/machine.h"

#include <limits>
#include <numeric>

namespace shardwright {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

bool is_ring(CollectiveKind kind) { return kind != CollectiveKind::all_to_all && kind != CollectiveKind::exchange; }

double rate_of(CollectiveKind kind, const Link& link) {
  if (kind == CollectiveKind::all_reduce) return link.bandwidth * link.all_reduce;
  return link.bandwidth * (is_ring(kind) ? link.all_gather : link.all_to_all);
}

double latency_of(CollectiveKind kind, const Link& link, std::int64_t stops) {
  return link.latency +
         link.hop_latency * static_cast<double>((stops - 1) * (kind == CollectiveKind::all_reduce ? 2 : 1));
}

bool is_same_for_all_collectives(const Link& link) {
  return link.hop_latency == 0 && link.all_reduce == link.all_gather && link.all_gather == link.all_to_all;
}

}  // namespace

Machine::Machine(Mesh mesh, const Cluster& cluster)
    : mesh_(std::move(mesh)),
      device_(cluster.device),
      runtime_(cluster.runtime),
      host_devices_(cluster.host_devices),
      host_link_(cluster.host_link),
      port_(cluster.link) {
  const bool has_hosts = host_devices_ > 1, fits_host = mesh_.devices() <= host_devices_;
  for (int index = 0; index < mesh_.named().size(); ++index) {
    const auto own = cluster.axis_links.find(mesh_.named()[index].name);
    if (own != cluster.axis_links.end()) {
      links_.emplace_back(own->second);
    } else if (cluster.pools_ports && has_hosts && !fits_host) {
      links_.emplace_back();
    } else {
      links_.emplace_back(has_hosts && (fits_host || is_within_host(mesh_.axis(index))) ? host_link_ : port_);
    }
  }
  const Axes axes = mesh_.axes();
  least_bandwidth_ = link(axes).bandwidth;
  uniform_ = std::ranges::all_of(axes, [&](Axis axis) {
    return links_[axis.index] && link(axis) == link(axes.front()) && is_same_for_all_collectives(link(axis));
  });
}

Link Machine::link(const Axes& group) const {
  Link worst{kUnlimited, 0};
  for (const Axis axis : group) {
    const Link& each = link(axis);
    const double latency = std::max(worst.latency, each.latency);
    if (each.bandwidth < worst.bandwidth) worst = each;
    worst.latency = latency;
  }
  return worst;
}

Link Machine::ideal_link(const Axes& axes) const {
  const auto peak = [](const Link& each) {
    return each.bandwidth * std::max({each.all_reduce, each.all_gather, each.all_to_all});
  };
  Link ideal{0, kUnlimited};
  for (const Axis axis : axes) {
    const std::optional<Link>& own = links_[axis.index];
    // An all-to-all that spans hosts uses both levels at once.
    ideal.bandwidth = std::max(ideal.bandwidth, own ? peak(*own) : peak(host_link_) + peak(port_));
    ideal.latency = std::min(ideal.latency, own ? own->latency : std::min(host_link_.latency, port_.latency));
  }
  return ideal;
}

// Neighbouring axes count as one, so that a=4,b=3 lies on the hosts as dp=12 does.
std::int64_t Machine::ranks_on_host(const Axes& group) const {
  std::int64_t ranks = 1;
  for (const Axis first : group) {
    if (host_devices_ % first.stride != 0 || std::ranges::count(group, first.stride, &Axis::span) > 0) continue;
    std::int32_t span = first.span();
    for (const Axis* next; (next = std::ranges::find(group, span, &Axis::stride)) != group.end();) span = next->span();
    ranks *= std::gcd<std::int64_t>(span / first.stride, host_devices_ / first.stride);
  }
  return ranks;
}

Machine::Pace Machine::pace_by_ranks(CollectiveKind kind, const Axes& group) const {
  const std::int64_t ranks = group_size(group), local = ranks_on_host(group);
  const double inside = rate_of(kind, host_link_), port = rate_of(kind, port_);
  if (local == ranks) return {latency_of(kind, host_link_, ranks), inside};
  const double latency = latency_of(kind, port_, ranks / local);
  if (local == 1) return {latency, port};
  if (is_ring(kind)) return {latency, std::min(inside, port * static_cast<double>(local))};
  // What comes from other hosts takes the rank's own port, while the rest takes the host's link.
  const double remote = static_cast<double>(ranks - local) / static_cast<double>(ranks - 1);
  return {latency, std::min(port / remote, inside / (1 - remote))};
}

Cost Machine::collective(CollectiveKind kind, const Axes& group, double bytes) const {
  Axes pooled;
  std::int64_t stops = 1;
  for (const Axis axis : group) {
    if (links_[axis.index]) {
      stops *= axis.size;
    } else if (axis.size > 1) {
      pooled.push_back(axis);
    }
  }
  Pace pace = pooled.empty() ? Pace{0, kUnlimited} : pace_by_ranks(kind, pooled);
  for (const Axis axis : group) {
    if (const std::optional<Link>& own = links_[axis.index]) {
      pace = {std::max(pace.latency, latency_of(kind, *own, stops)), std::min(pace.rate, rate_of(kind, *own))};
    }
  }
  return {pace.latency + bytes / pace.rate, bytes};
}

bool Machine::is_outermost(const Axes& group) const {
  return std::ranges::any_of(group, [&](Axis axis) {
    return links_[axis.index] ? link(axis).bandwidth <= least_bandwidth_ : !is_within_host(axis);
  });
}

}  // namespace shardwright
