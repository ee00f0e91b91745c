#include "core/rules/compiled_rule.h"

#include <cmath>

#include <absl/strings/str_split.h>

#include "core/support/text.h"

namespace shardwright {
namespace {

using Names = CompiledRule::Names;
using Kind = PatternTerm::Kind;

Names words_of(const std::string& text) { return absl::StrSplit(text, absl::ByAnyChar(" ,"), absl::SkipEmpty()); }

std::string known_name(const std::string& name, const Names& known, std::string_view what) {
  if (std::ranges::count(known, name) == 0)
    refuse("{} is not {} of this rule{}", in_quotes(name), what, suggestion(name, known));
  return name;
}

std::string known_reduction(const std::string& kind) {
  const Names kinds{"sum", "prod", "max", "min", "mean"};
  if (std::ranges::count(kinds, kind) == 0) refuse("unknown reduction {}{}", in_quotes(kind), suggestion(kind, kinds));
  return kind;
}

class Compiler {
 public:
  explicit Compiler(const Yaml& keys) : keys_(keys) {}

  CompiledRule compile() && {
    keys_.allow_keys({"ops",     "like",    "args",    "passes",         "covers",     "let",    "in",     "sizes",
                      "window",  "out",     "outputs", "dtype",          "whole",      "reduce", "linear", "once",
                      "random",  "samples", "aliases", "flops",          "steps",      "value",  "counts", "examples",
                      "density", "kernel",  "saves",   "backward_flops", "keeps_mask", "paired"});
    declare_arguments();
    read_patterns();
    read_dtypes();
    read_window();
    read_splitting();
    read_pairing();
    read_costs();
    read_kernel();
    read_training();
    read_steps();
    read_counts();
    rule_.covers = optional_expression("covers");
    rule_.random = optional_expression("random");
    rule_.output_count = optional_expression("outputs");
    for (const Yaml& item : list("passes")) rule_.passes.push_back(item.text("an attribute's name"));
    rule_.examples.assign(list("examples").begin(), list("examples").end());
    return std::move(rule_);
  }

 private:
  // Null also for an empty key, by which a rule drops what it would inherit.
  const Yaml* stated(std::string_view key) const {
    const Yaml* value = keys_.find(key);
    return value && value->kind != Yaml::Kind::null ? value : nullptr;
  }

  std::span<const Yaml> list(std::string_view key) const {
    const Yaml* value = keys_.find(key);
    return value ? value->list() : std::span<const Yaml>();
  }

  std::span<const Yaml::Entry> entries(std::string_view key) const {
    const Yaml* value = keys_.find(key);
    return value ? value->map() : std::span<const Yaml::Entry>();
  }

  // Calls read(text), and gives any refusal the value's place.
  template <typename Read>
  static decltype(auto) reading(const Yaml& value, const Read& read) {
    const std::string& text = value.text();
    return value.here([&]() -> decltype(auto) { return read(text); });
  }

  static std::string plain_name(const Yaml& key) { return key.scalar.substr(0, key.scalar.find("...")); }

  // A key of `args` may be for the operators of a rule that is like this one, so only a near miss is refused.
  void check_dialect(const Yaml& key) const {
    std::vector<std::string> dialects;
    for (const Yaml& op : list("ops")) {
      if ((op.scalar + ".").starts_with(key.scalar + ".")) return;
      dialects.push_back(op.scalar.substr(0, op.scalar.find('.')));
    }
    const std::string hint = key.scalar.find('.') == std::string::npos ? suggestion(key.scalar, dialects) : "";
    if (!hint.empty()) key.refuse("none of the rule's operators is of the dialect {}{}", in_quotes(key.scalar), hint);
  }

