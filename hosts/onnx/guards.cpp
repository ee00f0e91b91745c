#include "hosts/onnx/guards.h"

#include <algorithm>

namespace shardwright::onnx {

bool put_guards_last(proto::Graph& graph, const NameSet& guards, std::string_view collective_domain) {
  const auto is_other = [&](const proto::Node* node) {
    return node->output().empty() || !guards.contains(node->output(0));
  };
  auto first = graph.mutable_node()->pointer_begin();
  const auto end = graph.mutable_node()->pointer_end();
  const auto reorder_up_to = [&](auto last) { std::reverse(std::stable_partition(first, last, is_other), last); };
  bool has_collective = false;
  for (auto node = first; node != end; ++node) {
    bool communicates = (*node)->domain() == collective_domain;
    for_each_subgraph(**node, [&](proto::Graph& body) {
      if (put_guards_last(body, guards, collective_domain)) communicates = true;
    });
    if (!communicates) continue;
    reorder_up_to(node);
    first = node + 1;
    has_collective = true;
  }
  reorder_up_to(end);
  return has_collective;
}

}  // namespace shardwright::onnx
