// Every tiling must satisfy these. `tiling_test --gtest_random_seed=N` tries other calls than the usual ones.
//
// 1. At most the chip's cores start, and each has work, unless the space is empty.
// 2. The tiles cover the space exactly once.
// 3. The buffers start on 32-byte boundaries and fit. A matmul is cut only between fractals.
// 4. With several cores, no store is under 32 bytes unless it ends the tensor: the hardware moves whole blocks, and
//    would overwrite a neighbour's results.
// 5. One core writes each output element, unless the tiling is atomic or has a workspace.
// 6. A replay from the node, key and data, with the cores in any order, gives the untiled result.
// 7. Equal queries get equal answers.
//
// The data is read as tiling/tiler.cpp lays it out. Elements are small whole numbers held in doubles, so that sums are
// exact in any order. The untiled results are computed from logical indices, and use nothing of the tilers'.
#include "tests/tiling/replay.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>

#include "tiling/infer.h"
#include "tiling/matmul.h"
#include "tiling/pointwise.h"
#include "tiling/reduce.h"
#include "tiling/rows.h"

namespace shardwright::tiling::testing {
namespace {

using Memory = std::vector<double>;

void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

template <typename Visit>
void for_each_index(const Box& box, const Visit& visit) {
  Shape index = box.start;
  for (Int left = elements(box.size); left > 0; --left) {
    visit(index);
    for (std::size_t axis = index.size(); axis-- > 0;) {
      if (++index[axis] < box.start[axis] + box.size[axis]) break;
      index[axis] = box.start[axis];
    }
  }
}

Box whole(const Shape& shape) { return {Shape(shape.size()), shape}; }

Int dot(const Shape& a, const Shape& b) { return std::inner_product(a.begin(), a.end(), b.begin(), Int{0}); }

// Row-major, reading the index's last axes and broadcasting.
Int flat(const Shape& shape, const Shape& index) {
  Int offset = 0;
  auto at = index.end() - std::ssize(shape);
  for (const Int extent : shape) {
    const Int along = *at++;
    offset = offset * extent + (along < extent ? along : along % extent);
  }
  return offset;
}

// Where a format keeps the element with a logical row-major number.
Int position(const TensorDesc& tensor, Int number) {
  const Shape& origin = tensor.origin_shape;
  const Int c0 = c0_of(tensor.dtype);
  if (tensor.format == Format::nd || tensor.format == Format::nchw) return number;
  if (tensor.format == Format::fractal_nz || tensor.format == Format::fractal_zz) {
    const Int rows = origin.size() > 1 ? origin.end()[-2] : 1;
    const Int column = number % origin.back();
    const Int row = number / origin.back() % rows;
    const Shape matrix(tensor.shape.end() - 4, tensor.shape.end());
    const Int first = number / origin.back() / rows * elements(matrix);
    if (tensor.format == Format::fractal_nz) return first + flat(matrix, {column / c0, row / 16, row, column});
    return first + flat(matrix, {row / c0, column / c0, row, column});
  }
  Shape nchw = origin;
  if (nchw.size() < 4) nchw.insert(nchw.begin(), 1);
  nchw.resize(4, 1);
  const Int w = number % nchw[3];
  const Int h = number / nchw[3] % nchw[2];
  const Int c = number / nchw[3] / nchw[2] % nchw[1];
  const Int n = number / nchw[3] / nchw[2] / nchw[1];
  switch (tensor.format) {
    case Format::nhwc: return flat(tensor.shape, {n, h, w, c});
    case Format::hwcn: return flat(tensor.shape, {h, w, c, n});
    case Format::nc1hwc0: return flat(tensor.shape, {n, c / c0, h, w, c});
    case Format::fractal_z: return flat(tensor.shape, {(c / c0 * nchw[2] + h) * nchw[3] + w, n / 16, n, c});
    default: throw std::runtime_error("the replay does not know this format");
  }
}

class Decoder {
 public:
  explicit Decoder(const RunInfo& info) : words_(info.data.size() / sizeof(Int)) {
    std::memcpy(words_.data(), info.data.data(), words_.size() * sizeof(Int));
  }
  Int word() { return words_.at(next_++); }
  Ruler ruler() { return {word(), word(), word()}; }
  Shape list() {
    Shape values(word());
    for (Int& value : values) value = word();
    return values;
  }
  Split split() {
    std::vector<Ruler> axes(word());
    for (Ruler& axis : axes) axis = ruler();
    return {axes, word(), word(), word()};
  }
  bool is_done() const { return next_ == words_.size(); }

