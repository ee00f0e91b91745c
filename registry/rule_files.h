// The YAML rules of a set of files, with what each inherits by `like`.
#pragma once

#include <deque>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/rules/compiled_rule.h"
#include "registry/rule_header.h"

namespace shardwright {

class RuleFiles;

// One entry of a file, parsed and compiled when that is first needed. Threads may share it.
class WrittenRule {
 public:
  WrittenRule(const RuleFiles& files, std::string file, RuleHeader header, std::optional<Yaml> keys = std::nullopt)
      : files_(files), file_(std::move(file)), header_(std::move(header)), keys_(std::move(keys)) {}

  const std::string& file() const { return file_; }
  const RuleHeader& header() const { return header_; }
  const Yaml& keys() const;
  const std::shared_ptr<const CompiledRule>& compiled() const;

 private:
  const RuleFiles& files_;
  std::string file_;
  RuleHeader header_;
  mutable std::mutex keys_mutex_;
  mutable std::optional<Yaml> keys_;
  mutable std::mutex compiled_mutex_;
  mutable std::shared_ptr<const CompiledRule> compiled_;
};

class RuleFiles {
 public:
  // `like` looks among these files first, and then in `base`. Files with a base are a user's, and are parsed at once.
  RuleFiles(const std::vector<std::filesystem::path>& files, std::shared_ptr<const RuleFiles> base);
  RuleFiles(const RuleFiles&) = delete;
  RuleFiles& operator=(const RuleFiles&) = delete;

  const std::deque<WrittenRule>& entries() const { return entries_; }
  // Those that have nothing but comments.
  const std::vector<std::string>& empty_files() const { return empty_files_; }
  Yaml with_inherited_keys(const WrittenRule& rule, int depth = 0) const;

 private:
  void add_parsed(Yaml all);

  std::shared_ptr<const RuleFiles> base_;
  std::deque<std::string> texts_;  // Which the headers point into.
  std::deque<WrittenRule> entries_;
  std::vector<std::string> empty_files_;
};

}  // namespace shardwright
