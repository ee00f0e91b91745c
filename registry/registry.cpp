#include "registry/registry.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <shardwright/shard.h>

#include "core/rules/yaml_rule.h"
#include "core/support/text.h"
#include "registry/rule_files.h"

namespace shardwright {
namespace {

namespace fs = std::filesystem;

// A folder stands for its files with those extensions, in order of name. A file that is named twice counts once.
std::vector<fs::path> files_in(const std::vector<fs::path>& paths, const std::set<std::string>& extensions) {
  std::vector<fs::path> files;
  for (const fs::path& path : paths) {
    std::error_code error;
    if (!fs::exists(path, error)) refuse("{} does not exist", path.string());
    if (!fs::is_directory(path, error)) {
      files.push_back(path);
      continue;
    }
    std::set<fs::path> found;
    for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
      const bool hidden = entry.path().filename().string().starts_with('.');
      if (!hidden && extensions.contains(absl::AsciiStrToLower(entry.path().extension().string())))
        found.insert(entry.path());
    }
    if (error) refuse("cannot read the folder {}: {}", path.string(), error.message());
    files.insert(files.end(), found.begin(), found.end());
  }
  std::set<fs::path> seen;
  std::erase_if(files, [&](const fs::path& file) {
    std::error_code error;
    const fs::path real = fs::canonical(file, error);
    return !error && !seen.insert(real).second;
  });
  return files;
}

void append_listed(std::vector<fs::path>& paths, const char* variable) {
  const char* list = std::getenv(variable);
  for (const std::string& path : std::vector<std::string>(absl::StrSplit(list ? list : "", ':', absl::SkipEmpty()))) {
    paths.emplace_back(path);
  }
}

// "MatMul" is the bare name of "onnx.MatMul", and "mm" and "mm.default" are those of "aten.mm.default".
bool has_bare_name(std::string_view op, std::string_view name) {
  const std::string dotted = fmt::format(".{}", name);
  return op.ends_with(dotted) || op.ends_with(dotted + ".default");
}

}  // namespace

Sources Sources::built_in(const fs::path& prefix) {
  return {{prefix / "share/shardwright/rules"}, {prefix / "lib/shardwright/plugins"}};
}

Sources Sources::with_environment() const {
  Sources all = *this;
  append_listed(all.rules, "SHARDWRIGHT_RULES");
  append_listed(all.plugins, "SHARDWRIGHT_PLUGINS");
  return all;
}

std::string Registry::Entry::place() const { return yaml ? fmt::format("{}:{}", file, line) : file; }

Registry::Registry(const Sources& built_in, const Sources& user) {
  const std::set<std::string> extensions{".yaml", ".yml"};
  const auto shipped = std::make_shared<const RuleFiles>(files_in(built_in.rules, extensions), nullptr);
  const auto own = std::make_shared<const RuleFiles>(files_in(user.rules, extensions), shipped);
  for (const auto& files : {shipped, own}) {
    add_rules(files, files == shipped);
    add_plugins(files == shipped ? built_in : user, files == shipped);
    add_plugin_examples(files);
  }
  // Not a refusal, since a folder of rules may rightly have a file whose rules are all commented out.
  for (const std::string& file : own->empty_files())
    warnings_.push_back(fmt::format("{} is empty; if no rules are meant, write []", file));
}

void Registry::add_rules(const std::shared_ptr<const RuleFiles>& files, bool built_in) {
  for (const WrittenRule& rule : files->entries()) {
    if (rule.header().for_plugin) continue;
    if (!built_in) rule.compiled();
    const std::shared_ptr<const WrittenRule> written(files, &rule);
    for (const std::string& op : rule.header().ops)
      add({op, make_rule([written] { return written->compiled(); }, op), written, rule.file(), rule.header().line,
           built_in});
  }
}

void Registry::add_plugin_examples(const std::shared_ptr<const RuleFiles>& files) {
  for (const WrittenRule& examples : files->entries()) {
    if (!examples.header().for_plugin) continue;
    for (const std::string& op : examples.header().ops) {
      if (const auto found = entries_.find(op); found != entries_.end())
        found->second.plugin_examples = {files, &examples};
    }
  }
}

void Registry::add_plugins(const Sources& sources, bool built_in) {
  for (const fs::path& file : files_in(sources.plugins, {".so"})) {
    const PluginLibrary& library = (built_in ? built_in_plugins_ : user_plugins_).emplace_back(load_plugin(file));
    for (const sw_capability* capability : library.capabilities) {
      if (capability->name != std::string_view(SW_SHARD)) continue;
      add({capability->op, make_rule(library, *capability), nullptr, file.string(), 0, built_in});
    }
  }
}

void Registry::add(Entry entry) {
  Entry& known = entries_[entry.op];
  if (known.rule && known.built_in == entry.built_in) {
    refuse("{}: {} already has a rule, at {}", entry.place(), entry.op, known.place());
  }
  known = std::move(entry);
}

const Registry::Entry* Registry::find(std::string_view op) const {
  const auto found = entries_.find(op);
  return found == entries_.end() ? nullptr : &found->second;
}

const Registry::Entry& Registry::resolve(std::string_view name, std::string_view dialect) const {
  if (const Entry* entry = find(name)) return *entry;
  if (const Entry* entry = find(fmt::format("{}.{}", dialect, name))) return *entry;
  std::vector<std::string> meanings, known;
  for (const auto& [op, entry] : entries_) {
    if (dialect.empty() && has_bare_name(op, name)) meanings.push_back(op);
    const bool bare = name.find('.') == std::string_view::npos;
    if (!bare || op.starts_with(dialect)) known.push_back(bare ? op.substr(op.find('.') + 1) : op);
  }
  if (meanings.size() == 1) return *find(meanings[0]);
  if (meanings.size() > 1) {
    throw Refusal(fmt::format("{} could be {}; write the full name", in_quotes(name), fmt::join(meanings, " or ")),
                  "ambiguous_operator");
  }
  const std::string full =
      dialect.empty() || name.find('.') != name.npos ? std::string(name) : fmt::format("{}.{}", dialect, name);
  throw Refusal(fmt::format("the operator {} has no rule{}", in_quotes(full), suggestion(name, known)),
                "unknown_operator");
}

std::vector<const sw_capability*> Registry::capabilities(std::string_view name, std::string_view op) const {
  std::vector<const sw_capability*> found;
  for (const auto* libraries : {&user_plugins_, &built_in_plugins_}) {
    for (const std::string_view wanted : {op, std::string_view("*")}) {
      for (const PluginLibrary& library : *libraries) {
        std::ranges::copy_if(library.capabilities, std::back_inserter(found),
                             [&](const sw_capability* each) { return each->name == name && each->op == wanted; });
      }
      if (op == "*") break;
    }
  }
  return found;
}

}  // namespace shardwright
