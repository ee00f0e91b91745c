// Where a CANN toolkit keeps its libraries, and the order in which its own compiler loads them. The first tiler that
// registers for an operator wins, so a user's come before a vendor's, and those before CANN's own.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace shardwright::tiling {

struct TilerLibrary {
  std::filesystem::path path;
  bool is_announced = true;  // The registry must be told of it; the oldest kind registers as it loads.
};

std::optional<std::filesystem::path> registry_library(const std::filesystem::path& toolkit);

// The library through which the compiler names the chip that it compiles for. Older releases have none.
std::optional<std::filesystem::path> platform_library(const std::filesystem::path& toolkit);

// Those that exist. `custom` is the value of ASCEND_CUSTOM_OPP_PATH.
std::vector<TilerLibrary> tiler_libraries(const std::filesystem::path& opp, const std::string& custom);

}  // namespace shardwright::tiling
