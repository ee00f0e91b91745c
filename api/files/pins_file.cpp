#include "api/files/pins_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "api/files/plan_file.h"
#include "core/support/text.h"
#include "core/support/yaml_file.h"

namespace shardwright {
namespace {

// People leave a glob such as *.weight unquoted, which YAML takes for an alias, and a layout such as [_] sum(tp), which
// it cannot read at all. Neither can mean anything else in a pins file.
std::string with_quotes(std::string line) {
  const std::size_t start = line.find_first_not_of("\xEF\xBB\xBF \t"), colon = line.find(": ");
  if (colon == std::string::npos || start >= colon || line.find_first_of("'\"{#") < colon) return line;
  const std::size_t open = line.find_first_not_of(' ', colon + 1), close = line.rfind(')', line.find('#', colon));
  if (open != std::string::npos && line[open] == '[' && close != std::string::npos && close > open) {
    line.insert(close + 1, "'").insert(open, "'");
  }
  if (line[start] == '*') line.insert(line.find_last_not_of(' ', colon - 1) + 1, "'").insert(start, "'");
  return line;
}

// Unquoted, a layout is a YAML list.
std::string layout_text(const Yaml& value) {
  if (value.kind != Yaml::Kind::list) return value.text("a layout such as \"[dp, _]\"");
  std::vector<std::string> dims;
  dims.reserve(value.items.size());
  for (const Yaml& dim : value.items) dims.push_back(dim.text("an axis, or _ for a whole dimension,"));
  return "[" + absl::StrJoin(dims, ", ") + "]";
}

}  // namespace

std::vector<Pin> read_pins(const std::filesystem::path& path) {
  const std::string text = read_small_file(path);
  if (is_plan_text(text))
    return at_place([&] { return path.string(); }, [&] { return pins_from_plan_text(text, path.string()); });
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  for (std::string& line : lines) line = with_quotes(std::move(line));
  const Yaml file = parse_yaml(absl::StrJoin(lines, "\n"), path.string());
  if (file.kind == Yaml::Kind::null) refuse("{} is empty; if no pins are meant, write {{}}", path.string());
  std::vector<Pin> pins;
  for (const auto& [name, layout] : file.map("lines like `name: \"[dp, _]\"`"))
    pins.push_back({name.scalar, layout_text(layout), name.place()});
  return pins;
}

std::vector<Pin> parse_pins(const std::vector<std::string>& words) {
  std::vector<Pin> pins;
  for (const std::string& word : words) {
    const std::size_t equals = word.rfind('=');
    if (equals == std::string::npos) refuse("--pin {} is not NAME=LAYOUT", in_quotes(word));
    const Pin pin{std::string(absl::StripAsciiWhitespace(word.substr(0, equals))), word.substr(equals + 1), "--pin"};
    const auto earlier = std::ranges::find(pins, pin.pattern, &Pin::pattern);
    if (earlier != pins.end() && without_spaces(earlier->layout) != without_spaces(pin.layout)) {
      refuse("--pin gives {} both {} and {}", in_quotes(pin.pattern), in_quotes(earlier->layout),
             in_quotes(pin.layout));
    }
    pins.push_back(pin);
  }
  return pins;
}

}  // namespace shardwright
