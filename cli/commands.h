// The subcommands. main.cpp turns the arguments into these structs; each function returns the exit status.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/files/cluster_file.h"
#include "registry/registry.h"

namespace shardwright::cli {

// Exit statuses.
inline constexpr int kDone = 0;
inline constexpr int kFaultFound = 1;
inline constexpr int kRefused = 2;
inline constexpr int kBug = 70;

using Words = std::vector<std::string>;

// The options that every subcommand takes.
struct CommonOptions {
  Sources sources;
  std::string cluster = kDefaultCluster;
  std::optional<std::string> cann;
  bool json = false;
  bool verbose = false;

  Registry load_registry() const;  // And prints its warnings.
  Cluster load_cluster() const { return shardwright::load_cluster(cluster, install_prefix()); }
};

struct ModelOptions {
  std::string path;
  Words dims;
};

struct PlanOptions {
  ModelOptions model;
  std::string mesh;
  std::optional<std::int64_t> devices;
  std::optional<std::string> recipe;
  std::string from;
  Words dynamic;
  Words carry;
  Words pins;
  Words pin_files;
  std::string memory;
  std::optional<double> seconds;
  bool train = false;
  std::string optimizer = "adam";
  Words frozen;
  std::string recompute;  // Empty if it is not given.
  std::optional<int> microbatches;
  std::string output;
  std::string emit;
  std::string report;
  std::string step;
  std::optional<std::string> soc;
};

struct ExplainOptions {
  std::string plan;
  std::string name;
  std::string model;
};

// An operator call, as `op` takes it.
struct CallOptions {
  std::string op;
  Words inputs;
  Words attributes;
  int opset = 0;
  std::optional<int> devices;
  std::optional<int> stages;
  std::optional<int> rank;
  std::string strategy;
};

struct OpOptions {
  CallOptions call;
  std::string mesh;
  Words layouts;
};

struct ReshardOptions {
  std::string shape;
  std::string mesh;
  std::string from;
  std::string to;
};

struct SolveOptions {
  std::string path;
  std::optional<double> seconds;
  int threads = 2;
};

int plan(const CommonOptions& common, const PlanOptions& options);
int explain(const CommonOptions& common, const ExplainOptions& options);
int tensors(const CommonOptions& common, const ModelOptions& options);
int op(const CommonOptions& common, const OpOptions& options);
int reshard(const CommonOptions& common, const ReshardOptions& options);
int query(const CommonOptions& common);
int list_rules(const CommonOptions& common);
int show_rule(const CommonOptions& common, const std::string& op);
int check_rules(const CommonOptions& common);
int list_examples(const CommonOptions& common, const std::string& only);
int trials(const CommonOptions& common);
int solve(const CommonOptions& common, const SolveOptions& options);

}  // namespace shardwright::cli
