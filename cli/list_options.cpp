#include "cli/list_options.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/str_split.h>

#include "core/rules/expression.h"
#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright::cli {
namespace {

// "past=64..4096" from the option --dynamic.
struct LengthEntry {
  const char* option;
  std::string text;

  bool is_dynamic() const { return std::string_view(option) == "--dynamic"; }
  std::string name() const { return std::string(absl::StripAsciiWhitespace(text.substr(0, text.rfind('=')))); }
  std::string value() const { return text.substr(text.rfind('=') + 1); }

  [[noreturn]] void refuse_form() const {
    refuse("{} {} is not {}", option, in_quotes(text),
           is_dynamic() ? "NAME, NAME=N or NAME=N..LONGEST, as in past=64..4096" : "NAME=N, as in batch=8");
  }
};

void set_length(Lengths& lengths, const LengthEntry& entry, std::int64_t typical, std::int64_t longest) {
  const std::string name = entry.name();
  const bool agrees = lengths.dims.try_emplace(name, typical).first->second == typical &&
                      (longest == typical || lengths.longest.try_emplace(name, longest).first->second == longest);
  if (!agrees) refuse("{} gives {} two values", entry.option, in_quotes(name));
}

// False if the value is not numbers.
bool read_numbers(Lengths& lengths, const LengthEntry& entry) {
  const Words ends = absl::StrSplit(entry.value(), absl::MaxSplits("..", 1));
  const std::optional<std::int64_t> typical = parse_integer(ends.front()), longest = parse_integer(ends.back());
  if (ends.size() > 1 && (!typical || !longest || !entry.is_dynamic())) entry.refuse_form();
  if (typical) set_length(lengths, entry, *typical, *longest);
  return typical.has_value();
}

void read_sum(Lengths& lengths, const LengthEntry& entry) {
  if (without_spaces(entry.value()).empty()) entry.refuse_form();
  double typical = 0, longest = 0;
  for (const ProductTerm& term : parse_polynomial(entry.value(), Notation::dimension)) {
    double own = term.coefficient, at_longest = term.coefficient;
    for (const std::string& name : term.names) {
      if (!lengths.dims.contains(name)) entry.refuse_form();
      own *= static_cast<double>(lengths.dims[name]);
      at_longest *= static_cast<double>((lengths.longest.contains(name) ? lengths.longest : lengths.dims)[name]);
      if (std::ranges::count(lengths.dynamic, name) > 0 && std::ranges::count(lengths.dynamic, entry.name()) == 0)
        lengths.dynamic.push_back(entry.name());
    }
    typical += own;
    longest += at_longest;
  }
  if (!(std::abs(typical) + std::abs(longest) <= kMaxElements))
    refuse("{} {} is too long", entry.option, in_quotes(entry.text));
  set_length(lengths, entry, std::llround(typical), std::llround(std::max(typical, longest)));
}

// From words that may each hold several, with commas between.
Words listed_names(const Words& words) {
  Words names;
  for (const std::string& word : words) {
    for (const absl::string_view name : absl::StrSplit(word, ',', absl::SkipWhitespace()))
      names.emplace_back(absl::StripAsciiWhitespace(name));
  }
  return names;
}

}  // namespace

Lengths parse_lengths(const Words& dims, const Words& dynamic) {
  Lengths lengths;
  std::vector<LengthEntry> sums;
  for (const auto& [option, words] : {std::pair{"--dim", &dims}, std::pair{"--dynamic", &dynamic}}) {
    for (const std::string& text : listed_names(*words)) {
      const LengthEntry entry{option, text};
      const bool has_value = text.find('=') != std::string::npos;
      if (!has_value && !entry.is_dynamic()) entry.refuse_form();
      if (entry.is_dynamic()) lengths.dynamic.push_back(entry.name());
      if (has_value && !read_numbers(lengths, entry)) sums.push_back(entry);
    }
  }
  for (const LengthEntry& entry : sums) read_sum(lengths, entry);
  return lengths;
}

Dims parse_dims(const Words& words) { return parse_lengths(words, {}).dims; }

std::vector<Carry> parse_carries(const Words& words) {
  std::vector<Carry> carries;
  for (const std::string& entry : listed_names(words)) {
    const Words sides = absl::StrSplit(entry, '=', absl::SkipWhitespace());
    if (sides.size() != 2) refuse("--carry {} is not OUTPUT=INPUT, as in 'present*=past*'", in_quotes(entry));
    carries.push_back(
        {std::string(absl::StripAsciiWhitespace(sides[0])), std::string(absl::StripAsciiWhitespace(sides[1]))});
  }
  return carries;
}

}  // namespace shardwright::cli
