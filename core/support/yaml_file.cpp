#include "core/support/yaml_file.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>

#include <absl/container/flat_hash_set.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "core/support/encoding.h"
#include "core/support/limits.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

constexpr std::size_t kMaxFileBytes = 16 << 20;
// Aliases count at the size that they expand to, since a few lines of them can stand for billions of values.
constexpr std::size_t kMaxValues = 1 << 20;
constexpr std::size_t kMaxTextBytes = 4 * kMaxFileBytes;

class TreeBuilder : public YAML::EventHandler {
 public:
  explicit TreeBuilder(const std::string& file) : file_(std::make_shared<const std::string>(file)) {
    root_.file = file_;
  }

  Yaml root() && { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    open(Yaml::Kind::null, mark, anchor);
    close();
  }
  void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor, const std::string& text) override {
    open(Yaml::Kind::scalar, mark, anchor).scalar = with_stray_bytes_restored(text);
    close();
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Yaml& alias = open(Yaml::Kind::null, mark, YAML::NullAnchor);
    const auto found = anchored_.find(anchor);
    if (found == anchored_.end()) alias.refuse("an alias refers to the value that contains it");
    count(found->second, open_.size());
    alias = found->second;
    close();
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(Yaml::Kind::list, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(Yaml::Kind::map, mark, anchor);
  }
  void OnMapEnd() override {
    Yaml& map = open_.back().value;
    absl::flat_hash_set<std::string> keys;
    for (std::size_t i = 0; i + 1 < map.items.size(); i += 2) {
      Yaml& key = map.items[i];
      if (!keys.insert(key.text("a name")).second) key.refuse("{} comes twice", in_quotes(key.scalar));
      if (map.items[i + 1].kind == Yaml::Kind::null) map.items[i + 1].line = key.line;
      map.entries.push_back({std::move(key), std::move(map.items[i + 1])});
    }
    map.items.clear();
    close();
  }

 private:
  struct Open {
    Yaml value;
    YAML::anchor_t anchor;
  };

  void count(const Yaml& value, std::size_t depth) {
    text_bytes_ += value.scalar.size();
    if (++values_ > kMaxValues || text_bytes_ > kMaxTextBytes) {
      open_.back().value.refuse("with its aliases expanded the file is above the limit of {} values", kMaxValues);
    }
    if (depth > kMaxNesting) open_.back().value.refuse("it is nested above the limit of {}", kMaxNesting);
    for (const Yaml& item : value.items) count(item, depth + 1);
    for (const Yaml::Entry& entry : value.entries) count(entry.value, depth + 1);
  }

  Yaml& open(Yaml::Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    open_.push_back({{kind, file_, mark.line + 1}, anchor});
    count(open_.back().value, open_.size());
    return open_.back().value;
  }

  void close() {
    if (open_.back().anchor != YAML::NullAnchor) {
      count(open_.back().value, open_.size());
      anchored_[open_.back().anchor] = open_.back().value;
    }
    Yaml value = std::move(open_.back().value);
    open_.pop_back();
    if (!open_.empty()) {
      open_.back().value.items.push_back(std::move(value));
    } else if (value.kind != Yaml::Kind::null) {
      if (root_.kind != Yaml::Kind::null) value.refuse("a second document starts here; keep one to a file");
      root_ = std::move(value);
    }
  }

  std::shared_ptr<const std::string> file_;
  Yaml root_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Yaml> anchored_;
  std::size_t values_ = 0;
  std::size_t text_bytes_ = 0;
};

// The UTF-16 unit of an escape such as \ud83d at that place, or 0.
unsigned escaped_unit(std::string_view text, std::size_t at) {
  unsigned unit = 0;
  if (at + 6 > text.size() || text.substr(at, 2) != "\\u") return 0;
  const char* const end = text.data() + at + 6;
  return std::from_chars(text.data() + at + 2, end, unit, 16).ptr == end ? unit : 0;
}

// JSON writes a character above U+FFFF as a surrogate pair, \ud83d\ude00, which yaml-cpp takes only as \U0001F600.
std::string with_surrogates_joined(std::string_view text) {
  std::string joined;
  std::size_t copied = 0;
  for (std::size_t at = 0; (at = text.find('\\', at)) != std::string_view::npos; at += 2) {
    const unsigned high = escaped_unit(text, at) - 0xD800, low = escaped_unit(text, at + 6) - 0xDC00;
    if (high >= 0x400 || low >= 0x400) continue;
    joined += fmt::format("{}\\U{:08X}", text.substr(copied, at - copied), 0x10000 + (high << 10) + low);
    copied = at + 12;
  }
  return joined.append(text.substr(copied));
}

}  // namespace

std::string Yaml::place() const { return fmt::format("{}:{}", *file, line); }

const std::string& Yaml::text(std::string_view expected) const {
  if (kind != Kind::scalar) refuse("{} is expected here", expected);
  return scalar;
}

std::span<const Yaml> Yaml::list() const {
  if (kind == Kind::map) refuse("a list is expected here");
  return kind == Kind::scalar ? std::span(this, 1) : std::span(items);
}

const std::vector<Yaml::Entry>& Yaml::map(std::string_view expected) const {
  if (kind != Kind::map && kind != Kind::null) refuse("{} are expected here", expected);
  return entries;
}

const Yaml* Yaml::find(std::string_view key) const {
  const auto found = std::ranges::find_if(map(), [&](const Entry& entry) { return entry.key.scalar == key; });
  return found == entries.end() ? nullptr : &found->value;
}

void Yaml::allow_keys(const std::vector<std::string>& keys) const {
  for (const Entry& entry : map()) {
    const std::string& key = entry.key.scalar;
    if (std::ranges::count(keys, key) == 0) entry.key.refuse("unknown key {}{}", in_quotes(key), suggestion(key, keys));
  }
}

std::string read_small_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  for (std::string block(1 << 16, '\0'); file.read(block.data(), block.size()).gcount() > 0;) {
    bytes.append(block, 0, file.gcount());
    if (bytes.size() > kMaxFileBytes) refuse("{} is above the limit of {}", path.string(), bytes_text(kMaxFileBytes));
  }
  if (!file.eof()) refuse("cannot read {}: {}", path.string(), std::strerror(errno));
  bytes = at_place([&] { return path.string(); }, [&] { return as_utf8(std::move(bytes)); });
  // yaml-cpp ends no line at a lone CR, so the first comment would swallow the rest of such a file.
  if (bytes.find('\n') == std::string::npos) std::ranges::replace(bytes, '\r', '\n');
  return bytes;
}

Yaml parse_yaml(const std::string& bytes, const std::string& file_name) {
  std::istringstream stream(with_surrogates_joined(bytes));
  TreeBuilder builder(file_name);
  try {
    YAML::Parser parser(stream);
    // The parser can stall on a stray bracket, giving empty documents for ever.
    for (int documents = 0; parser.HandleNextDocument(builder);) {
      if (++documents > kMaxNesting) refuse("{}: this is not valid YAML: it has a stray bracket or comma", file_name);
    }
  } catch (const YAML::Exception& error) {
    refuse("{}:{}: this is not valid YAML: {}", file_name, error.mark.line + 1, error.msg);
  }
  return std::move(builder).root();
}

Yaml read_yaml(const std::filesystem::path& path) { return parse_yaml(read_small_file(path), path.string()); }

}  // namespace shardwright
