#include "hosts/onnx/model.h"

#include <algorithm>
#include <limits>

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include "core/support/refusal.h"
#include "core/support/text.h"
#include "hosts/onnx/control.h"
#include "hosts/onnx/encoding.h"
#include "hosts/onnx/functions.h"
#include "hosts/onnx/module_path.h"
#include "hosts/onnx/rank_model.h"
#include "hosts/onnx/source.h"

namespace shardwright::onnx {
namespace {

// Initializers need not be inputs from this version of the format on.
constexpr std::int64_t kLeastIrVersion = 4;
// For a model that imports no standard operators.
constexpr int kChosenOpset = 21;
constexpr std::int64_t kChosenOpsetIrVersion = 10;

// It has Expand, NonZero, and Where and Less on integers.
constexpr int kLeastOpsetForExtents = 9;

template <typename Work>
decltype(auto) at_tensor(const std::string& name, const Work& work) {
  return at_place([&] { return "tensor " + in_quotes(name); }, work);
}

// Leaves `tensor` as it is unless the declaration has a dtype and a rank.
void apply_declaration(const proto::Type& declared, Tensor& tensor) {
  if (!declared.has_tensor_type()) {
    if (!declared.unknown_fields().empty()) tensor.type = TensorType{DType::opaque, {}};
    return;
  }
  if (declared.tensor_type().elem_type() == 0 || !declared.tensor_type().has_shape()) return;
  TensorType type{dtype_of(declared.tensor_type().elem_type()), {}};
  const auto& dims = declared.tensor_type().shape().dim();
  for (const auto& dim : dims) type.shape.push_back(dim.has_dim_value() ? dim.dim_value() : kUnknown);
  check_shape(type.shape);
  for (int i = 0; i < dims.size(); ++i) {
    if (dims[i].has_dim_value() || dims[i].dim_param().empty()) continue;
    tensor.symbols.resize(dims.size());
    tensor.symbols[i] = dims[i].dim_param();
  }
  tensor.type = std::move(type);
}

// The tensor that a Constant node's attribute stands for.
const proto::Tensor& constant_value(const proto::Attribute& attribute, google::protobuf::Arena& arena) {
  if (attribute.has_sparse_tensor()) refuse("it is sparse, and only dense tensors can be split");
  if (attribute.has_t()) return attribute.t();
  proto::Tensor& tensor = *proto::Tensor::default_instance().New(&arena);
  const auto scalar = [&](DType dtype) { set_type(tensor, {dtype, {}}); };
  const auto list = [&](DType dtype, const auto& values, auto* field) {
    set_type(tensor, {dtype, {values.size()}});
    *field = values;
  };
  switch (attribute.type()) {
    case proto::Attribute::FLOAT:
      scalar(DType::float32);
      tensor.add_float_data(attribute.f());
      break;
    case proto::Attribute::INT:
      scalar(DType::int64);
      tensor.add_int64_data(attribute.i());
      break;
    case proto::Attribute::STRING:
      scalar(DType::string);
      tensor.add_string_data(attribute.s());
      break;
    case proto::Attribute::FLOATS: list(DType::float32, attribute.floats(), tensor.mutable_float_data()); break;
    case proto::Attribute::INTS: list(DType::int64, attribute.ints(), tensor.mutable_int64_data()); break;
    case proto::Attribute::STRINGS: list(DType::string, attribute.strings(), tensor.mutable_string_data()); break;
    default: break;
  }
  return tensor;
}

class GraphReader {
 public:
  explicit GraphReader(Source& source) : source_(source) {}

  // Fills in the source's graph, and what links it to the file.
  void read_model(proto::Graph& graph) && {
    read(graph, nullptr);
    graph_.computes_extents = source_.opsets.at("") >= kLeastOpsetForExtents;
    source_.graph = std::move(graph_);
    source_.origins[&source_.graph] = {std::move(origins_), std::move(originals_)};
  }

 private:
  Graph read_body(proto::Graph& graph, const std::vector<std::string>& outer, Source::Origins& origins) && {
    read(graph, &outer);
    origins = {std::move(origins_), std::move(originals_)};
    return std::move(graph_);
  }