  void declare_arguments() {
    for (const Yaml::Entry& entry : entries("in")) tensors_.push_back(plain_name(entry.key));
    std::vector<std::pair<std::string, const Yaml*>> written;
    if (const Yaml* args = keys_.find("args"); args && args->kind == Yaml::Kind::scalar) {
      written.emplace_back("", args);
    } else {
      for (const Yaml::Entry& entry : entries("args")) {
        check_dialect(entry.key);
        written.emplace_back(entry.key.scalar, &entry.value);
      }
    }
    for (const auto& [who, text] : written) rule_.signatures[who] = reading(*text, parse_signature);
    for (const Yaml::Entry& entry : entries("let")) arguments_.push_back(entry.key.scalar);
    if (!rule_.signatures.contains("")) declare_default_signature();
    for (auto& [who, signature] : rule_.signatures) {
      // The default signature defines names only if an operator has it, or a mistyped input would define itself.
      const auto has_it = [&](const Yaml& op) { return &rule_.signature_for(op.scalar) == &signature; };
      const bool defines = !who.empty() || std::ranges::any_of(list("ops"), has_it);
      for (Parameter& parameter : signature.parameters) {
        parameter.is_tensor = std::ranges::count(tensors_, parameter.name) > 0;
        if (defines) arguments_.push_back(parameter.name);
      }
    }
    for (const auto& [who, text] : written) {
      for (const Parameter& parameter : rule_.signatures[who].parameters) {
        if (parameter.fallback) text->here([&] { check_names(*parameter.fallback, arguments_); });
      }
    }
  }

  void declare_default_signature() {
    Signature& signature = rule_.signatures[""];
    for (const char* key : {"in", "sizes"}) {
      for (const Yaml::Entry& entry : entries(key)) {
        const std::string name = plain_name(entry.key);
        if (!is_name(name)) entry.key.refuse("{} is not a name", in_quotes(name));
        if (std::ranges::count(arguments_, name) == 0)
          signature.parameters.push_back({name, name, name != entry.key.scalar});
      }
    }
  }

  Expression expression(const Yaml& value) const {
    return reading(value, [&](const std::string& text) {
      Expression result = parse_expression(text);
      check_names(result, everything());
      return result;
    });
  }

  std::optional<Expression> optional_expression(std::string_view key) const {
    const Yaml* value = stated(key);
    return value ? std::optional(expression(*value)) : std::nullopt;
  }

  Names everything() const {
    Names all = arguments_;
    all.insert(all.end(), factors_.begin(), factors_.end());
    return all;
  }

  template <typename T>
  void check_conditions(const Conditional<T>& conditional) const {
    for (const auto& branch : conditional.branches) {
      if (branch.condition) check_names(*branch.condition, everything());
    }
  }

  // Patterns of inputs and sizes define factors; those of outputs only use them.
  void check_term(const PatternTerm& term, bool defines) {
    for (const PatternTerm& part : term.parts) {
      const bool is_allowed =
          part.kind == Kind::single || part.kind == Kind::number || (part.kind == Kind::run && !defines);
      if (!is_allowed) refuse("a product cannot hold {}", in_quotes(part.name));
      check_term(part, defines);
    }
    if (!term.anchor.empty()) known_name(term.anchor, arguments_, "an argument");
    if (!term.length.empty()) known_name(term.length, everything(), "an argument or a factor");
    if (term.kind == Kind::sum || term.kind == Kind::count) rule_.pieces = term.name;
    if (defines && (term.kind == Kind::same || term.kind == Kind::ones))
      refuse("only an output can be same() or ones()");
    if (!defines && term.kind == Kind::shared) refuse("only an input can be shared()");
    if (term.kind == Kind::same) {
      known_name(term.name, tensors_, "an input");
    } else if (!term.name.empty() && defines) {
      factors_.push_back(term.name);
    } else if (!term.name.empty()) {
      known_name(term.name, factors_, "a factor");
    }
  }

