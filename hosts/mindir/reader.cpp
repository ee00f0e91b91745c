#include "hosts/mindir/reader.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "core/support/text.h"
#include "hosts/mindir/arguments.h"
#include "hosts/mindir/draft.h"
#include "hosts/mindir/masked_slice.h"
#include "hosts/mindir/values.h"

namespace shardwright::mindir {
namespace {

using Ops = std::set<std::string_view>;

// Tuples hold their items by value, so tuples of tuples could grow without bound.
constexpr std::size_t kMaxNestedItems = 1 << 14;

// A value's name in the file starts with its graph's.
std::string own_name(const std::string& name) { return name.substr(name.find(':') + 1); }

std::size_t nested_items(const Value& value, int depth = 0) {
  if (depth > kMaxNesting) refuse("its tuples are nested more than {} deep", kMaxNesting);
  std::size_t count = 0;
  for (const Value& item : value.items) count += nested_items(item, depth + 1) + (depth > 0);
  return count;
}

bool is_tensor(const proto::Attribute& stored) {
  return stored.type() == proto::Attribute::TENSORS && stored.tensors_size() == 1;
}

bool holds_tensor(const proto::Attribute& stored) {
  return is_tensor(stored) || (is_sequence(stored) && std::ranges::any_of(stored.values(), holds_tensor));
}

Results results_of(const proto::Node& node) {
  const proto::Attribute* declared = find_attribute(node.attribute(), "shape");
  if (declared == nullptr) refuse("the model does not give its result's type");
  if (is_tensor(*declared)) return {{type_of(declared->tensors(0))}};
  if (declared->values().empty() || !is_sequence(*declared) || !std::ranges::all_of(declared->values(), is_tensor))
    refuse("its result is neither a tensor nor a tuple of them");
  Results results{{}, true};
  for (const proto::Attribute& item : declared->values()) results.types.push_back(type_of(item.tensors(0)));
  return results;
}

std::optional<Shape> integers_in(const Value& value) {
  const Attribute known = value.kind == Value::Kind::constant ? value_of(*value.constant) : Attribute();
  const auto* literal = std::get_if<Literal>(&known);
  if (literal == nullptr || is_float(literal->type.dtype)) return std::nullopt;
  return Shape(literal->ints.begin(), literal->ints.end());
}

// Nothing unless all the bounds are constants, and some mask is set.
std::optional<MaskedSlice> masked_slice_of(const Values& inputs) {
  constexpr std::size_t kLists = 3, kMasks = 5;
  if (inputs.size() != 1 + kLists + kMasks || inputs[0].kind != Value::Kind::tensor) return std::nullopt;
  std::vector<Shape> known;
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    std::optional<Shape> integers = integers_in(inputs[i]);
    if (!integers || (i > kLists && integers->size() != 1)) return std::nullopt;
    known.push_back(std::move(*integers));
  }
  if (std::count(known.begin() + kLists, known.end(), Shape{0}) == kMasks) return std::nullopt;
  const auto mask = [&](std::size_t index) { return static_cast<std::uint64_t>(known[kLists + index][0]); };
  return MaskedSlice{known[0], known[1], known[2], mask(0), mask(1), mask(2), mask(3), mask(4)};
}

void check_operator(const proto::Primitive& primitive) {
  const std::string& op = primitive.op_type();
  if (Ops{"Partial", "Switch", "SwitchLayer"}.contains(op))
    refuse("an `if` or a `while` on a tensor's value cannot be planned; write it with ops.select, or unroll it");
  const proto::Attribute* group = find_attribute(primitive.attribute(), "group");
  if (group != nullptr && group->type() == proto::Attribute::STRING)
    refuse("it communicates, so the model is already split; export it from one process");
}

void check_has_no_effect(const std::string& op, const Values& inputs) {
  if (std::ranges::count(inputs, Value::Kind::ordering, &Value::kind) > 0 && !only_reads(op)) {
    refuse(
        "it updates a tensor in place, or has another side effect, and so cannot be planned. Export the forward "
        "pass alone, after set_train(False); --train plans its training");
  }
}

class GraphReader {
 public:
  explicit GraphReader(Source& source) : source_(source), draft_(source) {
    for (const proto::Primitive& each : source.model.primitives()) primitives_["REF::" + each.name()] = &each;
  }