  // `outer` is null for the model's own graph.
  void read(proto::Graph& graph, const std::vector<std::string>* outer) {
    if (!graph.sparse_initializer().empty()) {
      refuse("tensor {}: it is sparse, and only dense tensors can be split",
             in_quotes(graph.sparse_initializer(0).values().name()));
    }
    const std::size_t tensors = graph.initializer_size() + graph.input_size() + graph.node_size();
    ids_.reserve(tensors);
    graph_.tensors.reserve(tensors + tensors / 4);  // Some nodes have several results.
    graph_.nodes.reserve(graph.node_size());
    for (const proto::Tensor& data : graph.initializer()) {
      at_tensor(data.name(), [&] { add_initializer(data); });
    }
    for (const proto::ValueInfo& input : graph.input()) {
      at_tensor(input.name(), [&] { add_input(input, outer == nullptr); });
    }
    for (const std::string& name : outer ? *outer : std::vector<std::string>()) define_input(name);
    for (proto::Node& node : *graph.mutable_node()) {
      if (node.op_type() == "Constant" && domain_named(node.domain()).empty()) {
        add_constant(node);
      } else {
        add_node(node);
      }
    }
    for (const proto::ValueInfo& output : graph.output()) {
      if (output.name().empty()) refuse("an output of the graph has no name");
      graph_.outputs.push_back(id_of(output.name()));
    }
    for (const auto* infos : {&graph.output(), &graph.value_info()}) {
      for (const proto::ValueInfo& info : *infos) at_tensor(info.name(), [&] { declare(info); });
    }
  }

  TensorId id_of(const std::string& name) {
    if (name.empty()) return kAbsent;
    const auto [entry, is_new] = ids_.try_emplace(name, static_cast<TensorId>(graph_.tensors.size()));
    if (is_new) {
      graph_.tensors.push_back({.name = name});
      origins_.emplace_back();
      defined_.push_back(false);
    }
    return entry->second;
  }

  TensorId define(const std::string& name) {
    if (name.empty()) refuse("it has no name");
    const TensorId id = id_of(name);
    if (defined_[id]) refuse("it is defined twice");
    defined_[id] = true;
    return id;
  }

  void declare(const proto::ValueInfo& info) {
    const auto found = ids_.find(info.name());
    if (found == ids_.end() || graph_.tensors[found->second].type) return;
    apply_declaration(info.type(), graph_.tensors[found->second]);
    origins_[found->second].type = &info.type();
  }

  std::optional<Literal> literal_of(const proto::Tensor& data) {
    const TensorType type = type_of(data);
    if (!source_.storage.validate(data) || !fits_literal(type)) return std::nullopt;
    return decode(type, source_.storage.contents(data).bytes);
  }

  Tensor& add_stored(const std::string& name, const proto::Tensor& data) {
    const TensorId id = define(name);
    origins_[id].data = &data;
    Tensor& tensor = graph_.tensors[id];
    tensor.role = Role::constant;
    tensor.type = type_of(data);
    if (std::optional<Literal> value = literal_of(data)) tensor.value = std::make_shared<Literal>(std::move(*value));
    return tensor;
  }

  void add_initializer(const proto::Tensor& data) {
    Tensor& tensor = add_stored(data.name(), data);
    if (is_float(tensor.type->dtype) && elements(tensor.type->shape) > 1) tensor.role = Role::parameter;
  }

  void add_constant(const proto::Node& node) {
    if (node.output_size() != 1) refuse("the Constant {} has {} outputs", in_quotes(node.name()), node.output_size());
    at_tensor(node.output(0), [&] {
      if (node.attribute_size() != 1) refuse("its Constant has {} attributes, not one", node.attribute_size());
      add_stored(node.output(0), constant_value(node.attribute(0), source_.arena));
    });
  }

  TensorId define_input(const std::string& name) {
    const TensorId id = graph_.inputs.emplace_back(define(name));
    graph_.tensors[id].role = Role::input;
    return id;
  }

  void add_input(const proto::ValueInfo& input, bool needs_type) {
    const auto known = ids_.find(input.name());
    if (known != ids_.end() && graph_.tensors[known->second].is_stored()) return;
    const TensorId id = define_input(input.name());
    declare(input);
    if (needs_type && !graph_.tensors[id].type) refuse("an input must declare its element type and its shape");
  }

  Attribute value_of(const proto::Attribute& attribute) {
    switch (attribute.type()) {
      case proto::Attribute::FLOAT: return Literal::real(attribute.f());
      case proto::Attribute::INT: return Literal::integer(attribute.i());
      case proto::Attribute::STRING: return attribute.s();
      case proto::Attribute::FLOATS: return Literal::reals({attribute.floats().begin(), attribute.floats().end()});
      case proto::Attribute::INTS: return Literal::integers({attribute.ints().begin(), attribute.ints().end()});
      case proto::Attribute::STRINGS: return fmt::to_string(fmt::join(attribute.strings(), ","));
      case proto::Attribute::TENSOR:
        if (std::optional<Literal> value = literal_of(attribute.t())) return std::move(*value);
        return {};
      default: return {};
    }
  }