  CompiledRule::TensorPattern shaped(const Yaml& key, const Yaml& value, bool defines) {
    CompiledRule::TensorPattern result{plain_name(key), key.scalar.ends_with("...")};
    if (defines) key.here([&] { known_name(result.name, arguments_, "an argument"); });
    const std::string& text = value.kind == Yaml::Kind::null ? value.scalar : value.text("a pattern");
    value.here([&] {
      result.pattern = Conditional<Pattern>::parse(text, parse_pattern);
      if (result.pattern.branches.back().condition) refuse("the pattern {} lacks its `else`", in_quotes(text));
      for (const auto& branch : result.pattern.branches) {
        for (const PatternTerm& term : branch.value) check_term(term, defines);
      }
      check_conditions(result.pattern);
    });
    return result;
  }

  void read_patterns() {
    for (const Yaml::Entry& entry : entries("in")) rule_.inputs.push_back(shaped(entry.key, entry.value, true));
    for (const Yaml::Entry& entry : entries("sizes")) rule_.sizes.push_back(shaped(entry.key, entry.value, true));
    for (const Yaml::Entry& entry : entries("let")) rule_.lets.emplace_back(entry.key.scalar, expression(entry.value));
    const Yaml* out = keys_.find("out");
    if (!out || (out->kind == Yaml::Kind::map && out->entries.empty())) keys_.refuse("the rule has no `out`");
    if (out->kind != Yaml::Kind::map) rule_.outputs.push_back(shaped({}, *out, false));
    for (const Yaml::Entry& entry : out->entries) rule_.outputs.push_back(shaped(entry.key, entry.value, false));
    for (const CompiledRule::TensorPattern& output : rule_.outputs) outputs_.push_back(output.name);
    for (const auto& [who, signature] : rule_.signatures) {
      for (const std::string& name : signature.outputs)
        keys_.find("args")->here([&] { known_name(name, outputs_, "an output"); });
    }
  }

  void read_dtypes() {
    const Yaml* dtype = stated("dtype");
    if (!dtype) return;
    const auto read = [&](const Yaml& value) {
      // A lone unknown word is more likely a mistyped dtype than an argument.
      if (is_name(value.text()) && std::ranges::count(arguments_, value.scalar) == 0 &&
          !nearest_name(value.scalar, arguments_)) {
        reading(value, parse_dtype);
      }
      return expression(value);
    };
    for (CompiledRule::TensorPattern& output : rule_.outputs) {
      if (dtype->kind != Yaml::Kind::map) output.dtype = read(*dtype);
    }
    for (const Yaml::Entry& entry : dtype->entries) {
      entry.key.here([&] { known_name(entry.key.scalar, outputs_, "an output"); });
      std::ranges::find(rule_.outputs, entry.key.scalar, &CompiledRule::TensorPattern::name)->dtype = read(entry.value);
    }
  }

  static Names names_among(const std::string& text, const Names& known, std::string_view what) {
    Names names = words_of(text);
    std::erase(names, "and");
    for (const std::string& name : names) known_name(name, known, what);
    return names;
  }

  Conditional<Names> conditional_names(const Yaml& value, const Names& known, std::string_view what) const {
    return reading(value, [&](const std::string& text) {
      auto result =
          Conditional<Names>::parse(text, [&](const std::string& names) { return names_among(names, known, what); });
      check_conditions(result);
      return result;
    });
  }

  Names inputs_listed(std::string_view key) const {
    Names names;
    for (const Yaml& item : list(key)) {
      names.push_back(reading(item, [&](const std::string& name) { return known_name(name, tensors_, "an input"); }));
    }
    return names;
  }

  void read_window() {
    if (entries("window").empty()) return;
    const Yaml& window = *keys_.find("window");
    window.allow_keys({"over", "span", "stride", "before", "after", "ceil", "onto"});
    const Yaml* over = window.find("over");
    if (!over) window.refuse("the window lacks `over`, the factors that it slides along");
    const auto factor = [&](const std::string& name) { return known_name(name, factors_, "a factor"); };
    rule_.window = {reading(*over, factor)};
    for (const Yaml::Entry& entry : window.entries) {
      if (entry.key.scalar == "onto") {
        rule_.window->onto = reading(entry.value, factor);
      } else if (&entry.value != over) {
        rule_.window->settings.emplace(entry.key.scalar, expression(entry.value));
      }
    }
  }

