#pragma once

#include <string_view>

#include "hosts/onnx/scopes.h"

namespace shardwright::onnx {

// Nothing reads a guard's result, and of such nodes ONNX Runtime runs the last first. So each guard, known by its
// result, goes just before the next collective or to the end of its graph. It then fails, with its own message, before
// a kernel does that relies on it. Returns whether the graph has a collective, at any depth.
bool put_guards_last(proto::Graph& graph, const NameSet& guards, std::string_view collective_domain);

}  // namespace shardwright::onnx