 private:
  Shape words_;
  std::size_t next_ = 0;
};

// A tensor or a slab of a workspace, which cores store into.
struct Target {
  Memory values;
  Int element_bytes;
  std::vector<bool> written = std::vector<bool>(values.size());
};

using Stores = std::map<Int, double>;

// Global memory, and the checks that hold for every tiler.
class Chip {
 public:
  Chip(const Node& node, const RunInfo& info, std::mt19937_64& random) : info_(info), random_(random) {
    for (const TensorDesc* operand : node.operands()) inputs.push_back(random_tensor(*operand, node));
    for (const TensorDesc& output : node.outputs) {
      outputs.push_back({Memory(elements(output.shape), info.clear_atomic ? 0 : NAN), output.dtype.bytes});
    }
  }

  Shape cores() {
    Shape order(info_.block_dim);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random_);
    return order;
  }

  void set_space(const Shape& space, Int points) {
    require(elements(space) == points, "the space has the wrong number of points");
    space_ = space;
    visited_.resize(points);
    loads_.resize(info_.block_dim);
  }

  template <typename Visit>
  void work_through(Int core, const Box& tile, const Visit& visit) {
    for (std::size_t axis = 0; axis < space_.size(); ++axis) {
      require(tile.start[axis] >= 0 && tile.size[axis] > 0 && tile.start[axis] + tile.size[axis] <= space_[axis],
              "a tile is empty or outside the space");
    }
    loads_[core] += elements(tile.size);
    for_each_index(tile, [&](const Shape& index) {
      auto visited = visited_[flat(space_, index)];
      require(!visited, "a point is covered twice");
      visited = true;
      visit(index);
    });
  }

  // Each run of neighbouring offsets is one store.
  void store(Target& target, const Stores& stores, bool atomic = false) const {
    Int run = 0;
    for (auto each = stores.begin(); each != stores.end();) {
      const auto [offset, value] = *each++;
      target.values.at(offset) = atomic ? target.values.at(offset) + value : value;
      require(atomic || !target.written[offset], "an element is written twice");
      target.written[offset] = true;
      ++run;
      if (each != stores.end() && each->first == offset + 1) continue;
      require(info_.block_dim == 1 || run * target.element_bytes >= kBlockBytes || offset + 1 == target.values.size(),
              "a store is under a block");
      run = 0;
    }
  }

  std::vector<Target> slabs(std::size_t workspace, Int parts, Int slab_bytes, Int count, Int element_bytes) const {
    require(slab_bytes % kBlockBytes == 0 && info_.workspaces.at(workspace) % kBlockBytes == 0, "a ragged workspace");
    require(count * element_bytes <= slab_bytes && parts * slab_bytes <= info_.workspaces[workspace],
            "the workspace is too small");
    return std::vector<Target>(parts, {Memory(count, NAN), element_bytes});
  }

  Shape finish() const {
    require(std::ranges::count(visited_, false) == 0, "a point is not covered");
    require(visited_.empty() || std::ranges::count(loads_, 0) == 0, "a core starts with no work");
    for (const Target& output : outputs) require(std::ranges::count(output.written, false) == 0, "an unwritten output");
    return loads_;
  }

  std::vector<Memory> inputs;
  std::vector<Target> outputs;

