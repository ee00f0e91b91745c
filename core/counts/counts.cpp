#include "core/counts/counts.h"

#include <algorithm>
#include <numeric>

#include "core/steps/emit_call.h"
#include "core/support/limits.h"
#include "core/support/refusal.h"

namespace shardwright {
namespace {

constexpr std::size_t kMostStrategies = 1'000'000;

// The device matrix's axes, and the tensors that the lists cut.
class Grid {
 public:
  explicit Grid(const FactorMap& map) : map_(map) {
    for (const TensorMap& input : map.inputs) {
      if (map.counts.cuts_output && cut_.empty()) {
        cut_.push_back(&map.outputs[0]);
      } else if (input.use == Use::tensor) {
        cut_.push_back(&input);
      }
    }
    if (map.counts.cuts_output && cut_.empty()) cut_.push_back(&map.outputs[0]);
    for (const FactorId factor : map.counts.matrix) axes_.push_back({factor});
    if (axes_.empty() && !cut_.empty()) {
      longest_ = std::ranges::max(cut_, {}, [](const TensorMap* tensor) { return tensor->dims.size(); });
      for (const DimMap& dim : longest_->dims) axes_.push_back(dim.factors);
    }
    for (const TensorMap* tensor : cut_) {
      for (int dim = 0; dim < tensor->dims.size(); ++dim) {
        if (!tensor->dims[dim].factors.empty() && axis_of(*tensor, dim) < 0) axes_.push_back(tensor->dims[dim].factors);
      }
    }
  }

  const std::vector<const TensorMap*>& cut() const { return cut_; }
  int size() const { return static_cast<int>(axes_.size()); }

  int axis_of(const TensorMap& tensor, int dim) const {
    if (&tensor == longest_) return dim;
    for (const FactorId factor : tensor.dims[dim].factors) {
      const auto found =
          std::ranges::find_if(axes_, [&](const FactorIds& ids) { return std::ranges::count(ids, factor) > 0; });
      if (found != axes_.end()) return static_cast<int>(found - axes_.begin());
    }
    return -1;
  }

  // Blocks are contiguous, so an axis cuts the most significant factor that is longer than 1.
  std::optional<FactorId> factor_cut_by(int axis) const {
    const auto* found = std::ranges::find_if(axes_[axis], [&](FactorId id) { return map_.factors[id].size != 1; });
    return found == axes_[axis].end() ? std::nullopt : std::optional(*found);
  }

  bool can_cut(FactorId factor) const {
    for (int axis = 0; axis < size(); ++axis) {
      if (factor_cut_by(axis) == factor) return true;
    }
    return false;
  }

  // The count that a list must have for a dimension, given the matrix.
  std::int64_t count_of(const TensorMap& tensor, int dim, const Shape& matrix) const {
    const int axis = axis_of(tensor, dim);
    return axis < 0 || tensor.dims[dim].fit == Fit::broadcast ? 1 : matrix[axis];
  }

