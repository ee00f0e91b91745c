#include "hosts/onnx/module_path.h"

#include <algorithm>
#include <string_view>

namespace shardwright::onnx {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

// As rfind(), which would compare the whole separator at every place.
std::size_t find_last(std::string_view text, std::string_view separator) {
  return std::ranges::find_end(text, separator).begin() - text.begin();
}

// The last part names the operation, and the one before it the innermost module.
std::string_view last_but_one(std::string_view text, std::string_view separator) {
  const std::size_t end = find_last(text, separator);
  if (end == text.size()) return {};
  text = text.substr(0, end);
  const std::size_t start = find_last(text, separator);
  return start == text.size() ? text : text.substr(start + separator.size());
}

// "['', 'model', 'model.fc', 'linear']"
std::string_view from_name_scopes(std::string_view text) {
  const std::string_view scope = last_but_one(text, "', '");
  return scope.starts_with("['") ? scope.substr(2) : scope;
}

// ": Net/model: Body/model.fc: torch.nn.Linear/linear: aten.linear.default"
std::string_view from_namespace(std::string_view text) {
  const std::string_view scope = last_but_one(text, "/");
  return scope.substr(0, scope.find(':'));
}

// "/model/layer1/layer1.0/fc/Gemm", where the child of a Sequential repeats its parent's name.
std::string from_node_name(std::string_view name) {
  if (!name.starts_with('/')) return {};
  std::string path;
  std::string_view parent;
  for (std::size_t start = 1, end = 0; (end = name.find('/', start)) != kNowhere; start = end + 1) {
    const std::string_view part = name.substr(start, end - start);
    if (!parent.empty() && part.starts_with(parent) && part.substr(parent.size()).starts_with('.')) {
      path += part.substr(parent.size());
    } else {
      path.append(path.empty() ? "" : ".").append(part);
    }
    parent = part;
  }
  return path;
}

}  // namespace

std::string module_path(const proto::Node& node) {
  const std::string* name_space = nullptr;
  for (const proto::Entry& entry : node.metadata_props()) {
    if (entry.key() == "pkg.torch.onnx.name_scopes") return std::string(from_name_scopes(entry.value()));
    if (entry.key() == "namespace") name_space = &entry.value();
  }
  return name_space != nullptr ? std::string(from_namespace(*name_space)) : from_node_name(node.name());
}

}  // namespace shardwright::onnx
