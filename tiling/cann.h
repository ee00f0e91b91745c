// The bridge to CANN's tiling registry, libregister.so. It has been run against a stand-in only, never against CANN.
#pragma once

#include <string>

#include "tiling/node.h"
#include "tiling/tiler.h"

namespace shardwright::tiling {

// `folder` is the toolkit's root, or the folder that holds the library. It is loaded once, and stays loaded.
RunInfo tile_with_cann(const Node& node, const std::string& folder, const std::string& soc);

}  // namespace shardwright::tiling