 private:
  Memory random_tensor(const TensorDesc& tensor, const Node& node) {
    Memory memory(elements(tensor.shape));
    const std::string& op = node.signature->op;
    for (Int number = 0; number < elements(tensor.origin_shape); ++number) {
      const Int drawn = static_cast<Int>(random_() % 199) - 99;
      double& element = memory.at(position(tensor, number));
      element = drawn;
      if (tensor.dtype.number == SW_BOOL)
        element = op == "ReduceAny" ? drawn == 0 : op == "ReduceAll" ? drawn != 0 : drawn > 0;
      if (tensor.name == "indices") element = static_cast<double>(random_() % lookup_of(node).rows);
      if (op == "ReduceProd") element = drawn > 0 ? 1 : -1;
    }
    return memory;
  }

  const RunInfo& info_;
  std::mt19937_64& random_;
  Shape space_, loads_;
  std::vector<bool> visited_;
};

struct Key {
  Tiler tiler;
  Int variant, copies;
};

void check_unified_buffer(const Shape& buffers, const Key& key, const Soc& soc) {
  for (const Int bytes : buffers) require(bytes % kBlockBytes == 0, "a buffer starts inside a block");
  require(key.copies * std::reduce(buffers.begin(), buffers.end()) <= soc.ub, "the buffers overflow the UB");
}

void check_join(Join join, const Node& node, const RunInfo& info, const Soc& soc) {
  require(info.clear_atomic == (join == Join::atomic), "clear_atomic disagrees with the key");
  require(join != Join::atomic || soc.adds_atomically(node.outputs[0].dtype), "the chip has no such atomic add");
  require(info.workspaces.empty() == (join != Join::workspace), "the workspaces disagree with the key");
}

double compute(const std::string& type, const Memory& x) {
  if (type == "Neg") return -x[0];
  if (type == "BiasAdd") return x[0] + x[1];
  if (type == "Sub") return x[0] - x[1];
  if (type == "Maximum") return std::max(x[0], x[1]);
  if (type == "Less") return x[0] < x[1];
  if (type == "Select" || type == "SelectV2") return x[0] != 0 ? x[1] : x[2];
  if (type == "AddN") return std::reduce(x.begin(), x.end());
  require(type == "Cast" || type == "Fill" || type == "BroadcastTo", "the replay does not know this operator");
  return x[0];
}

void replay_pointwise(Chip& chip, const Node& node, const RunInfo& info, const Key& key, const Soc& soc) {
  const std::vector<const TensorDesc*> operands = node.operands();
  const TensorDesc& output = node.outputs[0];
  Decoder data(info);
  PointwisePlan plan{.repacks = key.variant == 1, .split = data.split(), .buffers = data.list()};
  while (!data.is_done()) plan.strides.push_back(data.list());
  check_unified_buffer(plan.buffers, key, soc);
  check_join(Join::none, node, info, soc);
  const Shape space = plan.split.extents();
  chip.set_space(space, elements(output.shape));

  Shape number_at(plan.repacks ? elements(output.shape) : 0, -1);  // The padding has no logical number.
  for (Int number = 0; plan.repacks && number < elements(output.origin_shape); ++number) {
    number_at[position(output, number)] = number;
  }
  Memory x(operands.size());
  const auto load = [&](std::size_t operand, const Shape& index) {
    if (!plan.repacks) return chip.inputs[operand].at(dot(index, plan.strides[operand]));
    const Int number = number_at[index[0]];
    if (number < 0) return 0.0;
    return chip.inputs[operand].at(position(*operands[operand], number % elements(operands[operand]->origin_shape)));
  };
  for (const Int core : chip.cores()) {
    Int tiles = 0;
    for_each_tile(plan, core, [&](const Box& tile) {
      require(++tiles == 1 || key.copies == 2, "several tiles are not double-buffered");
      for (std::size_t each = 0; each <= operands.size(); ++each) {
        const TensorDesc& tensor = each < operands.size() ? *operands[each] : output;
        const Int held = each < operands.size() && elements(tensor.origin_shape) == 1 ? 1 : elements(tile.size);
        require(held * tensor.dtype.bytes <= plan.buffers.at(each), "a tile overflows its buffer");
      }
      Stores stores;
      chip.work_through(core, tile, [&](const Shape& index) {
        for (std::size_t operand = 0; operand < x.size(); ++operand) x[operand] = load(operand, index);
        stores.emplace_hint(stores.end(), flat(space, index), compute(node.signature->type, x));
      });
      chip.store(chip.outputs[0], stores);
    });
  }

  for_each_index(whole(output.origin_shape), [&](const Shape& index) {
    for (std::size_t each = 0; each < x.size(); ++each) {
      Shape shape = operands[each]->origin_shape;
      if (node.signature->op == "BiasAdd" && each == 1) shape.resize(index.size() - 1, 1);
      x[each] = chip.inputs[each][elements(shape) == 1 ? 0 : position(*operands[each], flat(shape, index))];
    }
    const double result = chip.outputs[0].values[position(output, flat(output.origin_shape, index))];
    require(result == compute(node.signature->type, x), "the result differs from the untiled one");
  });
}

// The index of the input's element that a transpose, a slice or a gather puts at `index`.
Shape source_of(const Chip& chip, const Node& node, const Shape& index) {
  const Shape& shape = node.inputs[0].origin_shape;
  const auto constant = [&](int input, std::size_t at) { return constant_integers(node.inputs[input])[at]; };
  if (node.signature->op == "Gather") {
    const Shape& picks = node.inputs[1].origin_shape;
    const Int batch = node.integer("batch_dims", 0);
    const auto first = index.begin() + constant(2, 0), last = first + std::ssize(picks) - batch;
    Shape pick(index.begin(), index.begin() + batch), source(index.begin(), first);
    pick.insert(pick.end(), first, last);
    source.push_back(static_cast<Int>(chip.inputs[1][flat(picks, pick)]));
    source.insert(source.end(), last, index.end());
    return source;
  }
  Shape source(shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (node.signature->op == "Transpose") {
      source[constant(1, axis)] = index[axis];
    } else {
      const Int begin = constant(1, axis), step = node.inputs.size() > 3 ? constant(3, axis) : 1;
      source[axis] = (begin < 0 ? begin + shape[axis] : begin) + index[axis] * step;
    }
  }
  return source;
}

void replay_move(Chip& chip, const Node& node, const RunInfo& info, const Key& key, const Soc& soc) {
  const TensorDesc& output = node.outputs[0];
  Decoder data(info);
  PointwisePlan plan{.split = data.split(), .buffers = data.list(), .offset = data.word(), .row_stride = data.word()};
  while (!data.is_done()) plan.strides.push_back(data.list());
  check_unified_buffer(plan.buffers, key, soc);
  const Shape space = plan.split.extents();
  chip.set_space(space, elements(output.shape));
  for (const Int core : chip.cores()) {
    for_each_tile(plan, core, [&](const Box& tile) {
      require(elements(tile.size) * output.dtype.bytes <= plan.buffers.back(), "a tile overflows its buffer");
      Stores stores;
      chip.work_through(core, tile, [&](const Shape& index) {
        const auto row =
            key.tiler == Tiler::gather ? static_cast<Int>(chip.inputs[1].at(dot(index, plan.strides[1]))) : 0;
        stores[flat(space, index)] =
            chip.inputs[0].at(plan.offset + dot(index, plan.strides[0]) + row * plan.row_stride);
      });
      chip.store(chip.outputs[0], stores);
    });
  }
  for_each_index(whole(output.origin_shape), [&](const Shape& index) {
    const double wanted = chip.inputs[0].at(flat(node.inputs[0].origin_shape, source_of(chip, node, index)));
    require(chip.outputs[0].values[flat(output.origin_shape, index)] == wanted, "a moved element differs");
  });
}

// A row's sum stands for its statistics, and an element less that sum for its result: both are exact.
void replay_rows(Chip& chip, const Node& node, const RunInfo& info, const Key& key, const Soc& soc) {
  Decoder data(info);
  const RowsPlan plan{key.copies, data.split(), data.ruler(), data.list()};
  check_unified_buffer(plan.buffers, key, soc);
  const TensorDesc& input = node.inputs[0];
  const Shape space{plan.rows.axes[0].extent, plan.terms.extent, plan.rows.axes[1].extent};
  const Shape rows{space[0], 1, space[2]};
  chip.set_space(space, elements(input.shape));
  for (const Int core : chip.cores()) {
    Int tiles = 0;
    Stores sums;
    for_each_tile(plan, core, [&](const Box& tile) {
      require(++tiles == 1 || key.copies == 2, "several tiles are not double-buffered");
      require(elements(tile.size) * input.dtype.bytes <= plan.buffers[kRowInput], "a tile overflows its buffer");
      chip.work_through(core, tile,
                        [&](const Shape& at) { sums[flat(rows, at)] += chip.inputs[0].at(flat(space, at)); });
    });
    for_each_tile(plan, core, [&](const Box& tile) {
      Stores results, statistics;
      for_each_index(tile, [&](const Shape& at) {
        results[flat(space, at)] =
            chip.inputs[0][flat(space, at)] - (statistics[flat(rows, at)] = sums.at(flat(rows, at)));
      });
      chip.store(chip.outputs[0], results);
      for (std::size_t each = 1; tile.start[1] == 0 && each < chip.outputs.size(); ++each)
        chip.store(chip.outputs[each], statistics);
    });
  }

  Shape kept = input.origin_shape;
  const bool is_softmax = node.outputs.size() == 1;
  const auto first = kept.begin() + (is_softmax ? node.integers("axes", {})[0] : node.integer("begin_norm_axis", 0));
  std::fill(first, is_softmax ? first + 1 : kept.end(), 1);
  Memory wanted(elements(kept));
  for_each_index(whole(input.origin_shape),
                 [&](const Shape& at) { wanted[flat(kept, at)] += chip.inputs[0][flat(input.origin_shape, at)]; });
  for_each_index(whole(input.origin_shape), [&](const Shape& at) {
    const Int number = flat(input.origin_shape, at);
    require(chip.outputs[0].values[number] == chip.inputs[0][number] - wanted[flat(kept, at)],
            "a row's result differs");
  });
}

// A partial result. Only arg-reductions read the index.
struct Partial {
  double value;
  double index = INFINITY;
};

class Fold {
 public:
  explicit Fold(const Node& node) : combine_(node.signature->combine) {
    const std::string& op = node.signature->op;
    sign_ = op == "ReduceMax" || op == "ReduceAny" || op == "ArgMaxWithValue" ? 1 : -1;
  }
  Partial identity() const { return {combine_ == Combine::pick ? -sign_ * 1e9 : combine_ == Combine::prod}; }
  void add(Partial& into, const Partial& next) const {
    if (combine_ == Combine::sum) into.value += next.value;
    if (combine_ == Combine::prod) into.value *= next.value;
    if (combine_ == Combine::pick &&
        std::pair(sign_ * next.value, -next.index) > std::pair(sign_ * into.value, -into.index)) {
      into = next;
    }
  }

