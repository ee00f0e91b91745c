#include "hosts/mindir/arguments.h"

#include <map>
#include <set>

#include <absl/strings/str_split.h>

#include "core/support/refusal.h"
#include "core/support/text.h"
#include "core/support/yaml_file.h"
#include "hosts/mindir/values.h"

namespace shardwright::mindir {
namespace {

constexpr const char* kArguments =
#include "hosts/mindir/arguments.inc"
    ;

struct ArgumentTable {
  using Names = std::set<std::string, std::less<>>;

  std::map<std::string, std::vector<std::string>> inputs;
  std::map<std::string, std::map<std::int64_t, std::string>> words;
  std::map<std::string, std::string> renamed;
  Names dtypes, ignored, only_read;
};

ArgumentTable read_argument_table() {
  const Yaml file = parse_yaml(kArguments, "arguments.yaml");
  const auto names_at = [&](const char* key) {
    ArgumentTable::Names names;
    for (const Yaml& name : file.find(key)->list()) names.insert(name.text());
    return names;
  };
  ArgumentTable table{.dtypes = names_at("dtypes"), .ignored = names_at("ignored"), .only_read = names_at("only_read")};
  for (const Yaml::Entry& row : file.find("inputs")->map()) {
    std::vector<std::string> names = absl::StrSplit(row.key.text(), ' ');
    std::ranges::replace(names, std::string("_"), std::string());
    for (const Yaml& op : row.value.list()) table.inputs[op.text()] = names;
  }
  for (const Yaml::Entry& row : file.find("words")->map()) {
    for (const Yaml::Entry& word : row.value.map())
      table.words[row.key.text()][parse_integer(word.key.text()).value()] = word.value.text();
  }
  for (const Yaml::Entry& row : file.find("renamed")->map()) table.renamed[row.key.text()] = row.value.text();
  return table;
}

const ArgumentTable& argument_table() {
  static const ArgumentTable kTable = read_argument_table();
  return kTable;
}

}  // namespace

const std::vector<std::string>* input_names(const proto::Primitive& primitive) {
  const auto found = argument_table().inputs.find(primitive.op_type());
  const bool is_listed = found != argument_table().inputs.end() && primitive.kind() == proto::Primitive::FUNCTION;
  return is_listed ? &found->second : nullptr;
}

std::optional<std::string> attribute_name(const std::string& stored) {
  if (argument_table().ignored.contains(stored)) return std::nullopt;
  const auto found = argument_table().renamed.find(stored);
  return found == argument_table().renamed.end() ? stored : found->second;
}

bool only_reads(std::string_view op) { return argument_table().only_read.contains(op); }

Attribute as_attribute(const std::string& name, Attribute input) {
  const auto* number = std::get_if<Literal>(&input);
  if (number == nullptr || number->ints.size() != 1) return input;
  if (argument_table().dtypes.contains(name)) return std::string(name_of(dtype_with_id(number->ints[0])));
  const auto words = argument_table().words.find(name);
  if (words == argument_table().words.end()) return input;
  const auto word = words->second.find(number->ints[0]);
  if (word == words->second.end()) refuse("its {} is number {}, which is unknown", name, number->ints[0]);
  return word->second;
}

Attribute as_input(const std::string& name, Attribute attribute) {
  const auto* text = std::get_if<std::string>(&attribute);
  if (text == nullptr) return attribute;
  if (argument_table().dtypes.contains(name)) return Literal::integer(id_of(parse_dtype(*text)));
  const auto words = argument_table().words.find(name);
  if (words == argument_table().words.end()) return attribute;
  for (const auto& [number, word] : words->second) {
    if (word == *text) return Literal::integer(number);
  }
  refuse("MindSpore has no {} {}", name, in_quotes(*text));
}

}  // namespace shardwright::mindir
