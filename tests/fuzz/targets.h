// The product's readers, each given arbitrary bytes and then put to work on what it read.
#pragma once

#include <string>
#include <string_view>

namespace shardwright {

// `target` is layout, rules, pins, cluster, query, plan, recipe, onnx or mindir. Returns the message of a refusal, or
// nothing if the bytes were taken. Any other exception is a fault.
std::string try_input(std::string_view target, std::string_view bytes);

}  // namespace shardwright
