#include "planner/training/layers.h"

#include <deque>
#include <limits>
#include <numeric>

#include <absl/container/flat_hash_map.h>

namespace shardwright {
namespace {

// Runs of nodes, in order.
using Layers = std::vector<Interval>;

// Each has an entry for every border: the place before a node, and that after the last.
struct Borders {
  std::vector<double> saved;  // The bytes that the nodes before it make and the backward pass reads.
  std::vector<double> live;   // The bytes that pass it.
};

Borders borders_of(const Workload& load, const BoundGraph& bound, const ById<TensorId, Uses>& uses) {
  Borders borders{std::vector<double>(bound.nodes.size() + 1), std::vector<double>(bound.nodes.size() + 1)};
  for (TensorId id{}; id < uses.size(); ++id) {
    const auto [born, index] = uses[id].producer;
    if (born == kAbsent || uses[id].readers.empty() || load.tensors[id].is_weight) continue;
    const auto bytes = static_cast<double>(bytes_of(bound.types[id]));
    const auto saves = [&](Socket reader) { return load.nodes[reader.node].saves(reader.index); };
    if (load.nodes[born].saves_result(index) || std::ranges::any_of(uses[id].readers, saves))
      borders.saved[born + 1] += bytes;
    if (!load.tensors[id].has_gradient) continue;  // Masks and tables are kept however the borders fall.
    borders.live[born + 1] += bytes;
    borders.live[uses[id].readers.back().node + 1] -= bytes;
  }
  std::partial_sum(borders.saved.begin(), borders.saved.end(), borders.saved.begin());
  std::partial_sum(borders.live.begin(), borders.live.end(), borders.live.begin());
  return borders;
}

// In `run`, each call equals the one a period later, if that is in it too.
struct Repetition {
  Interval run;
  std::int64_t period = 1;
};

// The one with the most calls that are followed by their like. Only the commonest distances between equal calls are
// tried, which keeps the time linear.
Repetition longest_repetition(const std::vector<std::int32_t>& calls, Interval within) {
  constexpr std::size_t kMostPeriods = 64;
  absl::flat_hash_map<std::int32_t, std::int64_t> last;
  std::map<std::int64_t, std::int64_t> votes;
  for (std::int64_t i = within.begin; i < within.end; ++i) {
    const auto [entry, is_new] = last.try_emplace(calls[i], i);
    if (!is_new) ++votes[i - std::exchange(entry->second, i)];
  }
  std::vector<std::pair<std::int64_t, std::int64_t>> periods(votes.begin(), votes.end());
  std::ranges::stable_sort(periods, std::greater{}, [](const auto& each) { return each.second; });
  periods.resize(std::min(periods.size(), kMostPeriods));

  Repetition best;
  for (const auto& [period, count] : periods) {
    for (std::int64_t i = within.begin, matched = 0; i + period < within.end; ++i) {
      matched = calls[i] == calls[i + period] ? matched + 1 : 0;
      if (matched >= period && matched > best.run.length() - best.period)
        best = {{i + 1 - matched, i + 1 + period}, period};
    }
  }
  return best;
}

// What recomputing these layers holds at most: what passes their borders, what the largest saves, and what other nodes
// save.
double recomputing_bytes(const Layers& layers, const Borders& borders) {
  double bytes = borders.saved.back(), largest = 0;
  for (const auto [begin, end] : layers) {
    const double saved = borders.saved[end] - borders.saved[begin];
    bytes += borders.live[end] - saved;
    largest = std::max(largest, saved);
  }
  return bytes + largest;
}

// Of the segments that each save at most so many bytes, those between which least passes.
Layers segments_within(double most, const Borders& borders) {
  const auto& [saved, live] = borders;
  std::vector<double> least(saved.size());
  std::vector<std::int32_t> start_of(saved.size());  // Of the segment that ends at each border.
  std::deque<std::int32_t> starts{0};                // Those still in reach, cheapest first.
  for (std::int32_t end = 1; end < saved.size(); ++end) {
    while (starts.size() > 1 && saved[end] - saved[starts.front()] > most) starts.pop_front();
    start_of[end] = starts.front();
    least[end] = least[starts.front()] + live[end];
    while (!starts.empty() && least[starts.back()] > least[end]) starts.pop_back();
    starts.push_back(end);
  }
  Layers segments;
  for (std::int64_t end = std::ssize(saved) - 1; end > 0; end = start_of[end]) segments.push_back({start_of[end], end});
  std::ranges::reverse(segments);
  return segments;
}

Layers best_segments(const Borders& borders) {
  constexpr double kShrink = 0.8;
  double most = borders.saved.back();
  Layers best = segments_within(most, borders);
  while ((most *= kShrink) > borders.saved.back() / static_cast<double>(borders.saved.size())) {
    Layers segments = segments_within(most, borders);
    if (recomputing_bytes(segments, borders) < recomputing_bytes(best, borders)) best = std::move(segments);
  }
  return best;
}

bool frees_much(const Layers& layers, const Borders& borders) {
  constexpr double kLeastRatio = 3;
  double saved = 0, passed = 0, nodes = 0;
  for (const auto [begin, end] : layers) {
    saved += borders.saved[end] - borders.saved[begin];
    passed += borders.live[end];
    nodes += static_cast<double>(end - begin);
  }
  return saved >= kLeastRatio * passed && 2 * nodes >= static_cast<double>(borders.saved.size());
}

// A bucket is closed once it has DDP's 25 MiB of weights, but never inside a repeated layer, as FSDP's units are not. A
// small model's units are smaller, or sharding its weights would save nothing.
void fill_buckets(Workload& load, const BoundGraph& bound, const Layers& repeated) {
  constexpr std::int64_t kBucketBytes = 25 << 20, kLeastUnits = 10;
  std::vector<bool> is_inside(bound.nodes.size());
  for (const auto [begin, end] : repeated) std::fill(is_inside.begin() + begin + 1, is_inside.begin() + end, true);
  const auto weight_bytes = [&](const BoundNode& node) {
    std::int64_t bytes = 0;
    for (const TensorId id : node.inputs)
      bytes += id != kAbsent && load.tensors[id].is_weight ? bytes_of(bound.types[id]) : 0;
    return load.tensors[node.first_output()].is_weight ? 0 : bytes;
  };
  std::size_t last_reader = 0;
  std::int64_t total = 0;
  for (std::size_t node = 0; node < bound.nodes.size(); ++node) {
    total += weight_bytes(bound.nodes[node]);
    if (weight_bytes(bound.nodes[node]) > 0) last_reader = node;
  }
  std::int32_t unit = 0, bucket = 0;
  std::int64_t unit_bytes = 0, bucket_bytes = 0;
  for (std::size_t node = 0; node < bound.nodes.size(); ++node) {
    if (unit_bytes >= std::clamp<std::int64_t>(total / kLeastUnits, 1, kBucketBytes) && !is_inside[node] &&
        node <= last_reader) {
      ++unit;
      bucket_bytes += std::exchange(unit_bytes, 0);
      if (bucket_bytes >= kBucketBytes) {
        ++bucket;
        bucket_bytes = 0;
      }
    }
    load.nodes[node].unit = unit;
    load.nodes[node].bucket = bucket;
    unit_bytes += weight_bytes(bound.nodes[node]);
  }
}

}  // namespace

Layers repeated_layers(const BoundGraph& bound, const std::vector<std::int32_t>& nodes,
                       const std::vector<double>& live) {
  constexpr std::int64_t kLeastShare = 16;  // A stack has at least this part of the graph.
  std::vector<std::int32_t> calls;
  calls.reserve(nodes.size());
  for (const std::int32_t node : nodes) calls.push_back(bound.nodes[node].binding);
  const auto border = [&](std::int64_t i) -> std::int64_t { return i == 0 ? 0 : nodes[i - 1] + 1; };
  Layers layers;
  for (std::vector<Interval> open{{0, std::ssize(calls)}}; !open.empty();) {
    const Interval within = open.back();
    open.pop_back();
    const auto [run, period] = longest_repetition(calls, within);
    if (run.length() == 0 || run.length() * kLeastShare < calls.size()) continue;
    // The run may begin or end in a part of a layer. Of the ways to cut it, take the one that passes least on.
    std::int64_t first = run.begin;
    for (std::int64_t other = first; other <= run.begin + run.length() % period; ++other) {
      if (live[border(other + period)] < live[border(first + period)]) first = other;
    }
    const std::int64_t end = first + run.length() / period * period;
    for (std::int64_t i = first; i < end; i += period) layers.push_back({border(i), border(i + period)});
    open.insert(open.end(), {{within.begin, first}, {end, within.end}});
  }
  std::ranges::sort(layers, {}, &Interval::begin);
  return layers;
}

void find_layers(Workload& load, const BoundGraph& bound, const ById<TensorId, Uses>& uses) {
  const Borders borders = borders_of(load, bound, uses);
  std::vector<std::int32_t> on_path;  // Of the gradient.
  for (std::int32_t node = 0; node < bound.nodes.size(); ++node) {
    if (load.nodes[node].goes_back() && !load.tensors[bound.nodes[node].first_output()].is_weight)
      on_path.push_back(node);
  }
  const Layers repeated = repeated_layers(bound, on_path, borders.live);
  fill_buckets(load, bound, repeated);
  for (const auto [begin, end] : frees_much(repeated, borders) ? repeated : best_segments(borders)) {
    const std::int64_t last = load.loss_start == kAbsent ? end : std::min<std::int64_t>(end, load.loss_start);
    if (begin >= last) break;
    for (std::int64_t node = begin; node < last; ++node) load.nodes[node].layer = load.layers;
    ++load.layers;
  }
}

}  // namespace shardwright
