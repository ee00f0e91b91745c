#include "api/files/cluster_file.h"

#include <set>

#include <fmt/format.h>

#include "api/files/cluster_figures.h"
#include "core/layout/mesh.h"
#include "core/support/limits.h"
#include "core/support/text.h"
#include "core/support/yaml_file.h"

namespace shardwright {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kClusterFormat = 1;

// Of the links that a file without a preset leaves out.
constexpr double kPlainHostLatency = 3e-6, kPlainNetworkLatency = 10e-6;
// How many presets may start from one another.
constexpr int kMaxPresetDepth = 8;

double read_figure(const Yaml& value, std::string_view key, const FigureRange& range) {
  const std::optional<double> number = parse_number(value.text("a number"));
  if (!number || !range.holds(*number))
    value.refuse("{} is {}; it must be {}", key, in_quotes(value.scalar), range.words);
  return *number;
}

double read_amount_of_memory(const Yaml& value, const FigureRange& range) {
  const std::string& text = value.text("an amount of memory");
  if (range.holds(0) && parse_number(text) == 0) return 0;
  return value.here([&] { return static_cast<double>(parse_bytes(text)); });
}

// `keys` are those that the map may have besides.
template <typename Owner>
Owner read_figures(const Yaml& map, const auto& figures, Owner owner, std::vector<std::string> keys = {}) {
  for (const auto& figure : figures) keys.push_back(figure.key);
  map.allow_keys(keys);
  for (const auto& figure : figures) {
    const Yaml* value = map.find(figure.key);
    if (!value) continue;
    owner.*figure.member =
        figure.is_bytes ? read_amount_of_memory(*value, figure.range) : read_figure(*value, figure.key, figure.range);
  }
  return owner;
}

Device read_device(const Yaml& map, Device device) {
  device = read_figures(map, kDeviceFigures, device, {"sustained"});
  const Yaml* sustained = map.find("sustained");
  if (!sustained) return device;
  device.sustained = read_figures(*sustained, kSustainedFigures, device.sustained.value_or(Sustained{}), {"dtypes"});
  if (const Yaml* dtypes = sustained->find("dtypes")) {
    for (const Yaml::Entry& entry : dtypes->map()) {
      const DType dtype = entry.key.here([&] { return parse_dtype(entry.key.scalar); });
      device.sustained->dtypes[dtype] = read_figure(entry.value, entry.key.scalar, kMultipleRange);
    }
  }
  return device;
}

// What another link takes from the default one. Hops and shares belong to the network alone.
Link plain_link(const Link& link) { return {link.bandwidth, link.latency}; }

void read_links(const Yaml& map, Cluster& cluster) {
  if (const Yaml* link = map.find("default")) cluster.link = read_figures(*link, kLinkFigures, cluster.link);
  for (const auto& [axis, link] : map.entries) {
    if (axis.scalar != "default")
      cluster.axis_links[axis.scalar] = read_figures(link, kLinkFigures, plain_link(cluster.link));
  }
}

void read_host(const Yaml& map, Cluster& cluster) {
  map.allow_keys({"devices", "link"});
  const Yaml *devices = map.find("devices"), *link = map.find("link");
  if (!cluster.pools_ports) {  // No preset has given a host to change.
    if (!devices || !link) map.refuse("`host` needs `devices` and `link`");
    cluster.host_link = plain_link(cluster.link);
    cluster.pools_ports = true;
  }
  if (devices) {
    cluster.host_devices = parse_integer(devices->text("a number")).value_or(0);
    if (cluster.host_devices < 1 || cluster.host_devices > kMaxDevices)
      devices->refuse("a host cannot have {} devices", in_quotes(devices->scalar));
  }
  if (link) cluster.host_link = read_figures(*link, kLinkFigures, cluster.host_link);
}

Cluster changed_by(const Yaml& file, Cluster cluster) {
  if (const Yaml* device = file.find("device")) cluster.device = read_device(*device, cluster.device);
  if (const Yaml* links = file.find("links")) read_links(*links, cluster);
  if (const Yaml* host = file.find("host")) read_host(*host, cluster);
  if (const Yaml* runtime = file.find("runtime"))
    cluster.runtime = read_figures(*runtime, kRuntimeFigures, cluster.runtime);
  return cluster;
}

class ClusterReader {
 public:
  explicit ClusterReader(const fs::path& prefix) : folder_(prefix / "share/shardwright/clusters") {}

