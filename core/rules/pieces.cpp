#include "core/rules/pieces.h"

#include <algorithm>
#include <numeric>

#include "core/rules/symbolic_sizes.h"
#include "core/support/limits.h"

namespace shardwright {
namespace {

using MatchedShapes = std::vector<Matcher::MatchedShape*>;

FactorId add_piece_factor(MatchedCall& matched, std::int64_t size) {
  const FactorId id = matched.matcher.add_factor(matched.rule.pieces, size);
  matched.scope.factors.push_back({matched.rule.pieces, {id}});
  return id;
}

FactorId add_traced_piece_factor(MatchedCall& matched, FormulaId size) {
  Tracer& tracer = *matched.tracer;
  const FactorId id = add_piece_factor(matched, tracer.stand_in(size));
  if (!tracer.formulas.is_constant(size)) tracer.sizes[id] = size;
  return id;
}

// The factors of `count` pieces that lie one after another.
FactorIds repeated(MatchedCall& matched, std::int64_t count, FactorId piece) {
  if (count == 1) return {piece};
  return {matched.matcher.add_factor(std::to_string(count), count, /*whole=*/true), piece};
}

// Equal pieces are split alike. Of unequal ones, each rank reads what falls in its part of the result.
FactorIds join_pieces(MatchedCall& matched, const MatchedShapes& pieces) {
  Shape lengths;
  for (const auto* piece : pieces) lengths.push_back(piece->shape[piece->piece_dim]);
  bool equal = is_known(lengths) && std::ranges::count(lengths, lengths[0]) == lengths.size();
  Localiser& localiser = matched.localiser;
  if (matched.tracer) {
    Formulas& formulas = matched.tracer->formulas;
    const FormulaId first = pieces[0]->formulas[pieces[0]->piece_dim];
    FormulaId total = formulas.integer(0);
    for (const auto* piece : pieces) {
      equal = equal && piece->formulas[piece->piece_dim] == first;
      total = formulas.apply(Function::add, {total, piece->formulas[piece->piece_dim]});
    }
    localiser.joined = add_traced_piece_factor(matched, equal ? first : total);
  } else {
    const std::int64_t total = is_known(lengths) ? std::reduce(lengths.begin(), lengths.end()) : kUnknown;
    localiser.joined = add_piece_factor(matched, equal ? lengths[0] : total);
  }
  Interval place;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    const int dim = pieces[i]->piece_dim;
    pieces[i]->dims[dim] = {{localiser.joined}, equal ? Fit::exact : Fit::window};
    place = {place.end, place.end + lengths[i]};
    if (!equal) localiser.pieces.push_back({matched.positions[pieces[i] - matched.subjects.data()], dim, place});
  }
  return repeated(matched, equal ? std::ssize(pieces) : 1, localiser.joined);
}

// What a call's arguments say of the pieces that it cuts.
struct WantedPieces {
  std::int64_t count;                       // If no lengths are listed.
  const Scope::Argument* listed = nullptr;  // The argument that lists them, if any.
  RuleValue lengths;                        // Its value.
};

WantedPieces wanted_pieces(MatchedCall& matched) {
  WantedPieces wanted{std::max(matched.call.output_count, 1)};
  for (const CompiledRule::TensorPattern& sizes : matched.rule.sizes) {
    const Pattern& pattern = *sizes.pattern.chosen(matched.interpreter);
    RuleValue value = matched.is_about_pieces(pattern) ? matched.value_of(sizes.name) : RuleValue();
    if (is_none(value)) continue;
    if (pattern[0].kind == PatternTerm::Kind::count) {
      wanted.count = as_integer(value);
    } else if (std::holds_alternative<TracedValue>(value) || as_literal(value).size() > 0) {
      wanted.listed = matched.scope.argument(sizes.name);
      wanted.lengths = std::move(value);
    }
  }
  return wanted;
}

// `given` lists the lengths, or is one length to cut by. Without it there are `count` pieces.
std::vector<std::int64_t> piece_lengths(std::int64_t total, const Literal* given, std::int64_t count) {
  if (given && !given->type.shape.empty()) {
    const auto is_valid = [&](std::int64_t length) { return length >= 0 && length <= total; };
    if (!std::ranges::all_of(given->ints, is_valid) || std::reduce(given->ints.begin(), given->ints.end()) != total) {
      refuse("the pieces do not add up to {}", total);
    }
    return given->ints;
  }
  if ((given ? given->ints[0] : count) < 1) refuse("there must be at least one piece, of at least one element");
  const std::int64_t length =
      given ? std::min(given->ints[0], kMaxElements) : ceil_div(total, std::min(count, kMaxElements));
  if (given) count = std::max<std::int64_t>(ceil_div(total, length), 1);
  if (count > kMaxLiteralElements) refuse("{} pieces are above the limit of {}", count, kMaxLiteralElements);
  std::vector<std::int64_t> lengths(count);
  for (std::int64_t i = 0; i < count; ++i) lengths[i] = std::clamp<std::int64_t>(total - i * length, 0, length);
  return lengths;
}

// The pieces are read as multiples of their greatest common divisor, and that is split.
std::vector<FactorIds> cut_fixed(MatchedCall& matched, Matcher::MatchedShape& whole, const WantedPieces& wanted) {
  const std::int64_t total = whole.shape[whole.piece_dim];
  if (total == kUnknown) unsupported("the length of {} is not known until run time", whole.name);
  const Literal given = wanted.listed ? matched.integers_in(wanted.lengths) : Literal();
  const std::vector<std::int64_t> lengths = piece_lengths(total, wanted.listed ? &given : nullptr, wanted.count);

  const std::int64_t unit = std::max<std::int64_t>(
      std::reduce(lengths.begin(), lengths.end(), total, std::gcd<std::int64_t, std::int64_t>), 1);
  const FactorId piece = add_piece_factor(matched, unit);
  // A rank's kernel would round a short last piece in its own way.
  matched.map.factors[piece].whole = !wanted.listed && total % wanted.count != 0;
  whole.dims[whole.piece_dim].factors = repeated(matched, total / unit, piece);
  if (wanted.listed && wanted.listed->slot) {
    Localiser::SizeArgument& argument = matched.localiser.sizes.emplace_back(*wanted.listed->slot, given);
    for (const std::int64_t length : given.ints) argument.entries.push_back({{piece}, std::min(length, total) / unit});
  }
  std::vector<FactorIds> pieces;
  pieces.reserve(lengths.size());
  for (const std::int64_t length : lengths) pieces.push_back(repeated(matched, length / unit, piece));
  return pieces;
}

// Pieces of dynamic lengths have no common divisor, so each is a factor of its own, and whole.
std::vector<FactorIds> cut_dynamic(MatchedCall& matched, FormulaId total, const WantedPieces& wanted) {
  std::vector<FactorIds> pieces;
  for (const FormulaId length : piece_formulas(total, wanted.lengths, wanted.count, *matched.tracer))
    pieces.push_back({add_traced_piece_factor(matched, length)});
  return pieces;
}

std::vector<FactorIds> cut_pieces(MatchedCall& matched, Matcher::MatchedShape& whole) {
  const WantedPieces wanted = wanted_pieces(matched);
  const bool is_dynamic = matched.tracer && (!matched.tracer->formulas.is_constant(whole.formulas[whole.piece_dim]) ||
                                             std::holds_alternative<TracedValue>(wanted.lengths));
  return is_dynamic ? cut_dynamic(matched, whole.formulas[whole.piece_dim], wanted) : cut_fixed(matched, whole, wanted);
}

}  // namespace

std::vector<FactorIds> bind_pieces(MatchedCall& matched) {
  MatchedShapes with_pieces;
  for (Matcher::MatchedShape& subject : matched.subjects) {
    if (subject.piece_dim >= 0) with_pieces.push_back(&subject);
  }
  if (with_pieces.empty()) return {{}};
  const bool joins = std::ranges::none_of(matched.rule.outputs, &CompiledRule::TensorPattern::variadic);
  return joins ? std::vector{join_pieces(matched, with_pieces)} : cut_pieces(matched, *with_pieces[0]);
}

}  // namespace shardwright
