// Matches patterns against shapes, and so finds a call's factors and their sizes.
//
// `a: B m k` against [2, 3, 4, 6] and `b: k n` against [6, 5] give five factors: two for the run B, of sizes 2 and 3,
// and m = 4, k = 6 and n = 5. Had b been [7, 5], the call would be refused.
#pragma once

#include <string_view>
#include <vector>

#include "core/rules/pattern.h"

namespace shardwright {

using DimMaps = absl::InlinedVector<DimMap, 4>;

// One for each call: match() comes first, and output() then uses the factors that it found.
class Matcher {
 public:
  // New factors go into `factors`, and their names into `scope`, where `interpreter` sees them.
  Matcher(std::vector<Factor>& factors, Scope& scope, Interpreter& interpreter)
      : factors_(factors), scope_(scope), interpreter_(interpreter) {
    factors_.reserve(kUsualFactors);
    scope_.factors.reserve(kUsualFactors);
  }

  // A tensor's shape, or the value of an argument that holds sizes.
  struct MatchedShape {
    std::string_view name;
    const Pattern* pattern;
    Shape shape;
    bool holds_sizes = false;
    DimMaps dims;        // Filled in by match().
    int piece_dim = -1;  // Where the pattern has `s` or `sum(s)`, which match() leaves to the caller.
    // These two are only for a traced call: each extent's formula, and the term that match() finds for it.
    std::vector<std::int32_t> formulas;
    std::vector<const PatternTerm*> terms;
  };

  // Refuses shapes that disagree with their patterns or with each other.
  void match(std::span<MatchedShape> subjects, std::string_view pieces);

  FactorId add_factor(std::string name, std::int64_t size, bool whole = false);

  // The dimensions of an output. `pieces` stands for the terms `s` and `sum(s)`.
  TensorMap output(const Pattern& pattern, std::span<const MatchedShape> inputs, std::string_view piece_name,
                   const FactorIds& pieces);

 private:
  struct Product {
    MatchedShape* subject;
    int dim;
  };
  using Dims = absl::InlinedVector<int, 8>;
  using Assigned = absl::InlinedVector<std::pair<const PatternTerm*, Dims>, 6>;
  static constexpr std::size_t kUsualFactors = 8;

  bool try_match(MatchedShape& subject);
  bool assign_terms(std::span<const PatternTerm* const> terms, const Dims& dims, const MatchedShape& subject,
                    Assigned& assigned);
  std::optional<std::int64_t> length_of(const PatternTerm& term);
  void bind_term(const PatternTerm& term, const Dims& dims, MatchedShape& subject);
  void bind_dim(const PatternTerm& term, FactorId id, int dim, MatchedShape& subject);
  void share(std::span<MatchedShape* const> lists);
  void solve_products();
  FactorId single(const PatternTerm& term);
  FactorIds& named(std::string_view name);
  std::optional<Dims> anchored_dims(const PatternTerm& term, std::int64_t rank, bool adds);
  DimMaps expand(const PatternTerm& term);

  std::vector<Factor>& factors_;
  Scope& scope_;
  Interpreter& interpreter_;
  std::string_view pieces_;
  std::int64_t first_rank_ = 0;
  // For each factor, the subject that gave its size, if one has.
  absl::InlinedVector<std::string_view, kUsualFactors> sized_by_;
  absl::InlinedVector<std::string_view, 4> exact_runs_;
  std::vector<Product> products_;
};

}  // namespace shardwright
