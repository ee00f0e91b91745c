// A YAML rule after loading: parsed, and with every name in it known to be defined.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/rules/pattern.h"
#include "core/support/yaml_file.h"

namespace shardwright {

struct CompiledRule {
  using Names = std::vector<std::string>;

  struct TensorPattern {
    std::string name;
    bool variadic = false;
    Conditional<Pattern> pattern;
    std::optional<Expression> dtype;  // Of an output.
  };
  struct ReducedFactor {
    std::string factor;
    Conditional<std::string> kind;  // "mean", or a Reduction's name.
  };
  struct Window {
    std::string over;
    std::map<std::string, Expression, std::less<>> settings;
    std::string onto;  // May be empty.
  };
  struct StepsEntry {
    Conditional<Names> factors;
    std::shared_ptr<const Steps> steps;
  };

  struct Paired {
    Pairing::Kind kind = Pairing::Kind::ring;
    std::string leader;
    std::string follower;
    std::string copies;  // A factor, or empty for one.
    std::optional<Expression> condition;
  };

  struct SavedTensor {
    std::string name;
    bool is_output = false;
    std::optional<std::int64_t> index;  // Of `xs[1]`.
  };
  // By operator, by a prefix of it such as its dialect, or "" for any.
  template <typename T>
  using ByOperator = std::map<std::string, T, std::less<>>;

  ByOperator<Signature> signatures;
  Names passes;
  std::optional<Expression> covers;
  std::optional<Expression> random;
  std::optional<Expression> output_count;  // Of `ys...`.
  std::vector<std::pair<std::string, Expression>> lets;
  std::vector<TensorPattern> inputs;
  std::vector<TensorPattern> sizes;
  std::vector<TensorPattern> outputs;
  std::string pieces;  // The `s` of `sum(s)`, if the rule has one.
  std::optional<Window> window;
  std::vector<Conditional<Names>> whole;
  std::vector<ReducedFactor> reduce;
  std::vector<Conditional<Names>> linear;
  std::optional<Paired> paired;
  Names once;
  Names samples;
  bool aliases = false;
  std::optional<std::vector<ProductTerm>> flops;
  std::optional<Expression> density;
  std::optional<Kernel> kernel;
  ByOperator<std::vector<SavedTensor>> saves;
  std::optional<double> backward_flops;
  std::optional<Expression> keeps_mask;
  std::vector<StepsEntry> steps;
  std::shared_ptr<const Steps> value;

  bool counts_cut_output = false;
  Names counts_matrix;
  bool counts_unit_dims_unmapped = false;
  std::optional<Expression> counts_partial_if;

  std::vector<Yaml> examples;

  const Signature& signature_for(std::string_view op) const;
  // Null if the rule does not say.
  const std::vector<SavedTensor>* saves_for(std::string_view op) const;
};

// `keys` is one rule, with the keys that it inherits by `like` filled in.
CompiledRule compile_rule(const Yaml& keys);

}  // namespace shardwright
