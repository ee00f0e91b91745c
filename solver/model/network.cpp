#include "solver/model/network.h"

#include <numeric>

namespace shardwright::solver {

Network::Network(const Tables& tables, const Graph& graph)
    : constant_(graph.unaries.constant), first_arcs_(graph.size() + 1), arcs_(2 * graph.links.size()) {
  for (const TableId id : graph.unaries.costs) starts_.push_back(starts_.back() + tables[id].size());
  costs_.reserve(starts_.back());
  for (const TableId id : graph.unaries.costs) costs_.insert(costs_.end(), tables[id].begin(), tables[id].end());
  for (const Link& link : graph.links) {
    ++first_arcs_[link.first];
    ++first_arcs_[link.second];
  }
  std::partial_sum(first_arcs_.begin(), first_arcs_.end(), first_arcs_.begin());
  for (std::int32_t id = graph.links.size(); id-- > 0;) {
    const Link& link = graph.links[id];
    for (const VariableId end : {link.first, link.second}) {
      arcs_[--first_arcs_[end]] = {link.other(end), id, tables[link.from(end)]};
    }
  }
}

Network::Network(const Network& whole, std::span<const VariableId> part, const std::vector<int>& numbers,
                 const Choices& choices)
    : first_arcs_{0} {
  std::int32_t links = 0;
  for (const VariableId v : part) {
    costs_.insert(costs_.end(), whole.costs(v).begin(), whole.costs(v).end());
    for (const Arc& arc : whole.arcs(v)) {
      if (const int other = numbers[arc.to]; other < 0) {
        arc.costs.flipped().add_row(choices[arc.to], &costs_[starts_.back()]);
      } else {
        const auto link = arc.to > v ? links++ : std::ranges::find(arcs(other), numbers[v], &Arc::to)->link;
        arcs_.push_back({other, link, arc.costs});
      }
    }
    starts_.push_back(costs_.size());
    first_arcs_.push_back(arcs_.size());
  }
}

std::int64_t Network::work() const {
  constexpr int kPerChoice = 8, kPerArc = 100;
  std::int64_t total = kPerChoice * costs_.size();
  for (const Arc& arc : arcs_) total += kPerArc + std::int64_t{arc.costs.rows} * (kPerChoice + arc.costs.columns / 2);
  return total;
}

Cost Network::total_cost(const Choices& choices) const {
  Cost total = constant_;
  for (VariableId v = 0; v < size(); ++v) {
    total = add(total, costs(v)[choices[v]]);
    for (const Arc& arc : arcs(v)) {
      if (arc.to > v) total = add(total, arc.costs(choices[v], choices[arc.to]));
    }
  }
  return total;
}

std::vector<Move> Network::moves(const Choices& from, const Choices& to) const {
  std::vector<Move> result;
  std::vector<bool> seen(size());
  const auto join = [&](VariableId v, Move& move) {
    if (from[v] == to[v] || seen[v]) return;
    seen[v] = true;
    move.push_back({v, to[v]});
  };
  for (VariableId v = 0; v < size(); ++v) {
    Move move;
    join(v, move);
    for (std::size_t next = 0; next < move.size(); ++next) {
      for (const Arc& arc : arcs(move[next].variable)) join(arc.to, move);
    }
    if (!move.empty()) result.push_back(std::move(move));
  }
  return result;
}

__int128 Network::gain(const Move& move, const Choices& from, const Choices& to) const {
  __int128 total = 0;
  for (const auto [v, choice] : move) {
    total += costs(v)[from[v]] - costs(v)[choice];
    for (const Arc& arc : arcs(v)) {
      if (arc.to < v && from[arc.to] != to[arc.to]) continue;  // Counted from its other end.
      total += arc.costs(from[v], from[arc.to]) - arc.costs(choice, to[arc.to]);
    }
  }
  return total;
}

void Network::take_gains(Choices& from, const Choices& to) const {
  for (const Move& move : moves(from, to)) {
    if (gain(move, from, to) <= 0) continue;
    for (const auto [v, choice] : move) from[v] = choice;
  }
}

}  // namespace shardwright::solver