 private:
  Combine combine_;
  double sign_;
};

using Partials = std::map<Int, Partial>;

void check_reduced(const Chip& chip, const Node& node) {
  const TensorDesc& input = node.inputs[0];
  const Fold fold(node);
  Shape kept = input.origin_shape;
  Shape reduced(kept.size(), 1);
  for (std::size_t axis = 0; axis < kept.size(); ++axis) {
    if ((reduced_axes(node) >> axis & 1) != 0) std::swap(kept[axis], reduced[axis]);
  }
  std::vector<Partial> wanted(elements(kept), fold.identity());
  for_each_index(whole(input.origin_shape), [&](const Shape& index) {
    fold.add(wanted[flat(kept, index)], {chip.inputs[0][position(input, flat(input.origin_shape, index))],
                                         static_cast<double>(flat(reduced, index))});
  });
  const bool is_mean = node.signature->op == "ReduceMean";
  for (Int number = 0; number < wanted.size(); ++number) {
    const Int at = position(node.outputs[0], number);
    const double value = wanted[number].value / (is_mean ? std::max<Int>(elements(reduced), 1) : 1);
    require(std::abs(chip.outputs.back().values[at] - value) <= (is_mean ? 1e-9 : 0), "a reduced value differs");
    require(node.outputs.size() == 1 || chip.outputs[0].values[at] == wanted[number].index, "an index differs");
  }
}

void replay_reduce(Chip& chip, const Node& node, const RunInfo& info, const Key& key, const Soc& soc) {
  Decoder data(info);
  const ReducePlan plan{static_cast<Join>(key.variant),
                        key.copies,
                        data.split(),
                        data.split(),
                        data.list(),
                        data.list(),
                        data.list(),
                        data.list()};
  check_unified_buffer(plan.buffers, key, soc);
  check_join(plan.join, node, info, soc);
  require(plan.join != Join::atomic || node.signature->combine == Combine::sum, "only sums may be atomic");
  const Shape kept = plan.kept.extents();
  const Shape reduced = plan.reduced.extents();
  chip.set_space(interleaved(plan, kept, reduced), elements(node.inputs[0].shape));
  const Shape to_output = interleaved(plan, plain_strides(kept, Format::nd), Shape(reduced.size()));
  const Shape to_index = interleaved(plan, Shape(kept.size()), plain_strides(reduced, Format::nd));

  const Fold fold(node);
  const bool has_index = node.outputs.size() > 1;
  const DType& dtype = node.inputs[0].dtype;
  const Int widened = dtype.kind == NumberKind::real ? std::max(dtype.bytes, 4) : 8;
  const Int sum_bytes = node.signature->combine == Combine::pick ? dtype.bytes : widened;
  const double scale = node.signature->op == "ReduceMean" ? 1.0 / std::max<Int>(elements(reduced), 1) : 1;
  const Int parts = plan.reduced.parts;
  std::vector<Target> value_slabs, index_slabs;
  if (plan.join == Join::workspace) {
    value_slabs = chip.slabs(0, parts, plan.slabs.at(0), elements(kept), sum_bytes);
    if (has_index) index_slabs = chip.slabs(1, parts, plan.slabs.at(1), elements(kept), 4);
  }

  const auto start = [&](const Box& box) {
    const Int count = elements(box.size);
    require(count * sum_bytes <= plan.buffers[kAccumulators] && (!has_index || count * 4 <= plan.buffers[kIndices]) &&
                count * node.outputs.back().dtype.bytes <= plan.buffers[kOutputTile] &&
                (plan.join != Join::workspace || count * sum_bytes <= plan.buffers[kPartialValues]),
            "the outputs of a tile overflow their buffers");
    Partials partials;
    for_each_index(box, [&](const Shape& index) { partials[flat(kept, index)] = fold.identity(); });
    return partials;
  };
  const auto store = [&](const Partials& partials, Target& values, Target* indices, double factor) {
    Stores value_stores, index_stores;
    for (const auto& [offset, partial] : partials) {
      value_stores[offset] = partial.value * factor;
      index_stores[offset] = partial.index;
    }
    chip.store(values, value_stores, plan.join == Join::atomic);
    if (has_index) chip.store(*indices, index_stores);
  };
  for (const Int core : chip.cores()) {
    Int tiles = 0;
    plan.kept.for_each_box(core / parts, [&](const Box& outputs) {
      Partials partials = start(outputs);
      plan.reduced.for_each_box(core % parts, [&](const Box& terms) {
        const Box tile{interleaved(plan, outputs.start, terms.start), interleaved(plan, outputs.size, terms.size)};
        require(elements(tile.size) * dtype.bytes <= plan.buffers[kInputTile], "a tile overflows its buffer");
        require(++tiles == 1 || key.copies == 2, "several tiles are not double-buffered");
        chip.work_through(core, tile, [&](const Shape& index) {
          fold.add(partials.at(dot(index, to_output)),
                   {chip.inputs[0].at(dot(index, plan.strides)), static_cast<double>(dot(index, to_index))});
        });
      });
      if (plan.join != Join::workspace) return store(partials, chip.outputs.back(), chip.outputs.data(), scale);
      store(partials, value_slabs[core % parts], has_index ? &index_slabs[core % parts] : nullptr, 1);
    });
  }
  for (const Int core : chip.cores()) {
    if (plan.join != Join::workspace || core % parts != 0) continue;
    plan.kept.for_each_box(core / parts, [&](const Box& outputs) {
      Partials partials = start(outputs);
      for (auto& [offset, partial] : partials) {
        for (Int part = 0; part < parts; ++part) {
          fold.add(partial, {value_slabs[part].values[offset], has_index ? index_slabs[part].values[offset] : 0});
        }
      }
      store(partials, chip.outputs.back(), chip.outputs.data(), scale);
    });
  }
  check_reduced(chip, node);
}

// The logical number of an element of a stack of matrices, which are stored transposed if `swap`.
Int element_number(Int matrix, Int row, Int column, Int rows, Int columns, bool swap) {
  return matrix * rows * columns + (swap ? column * rows + row : row * columns + column);
}

double bias_at(const Chip& chip, const Node& node, Int column) {
  return chip.inputs.size() > 2 ? chip.inputs[2].at(position(node.inputs[2], column)) : 0;
}

void check_product(const Chip& chip, const Node& node) {
  const Product product = product_of(node);
  const Int m = product.m, n = product.n, k = product.k;
  const auto stack = [&](int input) {
    return Shape(node.inputs[input].origin_shape.begin(), node.inputs[input].origin_shape.end() - 2);
  };
  for_each_index(whole(product.batch), [&](const Shape& index) {
    const Int a = flat(stack(0), index);
    const Int b = flat(stack(1), index);
    const Int first = flat(product.batch, index) * m * n;
    for (Int number = 0; number < m * n; ++number) {
      double sum = bias_at(chip, node, number % n);
      for (Int term = 0; term < k; ++term) {
        sum +=
            chip.inputs[0][position(node.inputs[0], element_number(a, number / n, term, m, k, product.transpose_a))] *
            chip.inputs[1][position(node.inputs[1], element_number(b, term, number % n, k, n, product.transpose_b))];
      }
      require(chip.outputs[0].values[position(node.outputs[0], first + number)] == sum, "a product differs");
    }
  });
}

void check_cube_buffers(const MatmulPlan& plan, const Node& node, const Soc& soc) {
  const Int bytes = plan.copies * node.inputs[0].dtype.bytes;
  const Int bias = node.inputs.size() > 2 ? plan.copies * plan.n0 * node.inputs[2].dtype.bytes : 0;
  require(plan.m0 * plan.k0 * bytes <= soc.l0a && plan.k0 * plan.n0 * bytes <= soc.l0b, "L0A or L0B overflows");
  require(plan.m0 * plan.n0 * 4 <= soc.l0c, "L0C overflows");
  require(plan.k0 <= plan.k1 && (plan.m0 + plan.n0) * plan.k1 * bytes + bias <= soc.l1, "L1 overflows");
  require(plan.m0 % 16 == 0 && plan.n0 % 16 == 0 && plan.k0 % c0_of(node.inputs[0].dtype) == 0, "a ragged block");
}

void replay_matmul(Chip& chip, const Node& node, const RunInfo& info, const Key& key, const Soc& soc) {
  Decoder data(info);
  MatmulPlan plan{static_cast<Join>(key.variant), key.copies, data.ruler(), data.ruler(), data.ruler(), data.ruler()};
  plan.grid = {data.word(), data.word(), data.word(), static_cast<Grain>(data.word())};
  for (Int* field : {&plan.m0, &plan.n0, &plan.k0, &plan.k1, &plan.slabs, &plan.slab_bytes}) *field = data.word();
  for (Shape* field : {&plan.batch_extents, &plan.a_strides, &plan.b_strides}) *field = data.list();
  check_cube_buffers(plan, node, soc);
  check_join(plan.join, node, info, soc);
  const TensorDesc& output = node.outputs[0];
  const Product product = product_of(node);
  const Shape shape{plan.batch.extent, plan.m.extent, plan.n.extent};
  const Int k = plan.k.extent;
  chip.set_space({shape[0], shape[1], shape[2], k}, elements(output.origin_shape) * product.k);

  Shape a_matrix, b_matrix;
  for_each_index(whole(plan.batch_extents), [&](const Shape& index) {
    a_matrix.push_back(dot(index, plan.a_strides));
    b_matrix.push_back(dot(index, plan.b_strides));
  });
  const auto term = [&](const Shape& at) {
    const Int a = element_number(a_matrix[at[0]], at[1], at[3], shape[1], k, product.transpose_a);
    const Int b = element_number(b_matrix[at[0]], at[3], at[2], k, shape[2], product.transpose_b);
    return chip.inputs[0].at(position(node.inputs[0], a)) * chip.inputs[1].at(position(node.inputs[1], b));
  };
  // A fractal format is stored with its padding.
  const auto start = [&](const Box& block, bool with_bias) {
    Stores sums;
    for_each_index(block, [&](const Shape& at) {
      const Int offset = position(output, flat(shape, at));
      const bool starts_fractal = is_blocked(output.format) && at[1] % 16 == 0 && at[2] % 16 == 0;
      for (Int inside = 0; starts_fractal && inside < 16 * 16; ++inside) sums[offset + inside] = 0;
      sums[offset] = with_bias ? bias_at(chip, node, at[2]) : 0;
    });
    return sums;
  };

  std::vector<Target> slabs;
  if (plan.join == Join::workspace) slabs = chip.slabs(0, plan.slabs, plan.slab_bytes, elements(output.shape), 4);
  for (const Int core : chip.cores()) {
    std::map<Shape, Stores> blocks;
    for_each_block(plan, core,
                   [&](const Block& block) { blocks[block.box.start] = start(block.box, block.part == 0); });
    Int tiles = 0;
    for_each_tile(plan, core, [&](const Box& tile) {
      require(++tiles == 1 || key.copies == 2, "several tiles are not double-buffered");
      require(tile.size[1] <= plan.m0 && tile.size[2] <= plan.n0 && tile.size[3] <= plan.k0, "a tile overflows L0");
      require(tile.start[1] % 16 == 0 && tile.start[2] % 16 == 0 && tile.start[3] % c0_of(node.inputs[0].dtype) == 0,
              "a cut falls inside a fractal");
      Stores& sums = blocks.at({tile.start[0], tile.start[1], tile.start[2]});
      chip.work_through(core, tile, [&](const Shape& at) {
        sums.at(position(output, (at[0] * shape[1] + at[1]) * shape[2] + at[2])) += term(at);
      });
    });
    for_each_block(plan, core, [&](const Block& block) {
      Target& target = slabs.empty() || block.parts == 1 ? chip.outputs[0] : slabs.at(block.part);
      chip.store(target, blocks.at(block.box.start), plan.join == Join::atomic);
    });
  }
  for (const Int core : chip.cores()) {
    for_each_block(plan, core, [&](const Block& block) {
      if (slabs.empty() || block.parts == 1 || block.part != 0) return;
      Stores sums = start(block.box, false);
      for (auto& [offset, sum] : sums) {
        for (Int part = 0; part < block.parts; ++part) sum += slabs.at(part).values[offset];
      }
      chip.store(chip.outputs[0], sums);
    });
  }
  check_product(chip, node);
}

}  // namespace

Shape replay(const Node& node, const RunInfo& info, const Soc& soc, std::mt19937_64& random) {
  require(info.key / 1000 == 1, "the data's layout has another version");
  const auto digits = static_cast<Int>(info.key);
  const Key key{static_cast<Tiler>(digits / 100 % 10), digits / 10 % 10, digits % 10};
  const Int cores = key.tiler == Tiler::matmul ? soc.cube_cores : soc.vector_cores;
  require(info.block_dim >= 1 && info.block_dim <= cores, "block_dim is outside the chip");
  Chip chip(node, info, random);
  switch (key.tiler) {
    case Tiler::reduce: replay_reduce(chip, node, info, key, soc); break;
    case Tiler::matmul: replay_matmul(chip, node, info, key, soc); break;
    case Tiler::copy:
    case Tiler::gather: replay_move(chip, node, info, key, soc); break;
    case Tiler::rows: replay_rows(chip, node, info, key, soc); break;
    default: replay_pointwise(chip, node, info, key, soc);
  }
  return chip.finish();
}

}  // namespace shardwright::tiling::testing
