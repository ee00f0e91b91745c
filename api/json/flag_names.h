#pragma once

#include <string>
#include <string_view>

namespace shardwright {

// The engine's messages name a setting by its flag. This words one for a caller through JSON, C or Python, who has no
// command line: "give it one with --dim batch=N" becomes "give it one with `dims` batch=N".
std::string without_flags(std::string_view message);

}  // namespace shardwright
