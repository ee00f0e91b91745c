// A rule's `window`, for one call. sliding_window.h has what a rank then reads.
#pragma once

#include "core/rules/matched_call.h"

namespace shardwright {

// After the inputs are mapped, and before the outputs are: from here on each of the window's factors counts the
// positions of the output.
void bind_window(MatchedCall& matched, const CompiledRule::Window& window);

}  // namespace shardwright
