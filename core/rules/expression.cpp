#include "core/rules/expression.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

constexpr std::size_t kLongestExpression = 4096;

bool is_word_letter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

std::size_t token_length(std::string_view text) {
  if (text[0] == '\'') {
    const std::size_t close = text.find('\'', 1);
    if (close == std::string_view::npos) refuse("a quote is not closed");
    return close + 1;
  }
  const bool numeric = absl::ascii_isdigit(text[0]);
  std::size_t length = 0;
  const auto goes_on_number = [&](char c) { return c == '.' || ((c == '-' || c == '+') && text[length - 1] == 'e'); };
  while (length < text.size() && (is_word_letter(text[length]) || (numeric && goes_on_number(text[length])))) ++length;
  if (length > 0) return length;
  constexpr std::array<std::string_view, 5> kPairs{"==", "!=", "<=", ">=", "//"};
  return std::ranges::count(kPairs, text.substr(0, 2)) > 0 ? 2 : 1;
}

using Tokens = std::vector<std::string_view>;

Tokens python_tokens(std::string_view text) {
  Tokens tokens;
  while (!text.empty()) {
    const std::size_t length = absl::ascii_isspace(text[0]) ? 0 : token_length(text);
    if (length > 0) tokens.push_back(text.substr(0, length));
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return tokens;
}

// Supplies the "*" between neighbouring words. An empty product is 1.
Tokens flops_tokens(std::string_view text) {
  Tokens tokens;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find_first_of(" ,"));
    text.remove_prefix(std::max<std::size_t>(word.size(), 1));
    if (word.empty()) continue;
    if (!tokens.empty() && tokens.back() != "+" && word != "+") tokens.emplace_back("*");
    tokens.push_back(word);
  }
  return tokens.empty() ? Tokens{"1"} : tokens;
}

Tokens dimension_tokens(std::string_view text) {
  Tokens tokens;
  while (!text.empty()) {
    tokens.push_back(text.substr(0, std::max<std::size_t>(text.find_first_of("+-*"), 1)));
    text.remove_prefix(tokens.back().size());
  }
  return tokens;
}

Expression applied(const Builtin& function, std::vector<Expression> operands) {
  return {.kind = Expression::Kind::apply, .operands = std::move(operands), .function = &function};
}

Expression applied(std::string_view symbol, std::vector<Expression> operands) {
  return applied(operator_named(symbol), std::move(operands));
}

template <typename... Operands>
std::vector<Expression> list_of(Operands... operands) {
  std::vector<Expression> list;
  (list.push_back(std::move(operands)), ...);
  return list;
}

std::size_t count_of(const Expression& expression) {
  std::size_t count = 1;
  for (const Expression& operand : expression.operands) count += count_of(operand);
  return count;
}

class Parser {
 public:
  // `text` must outlive the parser.
  explicit Parser(std::string_view text, Notation notation = Notation::python) : notation_(notation) {
    if (text.size() > kLongestExpression) refuse("it is above the limit of {} characters", kLongestExpression);
    switch (notation) {
      case Notation::python: tokens_ = python_tokens(text); break;
      case Notation::flops: tokens_ = flops_tokens(text); break;
      case Notation::dimension: tokens_ = dimension_tokens(text); break;
    }
  }

  Expression whole() {
    Expression result = notation_ == Notation::python ? conditional() : binary(kSumLevel);
    if (!peek().empty()) refuse("{} is not expected there", in_quotes(peek()));
    return result;
  }

  std::vector<std::string> targets() {
    std::size_t count = 0;
    while (peek(2 * count + 1) == ",") ++count;
    if (peek(2 * count + 1) != "=") return {};
    std::vector<std::string> names;
    do {
      names.emplace_back(next());
    } while (next() == ",");
    return names;
  }

 private:
  std::string_view peek(std::size_t ahead = 0) const {
    return at_ + ahead < tokens_.size() ? tokens_[at_ + ahead] : "";
  }

  std::string_view next() {
    if (peek().empty()) refuse("it ends too soon");
    return tokens_[at_++];
  }

