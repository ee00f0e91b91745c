#include "registry/rule_files.h"

#include <algorithm>
#include <array>

#include "core/support/limits.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

constexpr std::int64_t kRuleFormat = 1;

// A file is a list of rules. One written for a later format says so in a first entry, `- version: 2`.
bool is_version_entry(const Yaml& entry) {
  const Yaml* version = entry.find("version");
  if (!version || entry.entries.size() > 1) return false;
  if (parse_integer(version->text()) != kRuleFormat) {
    version->refuse("the rules are of version {}, and this release reads version {}", version->scalar, kRuleFormat);
  }
  return true;
}

RuleHeader header_of(const Yaml& entry) {
  const Yaml* plugin = entry.find("plugin");
  if (plugin) entry.allow_keys({"plugin", "examples"});
  const Yaml* ops = plugin ? plugin : entry.find("ops");
  if (const Yaml* op = ops ? nullptr : entry.find("op")) op->refuse("unknown key 'op'; did you mean 'ops'?");
  if (!ops || ops->list().empty()) entry.refuse("the rule has no `ops`");
  RuleHeader header{entry.line, plugin != nullptr};
  for (const Yaml& op : ops->list()) {
    if (op.text("an operator's name").find('.') == std::string::npos) {
      op.refuse("{} lacks its dialect; write it like onnx.{}", in_quotes(op.scalar), op.scalar);
    }
    header.ops.push_back(op.scalar);
  }
  return header;
}

// A built-in rule's `saves`, `density`, `keeps_mask` and `paired` use its own names and flops. A user's rule that
// restates those does not inherit them, or a file that was valid before the built-in rule had them would be refused.
bool is_outdated(std::string_view inherited_key, const Yaml& own) {
  if (std::ranges::count(std::array{"saves", "density", "keeps_mask", "paired"}, inherited_key) == 0) return false;
  constexpr std::array kRestating{"args", "let", "in", "sizes", "out", "flops"};
  return std::ranges::any_of(kRestating, [&](const char* key) { return own.find(key) != nullptr; });
}

}  // namespace

const Yaml& WrittenRule::keys() const {
  const std::scoped_lock lock(keys_mutex_);
  // Leading blank lines make errors give the entry's line in the file.
  if (!keys_) keys_ = parse_yaml(std::string(header_.line - 1, '\n').append(header_.text), file_).items.at(0);
  return *keys_;
}

const std::shared_ptr<const CompiledRule>& WrittenRule::compiled() const {
  const std::scoped_lock lock(compiled_mutex_);
  if (!compiled_) compiled_ = std::make_shared<const CompiledRule>(compile_rule(files_.with_inherited_keys(*this)));
  return compiled_;
}

RuleFiles::RuleFiles(const std::vector<std::filesystem::path>& files, std::shared_ptr<const RuleFiles> base)
    : base_(std::move(base)) {
  for (const std::filesystem::path& file : files) {
    const std::string& text = texts_.emplace_back(read_small_file(file));
    std::optional<std::vector<RuleHeader>> headers = base_ ? std::nullopt : rule_headers(text);
    if (!headers) {
      add_parsed(parse_yaml(text, file.string()));
      continue;
    }
    for (RuleHeader& header : *headers) entries_.emplace_back(*this, file.string(), std::move(header));
  }
}

void RuleFiles::add_parsed(Yaml all) {
  if (all.kind == Yaml::Kind::map && all.find("ops")) all = {.kind = Yaml::Kind::list, .items = {all}};
  if (all.kind == Yaml::Kind::null) return empty_files_.push_back(*all.file);
  if (all.kind != Yaml::Kind::list) all.refuse("a list of rules is expected, each starting `- ops:`");
  for (const Yaml& entry : all.items) {
    entry.map("the keys of a rule, such as `ops` and `in`,");
    if (!is_version_entry(entry)) entries_.emplace_back(*this, *entry.file, header_of(entry), entry);
  }
}

Yaml RuleFiles::with_inherited_keys(const WrittenRule& rule, int depth) const {
  Yaml keys = rule.keys();
  const Yaml* like = rule.keys().find("like");
  if (!like) return keys;
  if (depth > kMaxNesting) like->refuse("`like` goes round in a circle");
  const std::string& model = like->text("an operator's name");
  std::vector<std::string> known;
  for (const RuleFiles* files = this; files; files = files->base_.get()) {
    // A rule that is like the operator it replaces means the built-in rule.
    const auto is_other = [&](const WrittenRule& other) { return &other != &rule && !other.header().for_plugin; };
    const auto found = std::ranges::find_if(files->entries_, [&](const WrittenRule& other) {
      return is_other(other) && std::ranges::count(other.header().ops, model) > 0;
    });
    if (found != files->entries_.end()) {
      for (const Yaml::Entry& entry : files->with_inherited_keys(*found, depth + 1).entries) {
        if (files != this && is_outdated(entry.key.scalar, rule.keys())) continue;
        if (!keys.find(entry.key.scalar)) keys.entries.push_back(entry);
      }
      return keys;
    }
    for (const WrittenRule& other : files->entries_) {
      if (is_other(other)) known.insert(known.end(), other.header().ops.begin(), other.header().ops.end());
    }
  }
  like->refuse("{} has no other YAML rule to be like{}", in_quotes(model), suggestion(model, known));
}

}  // namespace shardwright
