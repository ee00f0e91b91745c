#include "tiling/cann.h"

#include <array>
#include <cstdlib>
#include <filesystem>
#include <mutex>

#include <boost/compute/detail/sha1.hpp>
#include <dlfcn.h>

#include "tiling/cann_libraries.h"
#include "tiling/failure.h"
#include "tiling/node_json.h"

namespace shardwright::tiling {
namespace {

namespace fs = std::filesystem;

using Text = const char*;
using Timings = std::uint64_t*;

// What CANN's own caller gives.
constexpr std::size_t kResultBytes = std::size_t{64} << 10;

// The entry points, newest first. A release has some of them.
struct Registry {
  Text (*with_status)(Text, Text, Text, Text, Text, Text, char*, std::size_t, Timings, Text) = nullptr;
  int (*with_extra)(Text, Text, Text, Text, Text, Text, char*, std::size_t, Timings, Text) = nullptr;
  int (*with_attributes)(Text, Text, Text, Text, Text, Text, char*, std::size_t, Timings) = nullptr;
  int (*oldest)(Text, Text, Text, Text, char*, std::size_t, Text, Timings) = nullptr;
  std::string soc;   // That CANN was told, if any.
  std::string hint;  // For a failure's message, if no library of tilers was found.
};

// Global, since the libraries of tilers register through the registry's symbols.
void* open_library(const fs::path& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL);
  if (library == nullptr) refuse("cannot load CANN's {}: {}", path.filename().string(), dlerror());
  return library;
}

template <typename Function>
bool find_symbol(void* library, Text name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

// Whether there were any.
bool load_tilers(void* registry, const fs::path& opp) {
  void (*save_to_registry)(Text) = nullptr;
  find_symbol(registry, "TbeLoadSoAndSaveToRegistry", save_to_registry);
  const char* custom = std::getenv("ASCEND_CUSTOM_OPP_PATH");
  const std::vector<TilerLibrary> libraries = tiler_libraries(opp, custom != nullptr ? custom : "");
  for (const auto& [path, is_announced] : libraries) {
    open_library(path);
    if (is_announced && save_to_registry != nullptr) save_to_registry(path.c_str());
  }
  return !libraries.empty();
}

// The registry takes no chip with a call: it asks the platform, which the compiler sets once. Whether it could be set.
bool name_soc(const fs::path& folder, const std::string& soc) {
  const std::optional<fs::path> path = soc.empty() ? std::nullopt : platform_library(folder);
  if (!path) return false;
  int (*set_soc)(Text soc, Text core_type, Text cores, Text l1_fusion) = nullptr;
  if (!find_symbol(open_library(fs::absolute(*path)), "ASCInitSocSpec", set_soc))
    refuse("{} has no ASCInitSocSpec, so CANN cannot be told the SoC", path->string());
  if (set_soc(soc.c_str(), "AiCore", "", "") != 0) refuse("CANN does not take the SoC '{}'", soc);
  return true;
}

Registry load_registry(const fs::path& folder, const std::string& soc) {
  const auto path = registry_library(folder);
  if (!path) refuse("CANN's libregister.so is neither in '{}' nor in its lib64", folder.string());
  void* library = open_library(fs::absolute(*path));
  Registry registry;
  if (!find_symbol(library, "DoOpTilingForCompile", registry.with_status) &&
      !find_symbol(library, "OpTilingForCompile", registry.with_extra) &&
      !find_symbol(library, "TbeOpTilingPyInterface", registry.with_attributes) &&
      !find_symbol(library, "TbeOpTilingPyInterfaceEx2", registry.oldest)) {
    refuse("{} has none of CANN's tiling entry points, such as DoOpTilingForCompile", path->string());
  }
  if (name_soc(folder, soc)) registry.soc = soc;
  const char* variable = std::getenv("ASCEND_OPP_PATH");
  const fs::path opp = variable != nullptr ? fs::path(variable) : folder / "opp";
  if (!load_tilers(library, opp)) {
    registry.hint = fmt::format("; no liboptiling.so was found under '{}', so set ASCEND_OPP_PATH", opp.string());
  }
  return registry;
}

const Registry& registry_in(const std::string& folder, const std::string& soc) {
  static std::mutex mutex;
  static ByName<Registry> loaded;
  const std::lock_guard lock(mutex);
  if (const auto found = loaded.find(folder); found != loaded.end()) return found->second;
  return loaded.emplace(folder, load_registry(folder, soc)).first->second;
}

// What went wrong, if anything did.
std::optional<std::string> ask(const Registry& registry, const Node& node, char* result) {
  const CannArguments json = cann_arguments(node);
  const std::string info(*node.compile_info);
  const std::string hash = boost::compute::detail::sha1(info);
  const Text type = node.signature->type.c_str();
  std::array<std::uint64_t, 3> timings{};
  const auto call = [&](auto* function, auto... extra) {
    return function(type, info.c_str(), hash.c_str(), json.inputs.c_str(), json.outputs.c_str(),
                    json.attributes.c_str(), result, kResultBytes, timings.data(), extra...);
  };
  if (registry.with_status != nullptr) {
    const Text status = call(registry.with_status, json.extra.c_str());
    return cann_error(status != nullptr ? status : "");
  }
  int outcome = 0;
  if (registry.with_extra != nullptr) {
    outcome = call(registry.with_extra, json.extra.c_str());
  } else if (registry.with_attributes != nullptr) {
    outcome = call(registry.with_attributes);
  } else {
    outcome = registry.oldest(type, info.c_str(), json.inputs.c_str(), json.outputs.c_str(), result, kResultBytes,
                              hash.c_str(), timings.data());
  }
  if (outcome == 1) return std::nullopt;
  return "this release gives no reason, but its log may";
}

}  // namespace

RunInfo tile_with_cann(const Node& node, const std::string& folder, const std::string& soc) {
  const Registry& registry = registry_in(folder, soc);
  if (!registry.soc.empty() && registry.soc != soc)
    refuse("CANN keeps its first SoC, {}, for as long as the process lives, and cannot tile for '{}'", registry.soc,
           soc);
  if (!node.compile_info) refuse("CANN needs the compile info that its kernel compiler made (--compile-info FILE)");
  std::vector<char> result(kResultBytes + 1);  // The last byte ends an answer that fills the buffer.
  if (const auto error = ask(registry, node, result.data())) {
    refuse("CANN could not tile {}: {}{}", node.signature->type, *error, registry.hint);
  }
  return cann_run_info(result.data());
}

}  // namespace shardwright::tiling
