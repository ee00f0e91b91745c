#include "hosts/mindir/scope.h"

namespace shardwright::mindir {

std::string module_path(std::string_view scope) {
  std::string path;
  for (std::size_t end = 0; (end = scope.find('/')) != std::string_view::npos; scope.remove_prefix(end + 1)) {
    // A cell is its attribute's name and its class. Other parts, such as "Default", have no class.
    const std::size_t dash = scope.substr(0, end).rfind('-');
    if (dash != std::string_view::npos) path.append(path.empty() ? "" : ".").append(scope.substr(0, dash));
  }
  return path;
}

std::string result_name(std::string_view scope) {
  std::string name = module_path(scope);
  return name.append(name.empty() ? "" : ".").append(scope.substr(scope.rfind('/') + 1));
}

}  // namespace shardwright::mindir