  bool accept(std::string_view token) {
    if (peek() != token) return false;
    ++at_;
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token))
      refuse("{} is missing before {}", in_quotes(token), peek().empty() ? "the end" : in_quotes(peek()));
  }

  Expression conditional() {
    if (++depth_ > kMaxNesting) refuse("it is nested above the limit of {}", kMaxNesting);
    Expression result = binary(0);
    if (accept("if")) {
      Expression condition = binary(0);
      expect("else");
      result = applied("if", list_of(std::move(condition), std::move(result), conditional()));
    }
    --depth_;
    return result;
  }

  // From the loosest operators to the tightest. The empty level is that of `not`.
  Expression binary(std::size_t level) {
    static const std::vector<std::vector<std::string_view>> kLevels{
        {"or"}, {"and"}, {}, {"==", "!=", "<", "<=", ">", ">="}, {"+", "-"}, {"*", "/", "//", "%"}};
    if (level == kLevels.size() && notation_ != Notation::python) return number_or_name();
    if (level == kLevels.size()) return accept("-") ? applied("negate", list_of(postfix())) : postfix();
    if (kLevels[level].empty() && accept("not")) return applied("not", list_of(binary(level + 1)));
    Expression result = binary(level + 1);
    if (level == kComparisonLevel) return comparisons(std::move(result), kLevels[level]);
    while (std::ranges::count(kLevels[level], peek()) > 0) {
      const std::string_view symbol = next();
      result = applied(symbol, list_of(std::move(result), binary(level + 1)));
    }
    return result;
  }

  // `a < b < c` is `a < b and b < c`.
  Expression comparisons(Expression left, const std::vector<std::string_view>& symbols) {
    std::optional<Expression> all;
    while (std::ranges::count(symbols, peek()) > 0) {
      const std::string_view symbol = next();
      Expression right = binary(kComparisonLevel + 1);
      const bool goes_on = std::ranges::count(symbols, peek()) > 0;
      // A middle operand is copied, so chains nested in one would double at each depth.
      if (goes_on) copied_ += count_of(right);
      if (copied_ > kLongestExpression) refuse("its comparisons are nested too deeply");
      Expression middle = goes_on ? right : Expression();
      Expression link = applied(symbol, list_of(std::exchange(left, std::move(middle)), std::move(right)));
      all = all ? applied("and", list_of(std::move(*all), std::move(link))) : std::move(link);
    }
    return all ? std::move(*all) : std::move(left);
  }

  // The only operands that a polynomial has.
  Expression number_or_name() {
    const std::string_view token = next();
    if (const auto integer = parse_integer(token)) return {.number = Literal::integer(*integer)};
    if (const auto real = parse_number(token); real && notation_ == Notation::flops && !is_name(token))
      return {.number = Literal::real(*real, DType::float64)};
    return {Expression::Kind::name, std::string(token)};
  }

  Expression postfix() {
    Expression result = primary();
    while (peek() == "." || peek() == "[") {
      if (next() == ".") {
        result = applied(function_named(fmt::format(".{}", next()), 1), list_of(std::move(result)));
        continue;
      }
      const Expression none{Expression::Kind::name, "none"};
      Expression first = peek() == ":" ? none : conditional();
      result = accept(":") ? applied("[i:j]",
                                     list_of(std::move(result), std::move(first), peek() == "]" ? none : conditional()))
                           : applied("[i]", list_of(std::move(result), std::move(first)));
      expect("]");
    }
    return result;
  }

  std::vector<Expression> operands(std::string_view close) {
    std::vector<Expression> list;
    while (!accept(close)) {
      if (!list.empty()) expect(",");
      const std::string keyword(peek(1) == "=" ? next() : "");
      if (!keyword.empty()) next();
      list.push_back(conditional());
      list.back().keyword = keyword;
    }
    return list;
  }

  Expression primary() {
    const std::string_view token = next();
    if (token == "[") return applied("[]", operands("]"));
    if (token == "(") {
      Expression inner = conditional();
      expect(")");
      return inner;
    }
    if (token[0] == '\'') return {Expression::Kind::text, std::string(token.substr(1, token.size() - 2))};
    if (absl::ascii_isdigit(token[0])) {
      if (const auto integer = parse_integer(token)) return {.number = Literal::integer(*integer)};
      if (const auto real = parse_number(token)) return {.number = Literal::real(*real, DType::float64)};
    }
    if (!absl::ascii_isalpha(token[0]) && token[0] != '_') refuse("{} is not expected there", in_quotes(token));
    if (!accept("(")) return {Expression::Kind::name, std::string(token)};
    std::vector<Expression> arguments = operands(")");
    const Builtin& function = function_named(token, arguments.size());
    return applied(function, std::move(arguments));
  }

  static constexpr std::size_t kComparisonLevel = 3, kSumLevel = 4;  // Those of < and + in binary().

  Notation notation_;
  Tokens tokens_;
  std::size_t at_ = 0;
  int depth_ = 0;
  std::size_t copied_ = 0;
};

