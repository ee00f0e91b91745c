// From an operator's name to its rule, whether that is YAML or a plugin.
//
//   const Registry registry(Sources::built_in(), {.rules = {"mine.yaml"}});
//   const FactorMap map = registry.resolve("MatMul", "onnx").rule->bind(call);
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "registry/plugin_library.h"

namespace shardwright {

class RuleFiles;
class WrittenRule;

// Files, or folders of them.
struct Sources {
  std::vector<std::filesystem::path> rules;
  std::vector<std::filesystem::path> plugins;

  // Those that ship with the engine.
  static Sources built_in(const std::filesystem::path& prefix = install_prefix());
  // With those that SHARDWRIGHT_RULES and SHARDWRIGHT_PLUGINS list, separated by colons.
  Sources with_environment() const;
};

// A user's rules are compiled at once, and a built-in one when it is first used. Otherwise it does not change once
// made, so threads may share it.
class Registry {
 public:
  struct Entry {
    std::string op;
    std::shared_ptr<const Rule> rule;
    std::shared_ptr<const WrittenRule> yaml;  // Null for a plugin.
    std::string file;
    int line = 0;  // Of a YAML rule.
    bool built_in = false;
    std::shared_ptr<const WrittenRule> plugin_examples;

    std::string place() const;
  };

  // A user's rule or plugin wins over a built-in one. Two of either kind for one operator are refused.
  Registry(const Sources& built_in, const Sources& user);

  const Entry* find(std::string_view op) const;
  // Also takes a bare name such as "MatMul", if `dialect` has it or only one dialect does. Refuses an operator without
  // a rule as "unknown_operator".
  const Entry& resolve(std::string_view name, std::string_view dialect = "") const;
  const std::map<std::string, Entry, std::less<>>& entries() const { return entries_; }

  // For the host to pass on.
  const std::vector<std::string>& warnings() const { return warnings_; }

  // The plugins' capabilities of that name for `op` or for "*", the user's first, and within each `op` before "*".
  std::vector<const sw_capability*> capabilities(std::string_view name, std::string_view op) const;

 private:
  void add(Entry entry);
  void add_rules(const std::shared_ptr<const RuleFiles>& files, bool built_in);
  void add_plugin_examples(const std::shared_ptr<const RuleFiles>& files);
  void add_plugins(const Sources& sources, bool built_in);

  std::map<std::string, Entry, std::less<>> entries_;
  std::vector<PluginLibrary> built_in_plugins_;
  std::vector<PluginLibrary> user_plugins_;
  std::vector<std::string> warnings_;
};

}  // namespace shardwright