  void add_node(proto::Node& original) {
    const std::string domain = domain_named(original.domain());
    Node node{.op = (domain.empty() ? "onnx" : domain) + "." + original.op_type(),
              .opset = source_.opsets.at(domain),
              .name = original.name(),
              .module = module_path(original)};
    for (const std::string& name : original.input()) node.inputs.push_back(id_of(name));
    absl::flat_hash_set<TensorId> seen;
    std::vector<std::string> outer;
    for_each_outer_read(original, [&](const std::string& name) {
      if (seen.insert(id_of(name)).second) node.implicit_inputs.push_back(id_of(outer.emplace_back(name)));
    });
    for (const std::string& name : original.output()) {
      node.outputs.push_back(name.empty() ? kAbsent : at_tensor(name, [&] { return define(name); }));
    }
    at_place([&] { return fmt::format("{} {}", node.op, in_quotes(node.name)); },
             [&] {
               for_each_tensor(original, [&](const proto::Tensor& data) {
                 at_tensor(data.name(), [&] { source_.storage.validate(data); });
               });
               for (const proto::Attribute& each : original.attribute()) node.attributes[each.name()] = value_of(each);
             });
    std::vector<Source::Origins> bodies;
    node.control = control_of(original, node, [&](proto::Graph& body) {
      return GraphReader(source_).read_body(body, outer, bodies.emplace_back());
    });
    for (std::size_t i = 0; node.control && i < bodies.size(); ++i)
      source_.origins[&node.control->bodies[i]] = std::move(bodies[i]);
    graph_.nodes.push_back(std::move(node));
    originals_.push_back(&original);
  }

  Source& source_;
  Graph graph_;
  std::vector<Source::Origin> origins_;
  std::vector<const proto::Node*> originals_;
  absl::flat_hash_map<std::string, TensorId> ids_;
  std::vector<bool> defined_;
};

void read_opsets(Source& source) {
  proto::Model& model = source.model;
  for (const proto::Opset& opset : model.opset_import()) {
    if (opset.version() < 0 || opset.version() > std::numeric_limits<int>::max()) {
      refuse("it imports version {} of the operator set {}", opset.version(), in_quotes(opset.domain()));
    }
    source.opsets.emplace(domain_named(opset.domain()), opset.version());
  }
  const bool chosen = source.opsets.emplace("", kChosenOpset).second;
  model.set_ir_version(std::max(model.ir_version(), chosen ? kChosenOpsetIrVersion : kLeastIrVersion));
  // ONNX Runtime accepts a model with no opset import, so such models exist.
  for (proto::Node& node : *model.mutable_graph()->mutable_node()) {
    for_each_node(node, [&](const proto::Node& each) { source.opsets.emplace(domain_named(each.domain()), 1); });
  }
}

proto::Model header_of(proto::Model& model) {
  // These two fields describe the whole model's tensors and devices, and would be wrong for one rank.
  model.clear_training_info();
  model.clear_configuration();
  proto::Graph* const graph = model.unsafe_arena_release_graph();
  proto::Model header = model;
  model.unsafe_arena_set_allocated_graph(graph);
  return header;
}

}  // namespace

Model Model::read(const std::filesystem::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  return at_place([&] { return path.string(); },
                  [&] {
                    const auto source = std::make_shared<Source>(path, file);
                    inline_functions(source->model);
                    read_opsets(*source);
                    proto::Graph& graph = *source->model.mutable_graph();
                    GraphReader(*source).read_model(graph);
                    source->names.reserve(source->graph.tensors.size());
                    for_each_name(graph, [&](const std::string& name) { source->names.insert(name); });
                    source->header = header_of(source->model);
                    return Model(source);
                  });
}

const Graph& Model::graph() const { return source_->graph; }

std::vector<std::filesystem::path> Model::files() const { return source_->storage.files(); }

Overhead Model::overhead(const RankProgram& program, const Nesting* nesting) const {
  return rank_overhead(*source_, program, nesting);
}

std::optional<std::string> Model::write_rank(const Mesh& mesh, Rank rank, const RankProgram& program,
                                             const Nesting* nesting, const std::filesystem::path& path) const {
  return write_rank_model(*source_, mesh, rank, program, nesting, path);
}

}  // namespace shardwright::onnx