  void read() && {
    const proto::Graph& graph = source_.model.graph();
    if (!graph.map_parameter().empty()) refuse("it has a MapParameter, and only dense tensors can be split");
    for (const proto::ValueInfo& input : graph.input())
      at_tensor(input.name(), [&] { define(input.name(), read_input(input)); });
    for (const proto::Tensor& data : graph.parameter())
      at_tensor(data.name(), [&] { define(data.name(), draft_.stored(own_name(data.name()), data, true)); });
    for (const proto::Node& node : graph.node()) {
      at_place([&] { return "node " + in_quotes(node.scope().empty() ? node.name() : node.scope()); },
               [&] {
                 if (node.output_size() != 1) refuse("it has {} outputs, not one", node.output_size());
                 define(node.output(0), read_node(node));
               });
    }
    read_outputs(graph);
  }

 private:
  template <typename Work>
  static void at_tensor(const std::string& name, const Work& work) {
    at_place([&] { return "tensor " + in_quotes(own_name(name)); }, work);
  }

  void define(const std::string& name, const Value& value) {
    if (!values_.try_emplace(name, value).second) refuse("{} is defined twice", in_quotes(name));
  }

  const Value& named(const std::string& name) const {
    const auto found = values_.find(name);
    if (found == values_.end())
      refuse("{} is not defined before it is read, or is a subgraph, as an `if` or a `while` has", in_quotes(name));
    return found->second;
  }

  Value read_input(const proto::ValueInfo& input) {
    if (input.tensor_size() != 1) refuse("an input must be one tensor");
    std::optional<TensorType> type = type_of(input.tensor(0));
    if (!type) refuse("its rank is dynamic; export with an input of fixed rank");
    return draft_.input(own_name(input.name()), std::move(*type));
  }

  Value read_constant(const proto::Attribute& stored) {
    if (is_tensor(stored)) return draft_.stored("constant", stored.tensors(0), false);
    if (stored.type() == proto::Attribute::UMONAD || stored.type() == proto::Attribute::IOMONAD)
      return {.kind = Value::Kind::ordering, .constant = &stored};
    if (!holds_tensor(stored)) return {.kind = Value::Kind::constant, .constant = &stored};
    Value tuple{Value::Kind::tuple};
    for (const proto::Attribute& item : stored.values()) tuple.items.push_back(read_constant(item));
    return tuple;
  }

  Value read_node(const proto::Node& node) {
    if (node.op_type() == "Constant") {
      if (node.attribute_size() != 1) refuse("it has {} attributes, not one", node.attribute_size());
      return read_constant(node.attribute(0));
    }
    const auto found = primitives_.find(node.op_type());
    if (found == primitives_.end()) {
      refuse(
          "it calls {}, which is no operator of the file's. A subgraph, such as a cell with lazy_inline, cannot be "
          "planned",
          in_quotes(node.op_type()));
    }
    const proto::Primitive& primitive = *found->second;
    check_operator(primitive);
    Values inputs;
    for (const std::string& name : node.input()) inputs.push_back(named(name));
    const std::string scope = node.scope().empty() ? primitive.op_type() : node.scope();
    if (std::optional<Value> value = looked_through(primitive.op_type(), inputs)) return std::move(*value);
    if (std::optional<Value> value = on_extents(primitive.op_type(), inputs, scope)) return std::move(*value);
    check_has_no_effect(primitive.op_type(), inputs);
    if (primitive.op_type() == "StridedSlice") {
      const std::optional<MaskedSlice> slice = masked_slice_of(inputs);
      if (slice && draft_.type(inputs[0]))
        return sliced(primitive, inputs[0], without_masks(*slice, draft_.type(inputs[0])->shape), node, scope);
    }
    return draft_.call(primitive, inputs, results_of(node), scope);
  }

