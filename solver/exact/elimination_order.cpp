#include "solver/exact/elimination_order.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

namespace shardwright::solver {
namespace {

// Carries out the elimination on the graph's shape alone. degree_[v] is always the number of v's links whose other end
// has not been eliminated.
class OrderBuilder {
 public:
  OrderBuilder(int variables, const std::vector<Link>& links)
      : incident_(variables), degree_(variables), eliminated_(variables), postponed_(variables) {
    between_.reserve(links.size() + variables);
    order_.links.reserve(links.size() + variables);
    order_.steps.reserve(variables);
    for (const Link& link : links) connect(link);
  }

  // Leaves go first, and articulation points, which join the blocks of a chain, last. Eliminating one of those early
  // would carry one block's costs into the next, and equal blocks would no longer have equal tables to memoise on. By
  // the end they are leaves, which cost little.
  EliminationOrder run(std::int64_t max_step_work) && {
    reduce(0);
    postponed_ = articulation_points();
    reduce(max_step_work);
    postponed_.assign(postponed_.size(), false);
    reduce(max_step_work);
    for (VariableId v = 0; v < eliminated_.size(); ++v) {
      if (!eliminated_[v]) order_.core.push_back(v);
    }
    for (LinkId id = 0; id < order_.links.size(); ++id) {
      if (is_live(id)) order_.core_links.push_back(id);
    }
    return std::move(order_);
  }

 private:
  static constexpr std::int64_t kNever = INT64_MAX;

  bool is_live(LinkId id) const {
    return !eliminated_[order_.links[id].first] && !eliminated_[order_.links[id].second];
  }

  // Adds the link unless its ends are already joined. Returns the id of the link between them, and whether it is new.
  std::pair<LinkId, bool> connect(const Link& link) {
    const auto [found, is_new] = between_.try_emplace(std::minmax(link.first, link.second), order_.links.size());
    if (is_new) {
      order_.links.push_back(link);
      for (const VariableId end : {link.first, link.second}) {
        incident_[end].push_back(found->second);
        ++degree_[end];
      }
    }
    return {found->second, is_new};
  }

  const auto& live_links(VariableId v) {
    auto& links = incident_[v];
    links.erase(std::ranges::remove_if(links, [&](LinkId id) { return !is_live(id); }).begin(), links.end());
    return links;
  }

  std::int64_t work(VariableId v) {
    if (eliminated_[v] || postponed_[v] || degree_[v] > 2) return kNever;
    if (degree_[v] < 2) return 0;
    const auto& links = live_links(v);
    const MatrixId a = order_.links[links[0]].from(v), b = order_.links[links[1]].from(v);
    return std::int64_t{a.rows} * a.columns * b.columns;
  }

  // Eliminates variables, the cheapest first, while any takes at most `max_work` additions.
  void reduce(std::int64_t max_work) {
    using Entry = std::pair<std::int64_t, VariableId>;
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
    const auto offer = [&](VariableId v) {
      if (const std::int64_t needed = work(v); needed != kNever && needed <= max_work) queue.emplace(needed, v);
    };
    for (VariableId v = 0; v < eliminated_.size(); ++v) offer(v);
    while (!queue.empty()) {
      const auto [needed, v] = queue.top();
      queue.pop();
      if (needed != work(v)) continue;
      const Step step = eliminate(v);
      for (int i = 0; i < step.degree; ++i) offer(order_.links[step.links[i]].other(v));
    }
  }

  Step eliminate(VariableId v) {
    Step step{v, degree_[v]};
    std::ranges::copy(live_links(v), step.links.begin());
    eliminated_[v] = true;
    for (int i = 0; i < step.degree; ++i) --degree_[order_.links[step.links[i]].other(v)];
    if (step.degree == 2) {
      const Link a = order_.links[step.links[0]], b = order_.links[step.links[1]];
      const auto [result, is_new] = connect({a.other(v), b.other(v), {0, a.from(v).columns, b.from(v).columns}});
      step.result = result;
      step.merges = !is_new;
    }
    return order_.steps.emplace_back(step);
  }

  // The variables whose removal would split what is left, by Hopcroft and Tarjan's depth-first search.
  std::vector<bool> articulation_points() {
    struct Visit {
      VariableId variable;
      int next = 0;
    };
    std::vector<int> depth(eliminated_.size(), -1), low_link(eliminated_.size()), branches(eliminated_.size());
    std::vector<bool> result(eliminated_.size());
    std::vector<Visit> path;
    const auto enter = [&](VariableId v) {
      depth[v] = low_link[v] = path.size();
      live_links(v);
      path.push_back({v});
    };
    for (VariableId root = 0; root < eliminated_.size(); ++root) {
      if (!eliminated_[root] && depth[root] < 0) enter(root);
      while (!path.empty()) {
        const VariableId v = path.back().variable;
        if (path.back().next < incident_[v].size()) {
          const VariableId other = order_.links[incident_[v][path.back().next++]].other(v);
          if (depth[other] < 0) enter(other);
          low_link[v] = std::min(low_link[v], depth[other]);
          continue;
        }
        path.pop_back();
        if (path.empty()) break;
        const VariableId parent = path.back().variable;
        low_link[parent] = std::min(low_link[parent], low_link[v]);
        if (low_link[v] >= depth[parent]) result[parent] = ++branches[parent] > (parent == root ? 1 : 0);
      }
    }
    return result;
  }

  EliminationOrder order_;
  std::vector<absl::InlinedVector<LinkId, 4>> incident_;  // May still list links to variables that are gone.
  std::vector<int> degree_;
  std::vector<bool> eliminated_;
  std::vector<bool> postponed_;
  absl::flat_hash_map<std::pair<VariableId, VariableId>, LinkId> between_;
};

}  // namespace

EliminationOrder elimination_order(int variables, const std::vector<Link>& links, std::int64_t max_step_work) {
  return OrderBuilder(variables, links).run(max_step_work);
}

}  // namespace shardwright::solver
