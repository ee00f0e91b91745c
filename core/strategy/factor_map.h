// The one fact about a call from which all of its sharding follows: which dimensions share a factor.
//
//   MatMul   [m, k] [k, n] -> [m, n]     k is reduced by sum
//   Reshape  [(a b), c] -> [a, (b c)]    a dimension is a product of factors
//   Conv     [b, c, window(h)] ... -> [b, o, h]
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/support/interval.h"
#include "core/tensor/call.h"
#include "core/tensor/reduction.h"

namespace shardwright {

struct Scope;
struct Steps;
struct Strategy;
struct Tracer;

using FactorId = std::int32_t;
using FactorIds = absl::InlinedVector<FactorId, 4>;

struct Factor {
  std::string name;
  std::int64_t size = 1;
  bool whole = false;                  // The kernel needs all of it. A Decomposition may still split it.
  std::optional<Reduction> reduction;  // What splitting it leaves pending on the outputs that lack it.
  bool mean = false;                   // The kernel divides by the size, so local results count by their share.
};

enum class Fit : std::uint8_t {
  exact,      // The extent is the product of the factors, the first the most significant.
  broadcast,  // The extent is 1, however the factors are split.
  window,     // Of an input: the interval that a shard of its one factor reads is given by `localise`.
};

struct DimMap {
  FactorIds factors;  // With none, the dimension is never split.
  Fit fit = Fit::exact;
};

enum class Use : std::uint8_t {
  absent,
  tensor,
  argument,  // A constant input that was read when binding. Each rank is passed it, or its replacement.
};

struct TensorMap {
  Use use = Use::absent;
  TensorType type;
  absl::InlinedVector<DimMap, 4> dims;
  bool once = false;     // An input added to the result, as a bias is: only one rank of a pending sum may add it.
  bool sampled = false;  // An input of which the kernel reads no more elements than the result has.

  bool has(FactorId factor) const;
  static TensorMap whole(TensorType type, Use use = Use::tensor);
};

// What a rank holds of one factor.
struct Shard {
  std::int64_t start = 0;  // Of its first run.
  std::int64_t length = 0;
  bool split = false;
};

// How a rank's call differs from the model's.
struct LocalCall {
  struct Read {
    int input;
    int dim;
    Interval interval;
  };
  // The local call gives `extent` positions. Each position of the shard is one of them, or a weighted sum of several.
  struct Resample {
    int output;
    int dim;
    std::int64_t extent;
    std::vector<std::int64_t> indices;  // As many for each position, one position after another.
    std::vector<double> weights;        // One for each index, or none if positions are only picked.
  };

  std::vector<std::pair<Slot, Attribute>> replaced;  // A monostate leaves the argument out.
  std::vector<Read> reads;                           // For each window whose factor is split.
  std::vector<Resample> resamples;
};

// Another way to compute the call, taken when any of `factors` is split.
struct Decomposition {
  FactorIds factors;
  std::shared_ptr<const Steps> steps;
};

struct FlopTerm {
  double coefficient = 1;
  FactorIds factors;
};

// How lists of counts, as MindSpore writes strategies, apply to the call.
struct CountsConvention {
  bool cuts_output = false;         // The first list cuts the output, not an input.
  FactorIds matrix;                 // The device matrix's axes. By default, the dimensions of the longest list.
  bool unit_dims_unmapped = false;  // An input dimension of size 1 maps to no axis.
  bool keeps_partial = false;       // Under pure data parallelism the user wants each rank's own result.
};

// Which of a device's sustained rates prices a call's flops.
enum class Kernel : std::uint8_t { elementwise, product, attention };

// Two factors that the same mesh axes may split, if the host's kernel brings their shards together.
struct Pairing {
  enum class Kind : std::uint8_t {
    ring,      // The operands that have `follower` visit every rank in turn, as keys and values do.
    dispatch,  // The first operand's rows go to the ranks that need them and back, as tokens do to experts.
  };

  Kind kind;
  FactorId leader;
  FactorId follower;
  double copies = 1;       // Of each row that is dispatched.
  bool is_causal = false;  // A position of the leader meets only those of the follower up to its own.
};

inline std::string_view name_of(Pairing::Kind kind) { return kind == Pairing::Kind::ring ? "ring" : "dispatch"; }

// The tensors that a call's backward pass reads: bit i stands for input, or output, i.
struct Saved {
  std::uint64_t inputs = 0;
  std::uint64_t outputs = 0;
};

// After completed(): every FactorId indexes `factors`, an exact dimension's extent is the product of its factors'
// sizes, and `flops` is set.
struct FactorMap {
  std::vector<Factor> factors;
  std::vector<TensorMap> inputs;
  std::vector<TensorMap> outputs;
  // Each entry is a set of inputs that may arrive as pending sums, which then stay pending.
  std::vector<absl::InlinedVector<int, 2>> linear;
  std::optional<std::vector<FlopTerm>> flops;  // A sum of products. By default, the output's and reduced factors.
  bool aliases = false;                        // The result is a view of an operand, so no bytes are touched.

  // These are unset if the rule does not say, and are then for the reader to infer.
  std::optional<Kernel> kernel;
  std::optional<Saved> saves;
  std::optional<double> backward_flops;  // As a multiple of the forward flops.
  bool keeps_mask = false;               // Training keeps one byte for each output element, as dropout does.
  bool is_random = false;
  std::optional<Pairing> pairing;

  // From each factor's shard, none of them empty. Null if every rank makes the model's call unchanged.
  std::function<LocalCall(const Call&, std::span<const Shard>)> localise;
  // Why a strategy that the factors allow cannot be taken, if it cannot. May be null.
  std::function<std::optional<std::string>(const FactorMap&, const Strategy&)> veto;

  std::vector<Decomposition> decompositions;
  std::shared_ptr<const Steps> value;  // The call in primitives, if shape arithmetic may need it.
  std::shared_ptr<const Scope> scope;  // The names that `decompositions` and `value` use.

  CountsConvention counts;
  std::string caveat;  // Why nothing may be split, for a warning. Empty if the rule covers the call.

  bool has_decomposition(FactorId factor) const;
  bool has_window(FactorId factor) const;
  bool is_splittable(FactorId factor) const { return !factors[factor].whole || has_decomposition(factor); }
};

// Refuses a map that contradicts itself or the call. Makes whole the factors that cannot be split, fills in the
// default flops, and drops the linear sets that are not of floats. Every map passes through here.
FactorMap completed(FactorMap map, const Call& call);

// Keeps the types, and lets nothing be split.
FactorMap kept_whole(FactorMap map, std::string caveat);

// "[m, k] [k, n] -> [m, n] sum(k)"
std::string to_text(const FactorMap& map);

// What a YAML rule and a plugin have in common.
class Rule {
 public:
  virtual ~Rule() = default;

  // Refuses an invalid call. A call that the rule does not cover is refused as `unsupported`.
  virtual FactorMap bind(const Call& call) const = 0;

  // As bind(), for a call whose dynamic sizes the tracer has as formulas. None if the rule takes only numbers.
  virtual std::optional<FactorMap> trace(const Call&, Tracer&) const { return std::nullopt; }

  // Bit i is set if bind() wants the contents of input i.
  virtual std::uint64_t inputs_read(const Call& call) const = 0;
};

}  // namespace shardwright
