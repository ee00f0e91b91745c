#include "planner/dynamic/trials.h"

#include <algorithm>
#include <set>

#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "planner/dynamic/general_call.h"

namespace shardwright {
namespace {

// Enough for a pair of pads on each dimension.
constexpr std::int64_t kMostElementsTried = 2 * kMaxRank;

// Axes, small sizes, the -1 of a Reshape, and each extent of the operands.
std::set<std::int64_t> trial_values(const Call& call) {
  std::set<std::int64_t> values{-1, 0, 1, 2};
  for (const std::optional<Operand>& input : call.inputs) {
    for (std::int64_t dim = 0; input && dim < std::ssize(input->type.shape); ++dim)
      values.insert({dim + 1, input->type.shape[dim]});
  }
  return values;
}

class ArgumentTrials {
 public:
  ArgumentTrials(const Rule& rule, Call call) : rule_(rule), call_(std::move(call)) {}

  std::optional<FactorMap> run() && {
    const std::uint64_t read = rule_.inputs_read(call_);
    for (std::size_t i = 0; i < std::min<std::size_t>(call_.inputs.size(), 64); ++i) {
      if (!call_.inputs[i] || call_.inputs[i]->value || (read >> i & 1) == 0) continue;
      const TensorType& type = call_.inputs[i]->type;
      if (!is_number(type.dtype) || !is_known(type.shape) || elements(type.shape) > kMostElementsTried) continue;
      open_.push_back(i);
      count_ += elements(type.shape);
    }
    if (open_.empty()) return std::nullopt;
    // Each element in turn takes every value, while the others are all 0, all 1, or all different.
    const std::set<std::int64_t> values = trial_values(call_);
    for (const auto& [first, step] : {std::pair{0, 0}, std::pair{1, 0}, std::pair{0, 1}}) {
      std::vector<std::int64_t> others(count_);
      for (std::int64_t at = 0; at < count_; ++at) others[at] = first + at * step;
      for (std::int64_t at = 0; at < count_; ++at) {
        std::vector<std::int64_t> own = others;
        for (const std::int64_t value : values) {
          own[at] = value;
          attempt(own);
        }
      }
    }
    if (!found_ || ranks_differ_) return std::nullopt;
    forget_uninherited();
    return kept_whole(std::move(*found_), "an argument is not known until run time");
  }

 private:
  void attempt(std::span<const std::int64_t> values) {
    for (const std::size_t input : open_) {
      const TensorType& type = call_.inputs[input]->type;
      const std::span<const std::int64_t> own = values.first(elements(type.shape));
      const Literal wide{{DType::int64, type.shape}, {own.begin(), own.end()}, {}};
      call_.inputs[input]->value = std::make_shared<const Literal>(converted(wide, type.dtype));
      values = values.subspan(own.size());
    }
    try {
      note(rule_.bind(call_));
    } catch (const Refusal&) {
      return;  // Most values are invalid.
    }
  }

  void note(FactorMap map) {
    if (!found_) {
      found_ = std::move(map);
      return;
    }
    ranks_differ_ = ranks_differ_ || !same_ranks(*found_, map);
    for (std::size_t i = 0; !ranks_differ_ && i < map.outputs.size(); ++i) {
      Shape& shape = found_->outputs[i].type.shape;
      for (std::size_t dim = 0; dim < shape.size(); ++dim) {
        if (shape[dim] != map.outputs[i].type.shape[dim]) shape[dim] = kUnknown;
      }
    }
  }

  // The trials may all agree by chance on an extent that the arguments give.
  void forget_uninherited() {
    const auto is_inherited = [&](FactorId id) {
      return std::ranges::any_of(found_->inputs, [&](const TensorMap& input) { return input.has(id); });
    };
    for (TensorMap& output : found_->outputs) {
      for (std::size_t dim = 0; dim < output.dims.size(); ++dim) {
        if (!std::ranges::all_of(output.dims[dim].factors, is_inherited)) output.type.shape[dim] = kUnknown;
      }
    }
  }

  const Rule& rule_;
  Call call_;
  std::vector<std::size_t> open_;  // The inputs that are tried.
  std::int64_t count_ = 0;         // Of their elements.
  std::optional<FactorMap> found_;
  bool ranks_differ_ = false;
};

}  // namespace

std::optional<FactorMap> map_by_trials(const Rule& rule, Call call) {
  return ArgumentTrials(rule, std::move(call)).run();
}

}  // namespace shardwright