bool reads_contents(const Expression& expression, std::string_view name) {
  if (expression.kind == Expression::Kind::name) return expression.word == name;
  if (expression.kind != Expression::Kind::apply) return false;
  const Builtin::Id id = expression.function->id;
  if (id == Builtin::Id::rank || id == Builtin::Id::shape || id == Builtin::Id::dtype) return false;
  return std::ranges::any_of(expression.operands,
                             [&](const Expression& operand) { return reads_contents(operand, name); });
}

void multiply_by(ProductTerm& term, const Expression& product) {
  if (product.kind == Expression::Kind::number) term.coefficient *= product.number.number(0);
  if (product.kind == Expression::Kind::name) term.names.push_back(product.word);
  for (const Expression& operand : product.operands) multiply_by(term, operand);
}

// Sums group to the left, so the right operand of each is a product.
void append_terms(std::vector<ProductTerm>& terms, const Expression& sum) {
  const bool subtracts = sum.function && sum.function->lowers_to(Function::subtract);
  const bool is_sum = subtracts || (sum.function && sum.function->lowers_to(Function::add));
  if (is_sum) append_terms(terms, sum.operands[0]);
  multiply_by(terms.emplace_back(subtracts ? -1.0 : 1.0), is_sum ? sum.operands[1] : sum);
}

}  // namespace

bool is_name(std::string_view text) {
  return !text.empty() && !absl::ascii_isdigit(text[0]) && std::ranges::all_of(text, is_word_letter);
}

std::vector<ProductTerm> parse_polynomial(std::string_view text, Notation notation) {
  const std::string source = notation == Notation::dimension ? without_spaces(text) : std::string(text);
  std::vector<ProductTerm> terms;
  append_terms(terms, at_place([&] { return in_quotes(text); }, [&] { return Parser(source, notation).whole(); }));
  return terms;
}

Expression parse_expression(std::string_view text) {
  return at_place([&] { return in_quotes(text); }, [&] { return Parser(text).whole(); });
}

Steps parse_steps(std::string_view text) {
  Steps steps;
  for (std::string line : std::vector<std::string>(absl::StrSplit(std::string(text), '\n'))) {
    line = std::string(absl::StripAsciiWhitespace(line.substr(0, line.find('#'))));
    if (line.empty()) continue;
    at_place([&] { return in_quotes(line); },
             [&] {
               Parser parser(line);
               std::vector<std::string> targets = parser.targets();
               steps.lines.push_back({std::move(targets), parser.whole(), line});
             });
  }
  return steps;
}

void check_names(const Expression& expression, std::span<const std::string> known) {
  const auto check = [&](const std::string& name) {
    if (std::ranges::count(known, name) == 0) refuse("nothing defines {}{}", in_quotes(name), suggestion(name, known));
  };
  if (expression.kind == Expression::Kind::name && !is_builtin_name(expression.word)) check(expression.word);
  if (!expression.keyword.empty()) check(expression.keyword);
  for (const Expression& operand : expression.operands) check_names(operand, known);
}

void check_names(const Steps& steps, std::vector<std::string> known) {
  for (const Steps::Line& line : steps.lines) {
    at_place([&] { return in_quotes(line.text); }, [&] { check_names(line.expression, known); });
    known.insert(known.end(), line.targets.begin(), line.targets.end());
  }
}

bool reads_contents(const Steps& steps, std::string_view name) {
  return std::ranges::any_of(steps.lines,
                             [&](const Steps::Line& line) { return reads_contents(line.expression, name); });
}

}  // namespace shardwright