 private:
  const FactorMap& map_;
  std::vector<const TensorMap*> cut_;
  const TensorMap* longest_ = nullptr;
  std::vector<FactorIds> axes_;
};

// A constant input, such as a reduction's axes, may be given a list that cuts nothing.
Counts without_arguments(const FactorMap& map, const Grid& grid, const Counts& counts) {
  if (counts.size() == grid.cut().size() || counts.size() != map.inputs.size()) return counts;
  Counts kept;
  for (std::size_t input = 0; input < counts.size(); ++input) {
    const bool cuts = map.inputs[input].use == Use::tensor || (input == 0 && map.counts.cuts_output);
    if (cuts || std::ranges::count(counts[input], 1) != counts[input].size()) kept.push_back(counts[input]);
  }
  return kept;
}

Shape matrix_of(const Grid& grid, const Counts& counts) {
  if (counts.size() != grid.cut().size())
    refuse("it has {} lists, and the call takes {}", counts.size(), grid.cut().size());
  Shape matrix(grid.size(), 0);
  for (std::size_t list = 0; list < counts.size(); ++list) {
    const TensorMap& tensor = *grid.cut()[list];
    const Shape& shape = tensor.type.shape;
    if (counts[list].size() != shape.size()) {
      refuse("list {} has {} counts for the shape {}", list, counts[list].size(), to_text(shape));
    }
    for (int dim = 0; dim < shape.size(); ++dim) {
      const std::int64_t count = counts[list][dim];
      const int axis = grid.axis_of(tensor, dim);
      if (count < 1 || (shape[dim] != kUnknown && shape[dim] % count != 0)) {
        refuse("the count {} in list {} does not divide dimension {} of {}", count, list, dim, to_text(shape));
      }
      if (count > 1 && axis < 0) refuse("the operator needs dimension {} of {} whole", dim, to_text(shape));
      if (axis < 0 || tensor.dims[dim].fit == Fit::broadcast) continue;
      if (matrix[axis] != 0 && matrix[axis] != count) {
        refuse("list {} cuts dimension {} into {}, and an earlier one cuts the same into {}", list, dim, count,
               matrix[axis]);
      }
      matrix[axis] = count;
    }
  }
  std::ranges::replace(matrix, 0, 1);
  return matrix;
}

Mesh mesh_of(const Shape& matrix, std::int64_t devices) {
  std::vector<Mesh::Named> axes;
  std::int64_t copies = devices;
  for (const std::int64_t count : matrix) {
    if (copies % count != 0) refuse("the device matrix {} does not divide {} devices", to_text(matrix), devices);
    copies /= count;
    axes.push_back({fmt::format("d{}", axes.size()), count});
  }
  if (copies > 1) axes.push_back({"repeat", copies});
  return Mesh(std::move(axes));
}

Strategy strategy_of(const FactorMap& map, const Grid& grid, const Mesh& mesh) {
  Strategy strategy;
  for (int index = 0; index < grid.size(); ++index) {
    const Axis axis = mesh.axis(index);
    if (axis.size == 1) continue;
    const std::optional<FactorId> id = grid.factor_cut_by(index);
    const Factor* factor = id ? &map.factors[*id] : nullptr;
    if (!factor || factor->whole || map.has_window(*id) ||
        (factor->size != kUnknown && factor->size % axis.size != 0)) {
      refuse("the operator cannot have the device matrix's axis {} cut into {}: it needs that dimension whole", index,
             axis.size);
    }
    insert(strategy.splits, {*id, axis});
  }
  if (const std::optional<std::string> why = objection(map, strategy)) refuse("{}", *why);
  return strategy;
}

TensorInfo info_of(const FactorMap& map, const Grid& grid, const Mesh& mesh, const TensorMap& tensor, Layout layout,
                   bool is_input) {
  const Shape& shape = tensor.type.shape;
  TensorInfo info{std::move(layout), shape, {}, {}, {}};
  info.slice_shape = local_shape(info.layout, shape, 0);
  for (int dim = 0; dim < shape.size(); ++dim) {
    const std::span<const Split> splits = on_dim(info.layout.splits, dim);
    if (splits.size() > 1 || !is_contiguous(splits)) {
      refuse("dimension {} of {} would not be cut into blocks: the operator needs it whole", dim, to_text(shape));
    }
    int axis = splits.empty() ? grid.axis_of(tensor, dim) : splits[0].axis.index;
    if (axis >= 0 && splits.empty() && shape[dim] != 0) {
      const std::optional<FactorId> cut = grid.factor_cut_by(axis);
      const bool repeated = map.counts.cuts_output && is_input && cut && !tensor.has(*cut);
      const bool unit = map.counts.unit_dims_unmapped && is_input && shape[dim] == 1;
      if (mesh.axis(axis).size > 1 || repeated || unit) axis = -1;
    }
    info.tensor_map.push_back(axis < 0 ? -1 : static_cast<int>(mesh.named().size()) - 1 - axis);
    const auto is_reduced = [&](FactorId id) {
      return !map.outputs[0].has(id) && (map.factors[id].reduction || map.has_decomposition(id));
    };
    if (is_input && std::ranges::any_of(tensor.dims[dim].factors, is_reduced)) info.reduced_dims.push_back(dim);
  }
  return info;
}

void add_forward(const Call& call, const FactorMap& map, CountedCall& counted) {
  if (decomposition_for(map, counted.strategy)) {
    // The steps make the same collectives whatever an unknown extent is, so any that the counts divide will do.
    FactorMap known = map;
    const auto settle = [&](std::int64_t& extent) { extent = extent == kUnknown ? counted.matrix.devices() : extent; };
    for (Factor& factor : known.factors) settle(factor.size);
    for (auto* tensors : {&known.inputs, &known.outputs}) {
      for (TensorMap& tensor : *tensors) std::ranges::for_each(tensor.type.shape, settle);
    }
    counted.forward = trace_call(call, known, counted.strategy).collectives;
  }
  for (std::size_t index = 0; index < counted.outputs.size(); ++index) {
    const TensorInfo& output = counted.outputs[index];
    if (output.layout.pending.empty()) continue;
    const DType dtype = map.outputs[index].type.dtype;
    const auto bytes = static_cast<double>(bytes_of({dtype, output.slice_shape}));
    counted.forward.push_back({CollectiveKind::all_reduce, output.layout.reduction, output.layout.pending, dtype, bytes,
                               all_reduce_bytes(bytes, output.layout.pending)});
  }
  for (const Split& split : counted.strategy.splits) {
    if (map.factors[split.dim].mean)
      counted.forward_divisor = std::max<std::int64_t>(counted.forward_divisor, 1) * split.axis.size;
  }
}

}  // namespace

Axes CountedCall::mirror_axes(const TensorInfo& tensor) const {
  return without(matrix.axes(), axes_of(tensor.layout.splits));
}

CountedCall apply_counts(const Call& call, const FactorMap& map, const Counts& counts, std::int64_t devices) {
  const Grid grid(map);
  CountedCall counted{mesh_of(matrix_of(grid, without_arguments(map, grid, counts)), devices)};
  counted.strategy = strategy_of(map, grid, counted.matrix);
  for (int index = 0; index < map.inputs.size(); ++index) {
    std::optional<TensorInfo>& info = counted.inputs.emplace_back();
    if (map.inputs[index].use != Use::tensor) continue;
    info =
        info_of(map, grid, counted.matrix, map.inputs[index], input_layout(call, map, counted.strategy, index), true);
  }
  for (int index = 0; index < map.outputs.size(); ++index) {
    counted.outputs.push_back(
        info_of(map, grid, counted.matrix, map.outputs[index], output_layout(map, counted.strategy, index), false));
  }
  counted.left_partial = map.counts.keeps_partial && !counts.empty() && !counts[0].empty() && counts[0][0] == devices;
  if (!counted.left_partial) add_forward(call, map, counted);
  return counted;
}

std::optional<Counts> counts_of(const FactorMap& map, const Strategy& strategy) {
  if (!strategy.passing.empty() || strategy.paired || decomposition_for(map, strategy)) return std::nullopt;
  const Grid grid(map);
  for (const Split& split : strategy.splits) {
    const auto shows = [&](const TensorMap* tensor) { return tensor->has(split.dim); };
    if (split.uneven != 0 || map.has_window(split.dim) || std::ranges::none_of(grid.cut(), shows)) return std::nullopt;
    if (!grid.can_cut(split.dim)) return std::nullopt;
  }
  Counts counts;
  for (const TensorMap* tensor : grid.cut()) {
    const Splits splits = splits_of(map, strategy, *tensor);
    Shape& list = counts.emplace_back();
    for (int dim = 0; dim < tensor->dims.size(); ++dim) {
      if (!is_contiguous(on_dim(splits, dim))) return std::nullopt;
      list.push_back(group_size(axes_of(on_dim(splits, dim))));
    }
  }
  return counts;
}

std::vector<Counts> enumerate_counts(const Call& call, const FactorMap& map, std::int64_t devices) {
  const Grid grid(map);
  Shape longest(grid.size(), 1);  // What each axis's count must divide.
  for (int axis = 0; axis < grid.size(); ++axis) {
    const std::optional<FactorId> id = grid.factor_cut_by(axis);
    if (id && !map.factors[*id].whole) longest[axis] = std::abs(map.factors[*id].size);
  }
  for (const TensorMap* tensor : grid.cut()) {
    for (int dim = 0; dim < tensor->dims.size(); ++dim) {
      if (const int axis = grid.axis_of(*tensor, dim); axis >= 0 && tensor->type.shape[dim] == kUnknown)
        longest[axis] = 1;
    }
  }
  std::vector<Shape> matrices{{}};
  for (const std::int64_t size : longest) {
    std::vector<Shape> longer;
    for (const Shape& matrix : matrices) {
      const std::int64_t most = std::gcd(devices / elements(matrix), size);
      for (std::int64_t count = 1; count <= most; ++count) {
        if (most % count == 0) longer.emplace_back(matrix).push_back(count);
      }
      if (longer.size() > kMostStrategies) refuse("there are more than {} strategies", kMostStrategies);
    }
    matrices = std::move(longer);
  }

  std::vector<Counts> found;
  for (const Shape& matrix : matrices) {
    Counts counts;
    for (const TensorMap* tensor : grid.cut()) {
      Shape& list = counts.emplace_back();
      for (int dim = 0; dim < tensor->dims.size(); ++dim) list.push_back(grid.count_of(*tensor, dim, matrix));
    }
    try {
      apply_counts(call, map, counts, devices);
      found.push_back(std::move(counts));
    } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): an invalid candidate is simply not listed.
    }
  }
  std::ranges::sort(found, [](const Counts& a, const Counts& b) {
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
  });
  return found;
}

CountsCost cost_of(const CountedCall& counted, const FactorMap& map, const std::vector<bool>& is_parameter) {
  CountsCost cost;
  const std::int64_t output = bytes_of({map.outputs[0].type.dtype, counted.outputs[0].slice_shape});
  for (std::size_t index = 0; index < counted.inputs.size(); ++index) {
    if (!counted.inputs[index]) continue;
    const std::int64_t bytes = bytes_of({map.inputs[index].type.dtype, counted.inputs[index]->slice_shape});
    cost.computation += bytes;
    if (is_parameter[index] && !counted.mirror_axes(*counted.inputs[index]).empty()) cost.backward += bytes;
  }
  if (map.counts.cuts_output) cost.computation = output;
  for (const InnerCollective& inner : counted.forward) cost.forward += static_cast<std::int64_t>(inner.operand_bytes);
  cost.computation += cost.forward * (counted.forward_divisor > 0 ? 2 : 1);
  return cost;
}

}  // namespace shardwright