  void read_splitting() {
    for (const Yaml& item : list("whole")) rule_.whole.push_back(conditional_names(item, factors_, "a factor"));
    for (const Yaml& item : list("linear")) rule_.linear.push_back(conditional_names(item, tensors_, "an input"));
    for (const Yaml::Entry& entry : entries("reduce")) {
      entry.value.text("sum, prod, max, min or mean");
      const auto kind = reading(entry.value, [&](const std::string& text) {
        auto result = Conditional<std::string>::parse(text, known_reduction);
        check_conditions(result);
        return result;
      });
      entry.key.here([&] { known_name(entry.key.scalar, factors_, "a factor"); });
      rule_.reduce.push_back({entry.key.scalar, kind});
    }
    rule_.once = inputs_listed("once");
  }

  void read_pairing() {
    const Yaml* paired = stated("paired");
    if (!paired) return;
    paired->allow_keys({"factor", "with", "by", "copies", "if"});
    const auto name_at = [&](const char* key, const Names& known, std::string_view what) {
      const Yaml* value = paired->find(key);
      if (!value) paired->refuse("`paired` lacks `{}`", key);
      return reading(*value, [&](const std::string& name) { return known_name(name, known, what); });
    };
    const bool is_ring = name_at("by", {"ring", "dispatch"}, "a way to pair factors") == "ring";
    rule_.paired = {is_ring ? Pairing::Kind::ring : Pairing::Kind::dispatch, name_at("with", factors_, "a factor"),
                    name_at("factor", factors_, "a factor")};
    if (rule_.paired->leader == rule_.paired->follower) paired->refuse("a factor cannot be paired with itself");
    if (paired->find("copies")) rule_.paired->copies = name_at("copies", factors_, "a factor");
    if (const Yaml* condition = paired->find("if")) rule_.paired->condition = expression(*condition);
  }

  void read_costs() {
    rule_.samples = inputs_listed("samples");
    rule_.aliases = !inputs_listed("aliases").empty();
    const Yaml* flops = stated("flops");
    if (flops || rule_.aliases) rule_.flops.emplace();
    if (!flops) return;
    reading(*flops, [&](const std::string& text) {
      rule_.flops = parse_polynomial(text, Notation::flops);
      for (const ProductTerm& term : *rule_.flops) {
        for (const std::string& name : term.names) known_name(name, factors_, "a factor");
        if (term.coefficient < 0) refuse("the flops cannot be negative");
      }
    });
  }

  void read_kernel() {
    rule_.density = optional_expression("density");
    const Yaml* kernel = stated("kernel");
    if (!kernel) return;
    const std::map<std::string, Kernel> kernels{
        {"elementwise", Kernel::elementwise}, {"product", Kernel::product}, {"attention", Kernel::attention}};
    const auto found = kernels.find(kernel->text("elementwise, product or attention"));
    if (found == kernels.end())
      kernel->refuse("`kernel` is elementwise, product or attention, not {}", in_quotes(kernel->scalar));
    rule_.kernel = found->second;
  }

  // "x", "xs[1]", an output's name, or "out" for the first output.
  CompiledRule::SavedTensor saved_tensor(const std::string& text) const {
    const Expression written = parse_expression(text);
    if (written.function && written.function->id == Builtin::Id::index) {
      const Expression &list = written.operands[0], &index = written.operands[1];
      if (index.kind == Expression::Kind::number && !index.number.ints.empty())
        return {.name = known_name(list.word, tensors_, "an input"), .index = index.number.ints[0]};
    }
    if (std::ranges::count(tensors_, text) > 0) return {text};
    if (std::ranges::count(outputs_, text) > 0) return {text, true};
    Names known = tensors_;
    known.insert(known.end(), outputs_.begin(), outputs_.end());
    known.emplace_back("out");
    known_name(text, known, "an input or an output");
    return {outputs_[0], true};
  }

