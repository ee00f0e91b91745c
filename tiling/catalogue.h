// The tables of tiling/data/. Each is parsed when first needed, so that loading the plugin costs nothing.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tiling/tensor.h"

namespace shardwright::tiling {

template <typename Value>
using ByName = std::map<std::string, Value, std::less<>>;

struct Soc {
  std::string name;
  Int cube_cores = 0;
  Int vector_cores = 0;
  Int ub = 0, l1 = 0, l0a = 0, l0b = 0, l0c = 0;
  std::vector<DType> cube_dtypes;
  std::vector<DType> atomic_add;

  bool multiplies(const DType& dtype) const;
  bool adds_atomically(const DType& dtype) const;
};

const ByName<Soc>& socs();
const Soc& soc_named(std::string_view name);

struct Slot {
  enum class Kind { required, optional, dynamic };
  std::string name;
  Kind kind = Kind::required;
};

struct AttributeSpec {
  enum class As { given, boolean, real, list };
  std::string name;
  std::string from;
  As as = As::given;
  std::optional<bool> fallback;
};

enum class ShapeRule {
  same,
  broadcast,
  broadcast_to,
  fill,
  reduce,
  arg_reduce,
  matmul,
  batch_matmul,
  concat,
  split,
  gather,
  pad,
  conv2d,
  bias_add,
  transpose,
  slice,
  strided_slice,
  softmax,
  layer_norm,
};
enum class DTypeRule { same, first, boolean, select, cast };
// Numbered as in the tiling key.
enum class Tiler { none, elementwise, broadcast, fill, reduce, matmul, copy, gather, rows };
enum class Combine { pick, sum, prod };

struct Signature {
  std::string op;
  std::string type;
  std::vector<Slot> inputs;  // At most one is dynamic.
  std::vector<Slot> outputs;
  std::vector<AttributeSpec> attributes;
  std::vector<int> dependencies;  // Positions of inputs.
  ShapeRule shape = ShapeRule::same;
  DTypeRule dtype = DTypeRule::same;
  Tiler tiler = Tiler::none;
  Combine combine = Combine::pick;

  bool has_room_for(std::size_t input_count) const;
};

// `op` is MindSpore's name without the dialect. The type needs no signature.
std::string_view type_of(std::string_view op);
const Signature& signature_of(std::string_view op, std::size_t input_count);

struct OnnxOperator {
  enum class Prepare { nothing, fill_value, full_shape, vectors_as_matrices, axis_as_input, order_as_input };
  std::string op;
  ByName<std::string> renames;
  ByName<Int> defaults;
  ByName<double> only;
  Prepare prepare = Prepare::nothing;
};

const ByName<OnnxOperator>& onnx_operators();

}  // namespace shardwright::tiling
