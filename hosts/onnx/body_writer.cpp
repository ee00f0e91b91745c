#include "hosts/onnx/body_writer.h"

#include <algorithm>
#include <utility>

#include "hosts/onnx/control.h"

namespace shardwright::onnx {
namespace {

template <typename List>
auto& grown_to(List& list, int index) {
  while (list.size() <= index) list.Add();
  return *list.Mutable(index);
}

// A body takes a loop's condition though its nodes read a constant in its place.
void declare_unread(const Tensor& tensor, std::string name, proto::ValueInfo& info) {
  info.set_name(std::move(name));
  proto::Type::Tensor& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<std::int32_t>(tensor.type->dtype));
  proto::Type::Shape& shape = *type.mutable_shape();
  for (const std::int64_t extent : tensor.type->shape) shape.add_dim()->set_dim_value(extent);
}

}  // namespace

void BodyWriter::give_input(int input, std::string name) { inputs_[input] = std::move(name); }

proto::Node& BodyWriter::open(const proto::Node& original, const Control& control) {
  proto::Node& node = *builder_.body().add_node();
  node.set_op_type(original.op_type());
  node.set_name(original.name());
  for (const proto::Attribute& attribute : original.attribute()) {
    if (!attribute.has_g()) *node.add_attribute() = attribute;
  }
  grown_to(*node.mutable_input(), original.input_size() - 1);
  for (auto& [input, name] : std::exchange(inputs_, {})) node.set_input(input, std::move(name));
  open_.push_back({&node, &control, &builder_.body()});
  begin_body();
  return node;
}

void BodyWriter::begin_body() {
  const auto& [node, control, parent, index] = open_.back();
  proto::Attribute& attribute = *node->add_attribute();
  attribute.set_name(std::string(body_attribute(*control, index)));
  attribute.set_type(proto::Attribute::GRAPH);
  proto::Graph& body = *attribute.mutable_g();
  body.set_name(attribute.name());
  const Graph& planned = control->bodies[index];
  for (int feed = 0; feed < control->feeds.size(); ++feed) {
    const Tensor& input = planned.tensors[planned.inputs[feed]];
    if (input.is_stored()) declare_unread(input, builder_.fresh_name(), grown_to(*body.mutable_input(), feed));
  }
  builder_.enter(body);
}

proto::ValueInfo& BodyWriter::take_input(int feed) { return grown_to(*builder_.body().mutable_input(), feed); }

proto::ValueInfo& BodyWriter::give_output(int output) { return grown_to(*builder_.body().mutable_output(), output); }

void BodyWriter::close() {
  Open& own = open_.back();
  if (++own.body < own.control->bodies.size()) return begin_body();
  builder_.enter(*own.parent);
  closed_ = own.node;
  open_.pop_back();
}

void BodyWriter::take_result(int output, const std::string& name) {
  grown_to(*closed_->mutable_output(), output) = name;
}

bool BodyWriter::can_give(const std::string& name) const {
  const proto::Graph& body = builder_.body();
  const auto makes_it = [&](const proto::Node& node) { return std::ranges::count(node.output(), name) > 0; };
  return std::ranges::count(body.output(), name, &proto::ValueInfo::name) == 0 &&
         std::ranges::any_of(body.node(), makes_it);
}

void inline_branch(GraphBuilder& builder, proto::Graph& taken,
                   absl::FunctionRef<void(const proto::Tensor&)> add_initializer) {
  proto::Graph& graph = builder.body();
  const auto last_node = [&]() -> proto::Node& { return *graph.mutable_node(graph.node_size() - 1); };
  if (!taken.sparse_initializer().empty() || taken.output_size() < last_node().output_size()) return;
  const proto::Node& call = *graph.mutable_node()->UnsafeArenaReleaseLast();  // The arena keeps it.
  absl::flat_hash_map<std::string, std::string> renamed;
  for (const proto::Tensor& tensor : taken.initializer()) renamed[tensor.name()] = builder.fresh_name();
  for (const proto::Node& node : taken.node()) {
    for (const std::string& name : node.output()) renamed[name] = builder.fresh_name();
  }
  for_each_name(taken, [&](std::string& name) {
    if (const auto found = renamed.find(name); found != renamed.end()) name = found->second;
  });
  for (const proto::Tensor& tensor : taken.initializer()) add_initializer(tensor);
  for (const proto::Node& node : taken.node()) (*graph.add_node() = node).clear_name();
  for (int i = 0; i < call.output_size(); ++i) {
    if (call.output(i).empty()) continue;
    builder.node("Identity", {{taken.output(i).name(), {}}}, {});
    last_node().set_output(0, call.output(i));
  }
}

}  // namespace shardwright::onnx
