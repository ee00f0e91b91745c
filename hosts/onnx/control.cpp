#include "hosts/onnx/control.h"

#include <algorithm>

#include "core/support/refusal.h"

namespace shardwright::onnx {
namespace {

// Before this opset, Scan had a batch dimension and a length for each entry.
constexpr int kLeastScanOpset = 9;

// A Loop and its body both take these two inputs before the states. The body's first output is the next condition.
constexpr int kTripCountInput = 0;
constexpr int kConditionInput = 1;
constexpr int kFirstStateInput = 2;
constexpr int kConditionOutput = 0;
constexpr int kFirstStateOutput = 1;

void require(bool holds) {
  if (!holds) unsupported("its subgraphs do not fit it");
}

class ControlReader {
 public:
  ControlReader(proto::Node& original, const Node& node, BodyReader read)
      : original_(original), node_(node), read_(read) {}

  Control branch() && {
    require(node_.inputs.size() == 1);
    control_.is_branch = true;
    add_body();
    add_body();
    control_.condition = given(0);
    for (int i = 0; i < node_.outputs.size(); ++i) control_.yields.push_back({i});
    return finish(0);
  }

  Control loop() && {
    const int states = static_cast<int>(node_.inputs.size()) - kFirstStateInput;
    Graph& body = add_body();
    require(states >= 0 && body.inputs.size() >= kFirstStateInput);
    if (node_.inputs[kTripCountInput] != kAbsent) control_.rounds = kTripCountInput;
    if (node_.inputs[kConditionInput] != kAbsent) control_.condition = kConditionInput;
    control_.goes_on = kConditionOutput;
    control_.feeds.resize(kFirstStateInput);
    make_single(body.tensors[body.inputs[kTripCountInput]], DType::int64);
    // The body runs only while its condition is true.
    Tensor& condition = make_single(body.tensors[body.inputs[kConditionInput]], DType::boolean);
    condition.role = Role::constant;
    condition.value = std::make_shared<const Literal>(Literal{*condition.type, {1}, {}});
    for (int i = 0; i < states; ++i) control_.feeds.push_back({given(kFirstStateInput + i), {}, i});
    for (int i = 0; kFirstStateOutput + i < body.outputs.size(); ++i)
      control_.yields.push_back({kFirstStateOutput + i, i < states ? std::nullopt : std::optional(0)});
    require(!body.outputs.empty());
    return finish(states);
  }

  Control scan() && {
    const std::int64_t scanned = attribute("num_scan_inputs").i();
    require(node_.opset >= kLeastScanOpset && scanned > 0 && scanned <= node_.inputs.size());
    const int states = static_cast<int>(node_.inputs.size() - scanned);
    const Graph& body = add_body();
    for (int i = 0; i < states; ++i) control_.feeds.push_back({given(i), {}, i});
    for (int i = 0; i < scanned; ++i) control_.feeds.push_back({given(states + i), axis("scan_input_axes", i)});
    for (int i = 0; i < body.outputs.size(); ++i)
      control_.yields.push_back({i, i < states ? std::nullopt : std::optional(axis("scan_output_axes", i - states))});
    return finish(states);
  }

 private:
  const proto::Attribute& attribute(std::string_view name) const {
    const auto found = std::ranges::find(original_.attribute(), name, &proto::Attribute::name);
    return found == original_.attribute().end() ? proto::Attribute::default_instance() : *found;
  }

  int axis(std::string_view name, int index) const {
    const auto& axes = attribute(name).ints();
    return index < axes.size() ? static_cast<int>(axes[index]) : 0;
  }

  int given(int input) const {
    require(node_.inputs[input] != kAbsent);
    return input;
  }

  Graph& add_body() {
    auto& attributes = *original_.mutable_attribute();
    const auto found =
        std::ranges::find(attributes, body_attribute(control_, control_.bodies.size()), &proto::Attribute::name);
    require(found != attributes.end() && found->has_g());
    return control_.bodies.emplace_back(read_(*found->mutable_g()));
  }

  // A scalar, unless the body declares a vector.
  static Tensor& make_single(Tensor& tensor, DType dtype) {
    tensor.type = TensorType{dtype, Shape(tensor.type && !tensor.type->shape.empty() ? 1 : 0, 1)};
    return tensor;
  }

  Control finish(int states) {
    for (std::size_t i = 0; i < node_.implicit_inputs.size(); ++i)
      control_.feeds.push_back({static_cast<int>(node_.inputs.size() + i)});
    require(std::ssize(control_.yields) >= std::max<std::ptrdiff_t>(states, std::ssize(node_.outputs)));
    for (const Graph& body : control_.bodies)
      require(body.inputs.size() == control_.feeds.size() && body.outputs.size() >= control_.yields.size());
    return std::move(control_);
  }

  proto::Node& original_;
  const Node& node_;
  BodyReader read_;
  Control control_;
};

}  // namespace

std::shared_ptr<const Control> control_of(proto::Node& original, const Node& node, BodyReader read) {
  try {
    if (node.op == "onnx.If") return std::make_shared<const Control>(ControlReader(original, node, read).branch());
    if (node.op == "onnx.Loop") return std::make_shared<const Control>(ControlReader(original, node, read).loop());
    if (node.op == "onnx.Scan") return std::make_shared<const Control>(ControlReader(original, node, read).scan());
    return nullptr;
  } catch (const Refusal&) {
    return nullptr;  // The node is copied as it is, and the runtime decides whether it is valid.
  }
}

std::string_view body_attribute(const Control& control, std::size_t body) {
  return !control.is_branch ? "body" : body == Control::kThenBody ? "then_branch" : "else_branch";
}

proto::Graph* branch_taken(proto::Node& node, bool condition) {
  if (node.op_type() != "If" || !node.domain().empty()) return nullptr;
  for (proto::Attribute& attribute : *node.mutable_attribute()) {
    if (attribute.name() == (condition ? "then_branch" : "else_branch")) return attribute.mutable_g();
  }
  return nullptr;
}

void forget_extents(proto::Node& node) {
  for_each_subgraph(node, [](proto::Graph& graph) {
    for (auto* infos : {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
      for (proto::ValueInfo& info : *infos) {
        if (!info.type().tensor_type().has_shape()) continue;
        // An extent of 1 is kept: it is never split, and a runtime may require it of a loop's counter.
        for (auto& dim : *info.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim()) {
          if (dim.dim_value() != 1) dim.Clear();
        }
      }
    }
    for (proto::Node& inner : *graph.mutable_node()) forget_extents(inner);
  });
}

}  // namespace shardwright::onnx
