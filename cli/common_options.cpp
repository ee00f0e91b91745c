#include <spdlog/spdlog.h>

#include "cli/commands.h"

namespace shardwright::cli {

Registry CommonOptions::load_registry() const {
  Registry registry(Sources::built_in(), sources.with_environment());
  for (const std::string& warning : registry.warnings()) spdlog::warn("{}", warning);
  return registry;
}

}  // namespace shardwright::cli
