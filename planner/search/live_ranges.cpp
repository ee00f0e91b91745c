#include "planner/search/live_ranges.h"

#include "planner/control/body_spans.h"

namespace shardwright {

std::vector<LiveRange> live_ranges_of(const BoundGraph& bound, const ById<TensorId, Uses>& uses,
                                      const std::vector<bool>& is_held) {
  using enum LiveRange::As;
  const std::int64_t moments = moments_of(bound);
  const BodySpans spans(bound);
  std::vector<LiveRange> ranges;
  for (TensorId tensor{}; tensor < uses.size(); ++tensor) {
    if (bound.graph->tensors[tensor].is_link) continue;
    const Uses& own = uses[tensor];
    // A carried input is not counted once the output that takes its place is made.
    const bool gives_way =
        !own.is_output && own.carried_with != kAbsent && uses[own.carried_with].producer.node != kAbsent;
    const std::int64_t last = gives_way ? spans.makes_from(uses[own.carried_with].producer.node) : moments;
    const auto add = [&](LiveRange::As as, std::int64_t begin, std::int64_t end, Socket reader = {}) {
      if (begin < std::min(end, last)) ranges.push_back({tensor, as, {begin, std::min(end, last)}, reader});
    };
    if (bound.is_constant(tensor)) {
      if (is_held[tensor]) add(named, 0, moments);
      if (own.readers.size() == 1 && !own.is_output)
        add(copied, own.readers[0].node, spans.holds_until(own.readers[0].node), own.readers[0]);
      continue;
    }
    const std::int32_t born = own.producer.node;
    if (born != kAbsent) add(produced, spans.makes_from(born), born + 1);
    std::int64_t reread = 0;
    for (const Socket reader : own.readers)
      reread = std::max(reread, spans.rereads_until(reader.node, born == kAbsent ? kTopLevel : body_at(bound, born)));
    // It goes on to a second layout only at its first reader, unless a loop has that move before it.
    const std::int64_t shared = is_held[tensor] && reread == 0 && !own.readers.empty() ? own.readers[0].node : born + 1;
    add(named, born + 1, own.is_output ? moments : shared);
    if (own.is_output) continue;
    if (reread > 0 && reread > own.readers.back().node) {
      add(is_held[tensor] ? held : produced, shared, reread);
    } else if (!own.readers.empty()) {
      const Socket reader = own.readers.back();
      add(is_held[tensor] ? held : produced, shared, reader.node);
      add(needed, reader.node, spans.holds_until(reader.node), reader);
    }
  }
  return ranges;
}

}  // namespace shardwright
