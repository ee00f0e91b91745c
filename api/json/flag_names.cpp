#include "api/json/flag_names.h"

#include <algorithm>
#include <array>
#include <utility>

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

namespace shardwright {
namespace {

// Any other flag is its key, with _ for -.
constexpr auto kWordsForFlags = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"dim", "`dims`"},
    {"json", "the JSON form"},
    {"pin", "`pins`"},
    {"pins", "`pin_files` (`pins` in Python)"},
    {"train", "`training` (`train` in Python)"},
});

std::string words_for_flag(std::string_view flag) {
  const auto* found = std::ranges::find(kWordsForFlags, flag, [](const auto& entry) { return entry.first; });
  if (found != kWordsForFlags.end()) return std::string(found->second);
  std::string key = fmt::format("`{}`", flag);
  std::ranges::replace(key, '-', '_');
  return key;
}

}  // namespace

std::string without_flags(std::string_view message) {
  constexpr std::string_view kValue = " FILE";
  std::string text(message);
  absl::StrReplaceAll({{"; `shardwright tensors` lists them", ""},
                       {"`shardwright plan MODEL ... -o FILE` writes one", "saving a plan writes one"}},
                      &text);
  for (std::size_t at = 0; (at = text.find("--", at)) != std::string::npos; at += 2) {
    std::size_t end = std::min(text.find_first_not_of("abcdefghijklmnopqrstuvwxyz-", at), text.size());
    // What the user wrote is in quotes, or is part of a path.
    const bool is_word = at == 0 || text[at - 1] == ' ' || text[at - 1] == '(';
    if (!is_word || end == at + 2 || text[at + 2] == '-') continue;
    const std::string words = words_for_flag(std::string_view(text).substr(at + 2, end - at - 2));
    if (std::string_view(text).substr(end).starts_with(kValue)) end += kValue.size();
    text.replace(at, end - at, words);
  }
  return text;
}

}  // namespace shardwright
