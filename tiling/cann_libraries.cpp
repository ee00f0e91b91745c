#include "tiling/cann_libraries.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include <sys/utsname.h>

namespace shardwright::tiling {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> first_existing(std::initializer_list<fs::path> paths) {
  for (const fs::path& path : paths) {
    if (fs::exists(path)) return path;
  }
  return std::nullopt;
}

std::vector<std::string> listed(const std::string& text, char separator) {
  std::vector<std::string> items;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream >> std::ws, item, separator);) {
    item.erase(item.find_last_not_of(" \t\r") + 1);
    if (!item.empty() && std::ranges::count(items, item) == 0) items.push_back(item);
  }
  return items;
}

// The folders that hold an "ai_core", in order of priority.
std::vector<fs::path> custom_packages(const fs::path& opp, const std::string& custom) {
  std::vector<fs::path> packages;
  for (const std::string& folder : listed(custom, ':')) packages.push_back(fs::path(folder) / "op_impl");
  std::string priority;  // "load_priority=first,second"
  if (std::ifstream config(opp / "vendors/config.ini"); std::getline(config, priority)) {
    for (const std::string& vendor : listed(priority.substr(priority.find('=') + 1), ','))
      packages.push_back(opp / "vendors" / vendor / "op_impl");
  } else {
    packages.push_back(opp / "op_impl/custom");
  }
  return packages;
}

std::vector<fs::path> host_libraries(const fs::path& tbe, const fs::path& platform) {
  const fs::path tiling = tbe / "op_tiling" / platform;
  if (const auto master = first_existing({tiling / "libopmaster_rt.so", tiling / "libopmaster_rt2.0.so"}))
    return {*master};
  std::vector<fs::path> paths;
  if (const fs::path host = tbe / "op_host" / platform; fs::is_directory(host)) {
    for (const fs::directory_entry& entry : fs::directory_iterator(host)) {
      if (entry.path().extension() == ".so") paths.push_back(entry.path());
    }
  }
  // The legacy library has older tilers for operators that the others have too.
  std::ranges::sort(paths, {},
                    [](const fs::path& path) { return std::pair(path.filename() == "libophost_legacy.so", path); });
  return paths;
}

}  // namespace

std::optional<fs::path> registry_library(const fs::path& toolkit) {
  return first_existing({toolkit / "libregister.so", toolkit / "lib64/libregister.so"});
}

std::optional<fs::path> platform_library(const fs::path& toolkit) {
  constexpr const char* kName = "libasc_platform.so";
  if (auto beside = first_existing({toolkit / kName, toolkit / "lib64" / kName})) return beside;
  std::error_code absent;
  for (const fs::path& path :
       fs::recursive_directory_iterator(toolkit / "python/site-packages/asc_op_compile_base", absent)) {
    if (path.filename() == kName) return path;
  }
  return std::nullopt;
}

std::vector<TilerLibrary> tiler_libraries(const fs::path& opp, const std::string& custom) {
  std::vector<TilerLibrary> libraries;
  for (const fs::path& package : custom_packages(opp, custom)) {
    if (const auto path = first_existing({package / "ai_core/tbe/op_tiling/liboptiling.so"}))
      libraries.push_back({*path});
  }
  const auto tbe = first_existing({opp / "built-in/op_impl/ai_core/tbe", opp / "op_impl/built-in/ai_core/tbe"});
  if (!tbe) return libraries;
  utsname machine{};
  uname(&machine);
  const fs::path platform = fs::path("lib/linux") / machine.machine;
  if (const auto classic =
          first_existing({*tbe / "op_tiling/liboptiling.so", *tbe / "op_tiling" / platform / "liboptiling.so"}))
    libraries.push_back({*classic, false});
  for (const fs::path& path : host_libraries(*tbe, platform)) libraries.push_back({path});
  return libraries;
}

}  // namespace shardwright::tiling