  void read_saves(const std::string& op, const Yaml& names) {
    std::vector<CompiledRule::SavedTensor>& saved = rule_.saves[op];
    for (const Yaml& name : names.list())
      saved.push_back(reading(name, [&](const std::string& text) { return saved_tensor(text); }));
  }

  void read_training() {
    if (const Yaml* saves = stated("saves")) {
      if (saves->kind != Yaml::Kind::map) read_saves("", *saves);
      for (const Yaml::Entry& entry : saves->entries) read_saves(entry.key.scalar, entry.value);
    }
    if (const Yaml* multiple = stated("backward_flops")) {
      rule_.backward_flops = parse_number(multiple->text("a number"));
      if (!rule_.backward_flops || !std::isfinite(*rule_.backward_flops) || *rule_.backward_flops < 0)
        multiple->refuse("`backward_flops` is a number that is not negative, such as 2.5");
    }
    if (const Yaml* mask = stated("keeps_mask"); mask && mask->text() != "false")
      rule_.keeps_mask = mask->scalar == "true" ? parse_expression("1") : expression(*mask);
  }

  std::shared_ptr<const Steps> steps(const Yaml& value) const {
    return reading(value, [&](const std::string& text) {
      auto result = std::make_shared<const Steps>(parse_steps(text));
      check_names(*result, everything());
      return result;
    });
  }

  void read_steps() {
    for (const Yaml::Entry& entry : entries("steps")) {
      rule_.steps.push_back({conditional_names(entry.key, factors_, "a factor"), steps(entry.value)});
    }
    if (const Yaml* value = stated("value")) rule_.value = steps(*value);
  }

  void read_counts() {
    const Yaml* counts = keys_.find("counts");
    if (!counts) return;
    counts->allow_keys({"cut", "matrix", "unit_dims", "partial_if"});
    const auto says = [&](std::string_view key, const std::string& yes, const std::string& no) {
      const Yaml* value = counts->find(key);
      if (value && value->text() != yes && value->text() != no) value->refuse("`{}` is either {} or {}", key, no, yes);
      return value && value->scalar == yes;
    };
    rule_.counts_cut_output = says("cut", "output", "inputs");
    rule_.counts_unit_dims_unmapped = says("unit_dims", "unmapped", "mapped");
    if (const Yaml* matrix = counts->find("matrix")) {
      rule_.counts_matrix =
          reading(*matrix, [&](const std::string& text) { return names_among(text, factors_, "a factor"); });
    }
    if (const Yaml* condition = counts->find("partial_if")) rule_.counts_partial_if = expression(*condition);
  }

  const Yaml& keys_;
  CompiledRule rule_;
  Names arguments_;  // Of any dialect, and those from `let`.
  Names tensors_;
  Names factors_;
  Names outputs_;
};

// The entry with the longest key that is `op` or a prefix of it. Null if there is none.
template <typename T>
const T* for_operator(const CompiledRule::ByOperator<T>& entries, std::string_view op) {
  auto found = entries.find(op);
  // The dialect of "com.microsoft.Gelu" ends at the last dot, and that of "aten.mm.default" at the first.
  for (std::size_t dot = op.size(); found == entries.end() && (dot = op.rfind('.', dot - 1)) != op.npos && dot > 0;) {
    found = entries.find(op.substr(0, dot));
  }
  if (found == entries.end()) found = entries.find("");
  return found == entries.end() ? nullptr : &found->second;
}

}  // namespace

const Signature& CompiledRule::signature_for(std::string_view op) const { return *for_operator(signatures, op); }

const std::vector<CompiledRule::SavedTensor>* CompiledRule::saves_for(std::string_view op) const {
  return for_operator(saves, op);
}

CompiledRule compile_rule(const Yaml& keys) { return Compiler(keys).compile(); }

}  // namespace shardwright
