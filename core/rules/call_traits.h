// The keys of a rule that change no result: flops, what training saves, MindSpore's conventions, and paired factors.
#pragma once

#include <string_view>

#include "core/rules/matched_call.h"

namespace shardwright {

// For each of the call's outputs, its name in the rule's `out`.
using OutputNames = absl::InlinedVector<std::string_view, 2>;

// Adds them to a map that has its outputs. Returns the rule's `density`, by which to scale the completed map's flops.
double add_traits(MatchedCall& matched, std::string_view op, const OutputNames& output_names);

}  // namespace shardwright