  std::set<std::string> presets() const {
    std::set<std::string> names;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) names.insert(entry.path().stem());
    return names;
  }

  Cluster preset(const std::string& name, int depth = 0) const {
    const Yaml file = read_yaml(folder_ / (name + ".yaml"));
    return name == kDefaultCluster ? changed_by(file, {}) : read(file, depth);
  }

  Cluster read(const Yaml& file, int depth = 0) const {
    if (file.kind == Yaml::Kind::null)
      refuse("{} is empty; describe the cluster, or name one to start from, as `preset: {}`", *file.file,
             kDefaultCluster);
    if (const Yaml* version = file.find("version"); version && parse_integer(version->text()) != kClusterFormat) {
      version->refuse("the file is of version {}, and this release reads version {}", version->scalar, kClusterFormat);
    }
    file.allow_keys({"version", "preset", "device", "host", "links", "runtime"});
    const Yaml* base = file.find("preset");
    // Without a preset, a file that describes the links describes all of them.
    if (!base) return changed_by(file, stated_peaks(!file.find("links")));
    const std::string& name = base->text("the name of a preset");
    if (const std::set<std::string> names = presets(); !names.contains(name))
      base->refuse("{} is not one of the presets: {}", in_quotes(name), fmt::join(names, ", "));
    if (depth == kMaxPresetDepth) base->refuse("the preset {} starts from itself", in_quotes(name));
    return changed_by(file, preset(name, depth + 1));
  }

 private:
  Cluster stated_peaks(bool with_host) const {
    const Cluster fitted = preset(kDefaultCluster);
    Cluster cluster{.device = {fitted.device.flops, fitted.device.bandwidth, fitted.device.memory},
                    .link = {fitted.link.bandwidth, kPlainNetworkLatency}};
    if (with_host) {
      cluster.host_devices = fitted.host_devices;
      cluster.host_link = {fitted.host_link.bandwidth, kPlainHostLatency};
    }
    return cluster;
  }

  fs::path folder_;
};

}  // namespace

Cluster described_cluster(const Yaml& description, const fs::path& prefix) {
  Cluster cluster = ClusterReader(prefix).read(description);
  cluster.name = "described by the caller";
  return cluster;
}

Cluster load_cluster(const std::string& name, const fs::path& prefix) {
  const ClusterReader reader(prefix);
  const std::set<std::string> names = reader.presets();
  if (std::error_code error; !names.contains(name) && !fs::exists(name, error)) {
    refuse("the cluster {} is neither a file nor one of the presets: {}", in_quotes(name), fmt::join(names, ", "));
  }
  Cluster cluster = names.contains(name) ? reader.preset(name) : reader.read(read_yaml(name));
  cluster.name = names.contains(name) ? name + " (built in)" : name;
  return cluster;
}

std::vector<std::string> unused_links(const Cluster& cluster, const Mesh& mesh) {
  std::vector<std::string> names{"default"}, warnings;
  for (const Mesh::Named& axis : mesh.named()) names.push_back(axis.name);
  for (const auto& [axis, link] : cluster.axis_links) {
    if (std::ranges::count(names, axis) > 0) continue;
    warnings.push_back(fmt::format("{} has a link for the axis {}, which the mesh {} lacks{}", cluster.name,
                                   in_quotes(axis), mesh.text(), axis.size() > 2 ? suggestion(axis, names) : ""));
  }
  return warnings;
}

}  // namespace shardwright