  // The operators that only pack, unpack or order values.
  std::optional<Value> looked_through(const std::string& op, const Values& inputs) {
    if (Ops{"MakeTuple", "MakeList", "make_list"}.contains(op)) {
      Value tuple{.kind = Value::Kind::tuple, .items = inputs};
      if (nested_items(tuple) > kMaxNestedItems) refuse("its tuples hold more than {} values", kMaxNestedItems);
      return tuple;
    }
    if (inputs.empty()) return std::nullopt;
    if (Ops{"Depend", "Load", "UpdateState", "StopGradient", "ListToTuple", "TupleToList"}.contains(op))
      return inputs[0];
    if (!Ops{"TupleGetItem", "RealTupleGetItem", "ListGetItem", "list_getitem"}.contains(op)) return std::nullopt;
    const std::optional<Shape> index = inputs.size() == 2 ? integers_in(inputs[1]) : std::nullopt;
    if (!index || index->size() != 1) refuse("its index is not a constant");
    const Value& tuple = inputs[0];
    const bool is_constant = tuple.kind == Value::Kind::constant;
    const std::int64_t size = is_constant ? tuple.constant->values_size() : std::ssize(tuple.items);
    if ((*index)[0] < -size || (*index)[0] >= size) refuse("it takes item {} of {}", (*index)[0], size);
    const int at = static_cast<int>(((*index)[0] + size) % size);
    return is_constant ? draft_.constant(value_of(tuple.constant->values(at))) : tuple.items[at];
  }

  // What a model that was exported with dynamic extents computes from its shapes.
  std::optional<Value> on_extents(const std::string& op, const Values& inputs, const std::string& scope) {
    // Extents are not negative, so floored and truncated division agree.
    static const std::map<std::string_view, std::string> kArithmetic{{"ScalarAdd", "Add"},
                                                                     {"ScalarSub", "Sub"},
                                                                     {"ScalarMul", "Mul"},
                                                                     {"ScalarFloorDiv", "Div"},
                                                                     {"ScalarMod", "Mod"}};
    if (const auto found = kArithmetic.find(op); found != kArithmetic.end())
      return draft_.arithmetic(found->second, inputs, {}, scope);
    if (op != "Shape") return std::nullopt;
    if (inputs.size() != 1 || inputs[0].kind != Value::Kind::tensor || !draft_.type(inputs[0]))
      refuse("its operand is not a tensor of fixed rank");
    Value shape{Value::Kind::tuple};
    for (std::int64_t dim = 0, rank = std::ssize(draft_.type(inputs[0])->shape); dim < rank; ++dim) {
      const Attributes bounds{{"start", Literal::integer(dim)}, {"end", Literal::integer(dim + 1)}};
      shape.items.push_back(draft_.arithmetic("Shape", inputs, bounds, scope));
    }
    return shape;
  }

  Value sliced(const proto::Primitive& primitive, const Value& input, const PlainSlice& slice, const proto::Node& node,
               const std::string& scope) {
    const auto list = [&](const Shape& values) { return draft_.constant(integers_of(values)); };
    std::size_t left = 1 + !slice.dropped.empty() + slice.inserted.size();
    const auto next_results = [&] { return --left == 0 ? results_of(node) : Results(); };
    const Value zero = draft_.constant(Literal::integer(0));
    Value value = draft_.call(
        primitive, {input, list(slice.begin), list(slice.end), list(slice.strides), zero, zero, zero, zero, zero},
        next_results(), scope);
    if (!slice.dropped.empty()) value = draft_.call("Squeeze", {value, list(slice.dropped)}, next_results(), scope);
    for (const std::int64_t dim : slice.inserted)
      value = draft_.call("ExpandDims", {value, draft_.constant(Literal::integer(dim))}, next_results(), scope);
    return value;
  }

  void collect_tensors(const Value& value, Values& tensors) const {
    for (const Value& item : value.items) collect_tensors(item, tensors);
    if (value.kind == Value::Kind::tensor) {
      tensors.push_back(value);
    } else if (value.kind != Value::Kind::tuple) {
      refuse("output {} is not a tensor", tensors.size());
    }
  }

  void read_outputs(const proto::Graph& graph) {
    Values tensors;
    for (const proto::ValueInfo& output : graph.output()) collect_tensors(named(output.name()), tensors);
    if (tensors.empty()) refuse("the graph has no output");
    source_.returns_tuple = graph.output_size() > 1 || named(graph.output(0).name()).kind == Value::Kind::tuple;
    for (std::size_t i = 0; i < tensors.size(); ++i)
      draft_.output(source_.returns_tuple ? fmt::format("output_{}", i) : "output", tensors[i]);
  }

  Source& source_;
  Draft draft_;
  absl::flat_hash_map<std::string, const proto::Primitive*> primitives_;
  absl::flat_hash_map<std::string, Value> values_;
};

}  // namespace

void read_graph(Source& source) { GraphReader(source).read(); }

}  // namespace shardwright::mindir
