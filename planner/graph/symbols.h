// The values that a user gives to a model's symbolic extents.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "planner/graph/graph.h"

namespace shardwright {

// By the symbol's name, or as "input.0" for dimension 0 of an input.
using Dims = std::map<std::string, std::int64_t, std::less<>>;

// "tensor.0"
std::string position_of(const Tensor& tensor, std::size_t dim);
// What the model calls an extent, or else its position.
std::string symbol_of(const Tensor& tensor, std::size_t dim);

// A length whose value the user did not simply fix, for the summary.
struct Length {
  enum class Origin : std::uint8_t { given, derived, data };

  std::string name;
  std::int64_t typical;
  std::int64_t longest;
  Origin origin;
};

class Symbols {
 public:
  struct Value {
    std::int64_t extent = 0;
    bool dynamic = false;  // The extent is only typical.
    std::int64_t longest = 0;
    bool is_guess = false;  // No input has it, so it is for an extent that depends on the data.
  };

  // Refuses a name that no tensor has. If only the length of a mask has no value, it is that of a cache plus that of
  // the new tokens.
  Symbols(const Graph& graph, Dims dims, const std::vector<std::string>& dynamic, Dims longest = {});

  bool has_dynamic() const { return !dynamic_.empty(); }
  // Those of the inputs that are dynamic or derived.
  std::vector<Length> lengths() const;

  // Of an extent that the tensor's declaration leaves open. A symbol may also be a sum of products, as "past + seq".
  std::optional<Value> value_of(const Tensor& tensor, std::size_t dim) const;

  // The tensor's declared type, with the extents that have a value other than a guess.
  std::optional<TensorType> declared(const Tensor& tensor) const;

 private:
  void check_names(const Graph& graph);
  void derive_mask_length(const Graph& graph);
  std::optional<Value> named(std::string_view name) const;
  std::optional<Value> computed(std::string_view sum) const;

  Dims dims_;
  std::set<std::string, std::less<>> dynamic_;
  Dims longest_;
  std::set<std::string, std::less<>> guesses_;
  std::string derived_;
};

}  // namespace shardwright
