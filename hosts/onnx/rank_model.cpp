#include "hosts/onnx/rank_model.h"

#include <stdexcept>

#include "core/program/collective_attributes.h"
#include "core/support/refusal.h"
#include "core/support/text.h"
#include "hosts/onnx/body_writer.h"
#include "hosts/onnx/control.h"
#include "hosts/onnx/encoding.h"
#include "hosts/onnx/guards.h"
#include "hosts/onnx/idle.h"
#include "hosts/onnx/operators.h"
#include "hosts/onnx/primitives.h"
#include "hosts/onnx/seeds.h"
#include "hosts/onnx/source.h"
#include "hosts/onnx/weights.h"
#include "planner/control/nesting.h"

namespace shardwright::onnx {
namespace {

constexpr const char* kCollectiveDomain = "ai.shardwright";
constexpr int kCollectiveVersion = 1;
// Of the tensors in a data file: a page, so that a runtime can map each.
constexpr std::int64_t kAlignment = 4096;

std::int64_t stored_in_bodies(const Node& node) {
  if (!node.control) return 0;
  std::int64_t bytes = 0;
  for (const Graph& body : node.control->bodies) {
    for (const Tensor& tensor : body.tensors) bytes += tensor.is_stored() ? bytes_of(*tensor.type) : 0;
    for (const Node& inner : body.nodes) bytes += stored_in_bodies(inner);
  }
  return bytes;
}

// Translates a program into a graph, all but the data of its weights.
class Translator {
 public:
  Translator(const Source& source, const Mesh& mesh, Rank rank, const RankProgram& program, const Nesting* nesting,
             proto::Graph& graph)
      : source_(source),
        nesting_(nesting),
        planned_(nesting ? nesting->graph : source.graph),
        mesh_(mesh),
        rank_(rank),
        program_(program),
        graph_(graph),
        builder_(graph, source.names),
        operators_(builder_, source.opsets.at("")),
        bodies_(builder_),
        names_(program.values.size()),
        literals_(program.values.size()),
        declared_(program.values.size()) {}

  std::vector<WeightSlice> translate() && {
    for (const ValueId id : program_.inputs) declare_port(id, *graph_.add_input());
    for (const ValueId id : program_.outputs) declared_[id] = true;
    for (const Instruction& instruction : program_.instructions) {
      std::visit([&](const auto& operation) { add(operation, instruction); }, instruction.operation);
    }
    for (const ValueId id : program_.outputs) declare_port(id, *graph_.add_output());
    put_guards_last(graph_, guards_, kCollectiveDomain);
    return std::move(weights_);
  }

  // The model's own nodes are copied unchanged, so only primitives are translated to measure what they add.
  Overhead overhead() && {
    for (const Instruction& instruction : program_.instructions) {
      if (const auto* constant = std::get_if<primitive::Constant>(&instruction.operation)) add(*constant, instruction);
    }
    Overhead overhead{-builder_.constant_bytes(), {}};
    for (const Instruction& instruction : program_.instructions) {
      if (const auto* invoke = std::get_if<primitive::Invoke>(&instruction.operation))
        overhead.constant_bytes += stored_in_bodies(planned_.nodes[invoke->node]);
      if (instruction.operands.empty() && !std::holds_alternative<primitive::Iota>(instruction.operation)) continue;
      if (std::holds_alternative<primitive::Invoke>(instruction.operation) ||
          std::holds_alternative<primitive::Collective>(instruction.operation)) {
        continue;
      }
      const std::int64_t expected = builder_.result_bytes() + bytes_of(type(instruction.results[0]));
      std::visit([&](const auto& operation) { add(operation, instruction); }, instruction.operation);
      std::vector<std::int64_t>& extra = overhead.bytes_by_moment;
      extra.resize(instruction.moment + 1);
      extra.back() = std::max(extra.back(), builder_.result_bytes() - expected);
    }
    overhead.constant_bytes += builder_.constant_bytes();
    for (const auto& [literal, name] : builder_.constants())
      overhead.shared.push_back({absl::HashOf(literal), bytes_of(literal.first)});
    return overhead;
  }

 private:
  using Values = std::vector<Value>;

  bool is_named(ValueId id) const { return program_.values[id].tensor != kAbsent; }
  const TensorType& type(ValueId id) const { return program_.values[id].type; }

  proto::Graph& body() { return builder_.body(); }

  Source::Origin origin_of(TensorId id) const {
    const auto [graph, own] = nesting_ ? nesting_->tensors[id].origin : Nesting::Origin<TensorId>{&planned_, id};
    return graph ? source_.origins.at(graph).tensors[own] : Source::Origin();
  }

  Nesting::Origin<NodeId> place_of(NodeId id) const {
    return nesting_ ? nesting_->nodes[id].origin : Nesting::Origin<NodeId>{&planned_, id};
  }

  const proto::Node& original_of(NodeId id) const {
    return *source_.origins.at(place_of(id).graph).nodes[place_of(id).id];
  }

  // ONNX Runtime refuses two nodes of one name in a graph.
  bool claim_name(const proto::Graph& graph, const std::string& node) {
    return node_names_[&graph].insert(node).second;
  }

  std::string name(ValueId id) {
    if (id == kAbsent) return "";
    if (names_[id].empty()) {
      names_[id] = is_named(id) ? planned_.tensors[program_.values[id].tensor].name : builder_.fresh_name();
    }
    return names_[id];
  }

  Values values_of(const ValueIds& ids) {
    Values values;
    for (const ValueId id : ids) values.push_back(id == kAbsent ? Value() : Value{name(id), type(id)});
    return values;
  }

  void describe(ValueId id, proto::ValueInfo& info) {
    info.set_name(name(id));
    if (type(id).dtype == DType::opaque) {
      const proto::Type* declared = is_named(id) ? origin_of(program_.values[id].tensor).type : nullptr;
      if (declared != nullptr) *info.mutable_type() = *declared;
      return;
    }
    proto::Type::Tensor& tensor = *info.mutable_type()->mutable_tensor_type();
    tensor.set_elem_type(static_cast<std::int32_t>(type(id).dtype));
    proto::Type::Shape& shape = *tensor.mutable_shape();
    for (const std::int64_t extent : type(id).shape) {
      proto::Type::Dimension& dim = *shape.add_dim();
      if (extent != kUnknown) dim.set_dim_value(extent);
    }
  }

  // Only inputs and outputs keep their symbols. Inside, one such as "batch*seq" may stand for several local extents,
  // as any may once a length is split.
  void declare_port(ValueId id, proto::ValueInfo& info) {
    describe(id, info);
    declared_[id] = true;
    if (!is_named(id)) throw std::logic_error("an input or output bears no tensor's name");
    const std::vector<std::string>& symbols = planned_.tensors[program_.values[id].tensor].symbols;
    if (program_.splits_ports || symbols.size() != type(id).shape.size()) return;
    for (int i = 0; i < symbols.size(); ++i) {
      if (type(id).shape[i] != kUnknown || symbols[i].empty()) continue;
      info.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(i)->set_dim_param(symbols[i]);
    }
  }

  void declare(ValueId id) {
    if (id == kAbsent || declared_[id] || type(id).dtype == DType::opaque) return;
    describe(id, *body().add_value_info());
  }

  proto::Tensor& add_initializer(ValueId id) {
    proto::Tensor& tensor = *graph_.add_initializer();
    tensor.set_name(name(id));
    return tensor;
  }

  void add(const primitive::Constant& constant, const Instruction& instruction) {
    const ValueId result = instruction.results[0];
    literals_[result] = &constant.value;
    if (is_named(result)) {
      set_literal(add_initializer(result), constant.value);
    } else {
      names_[result] = builder_.constant(constant.value).name;
    }
  }

  void add(const primitive::Stored& stored, const Instruction& instruction) {
    literals_[instruction.results[0]] = planned_.tensors[stored.tensor].value.get();
    const proto::Tensor* data = origin_of(stored.tensor).data;
    // The file has no data for the condition that a loop's body reads.
    if (!data) return set_literal(add_initializer(instruction.results[0]), *literals_[instruction.results[0]]);
    weights_.push_back(
        {&add_initializer(instruction.results[0]), data, planned_.tensors[stored.tensor].name, stored.indices});
  }

  void add(const primitive::Collective& collective, const Instruction& instruction) {
    std::vector<std::int64_t> group;
    for (const Rank member : group_members(collective.group, rank_)) group.push_back(mesh_.global_rank(member));
    proto::Node& node = *body().add_node();
    node.set_domain(kCollectiveDomain);
    node.set_op_type(std::string(name_of(collective.kind)));
    node.add_input(name(instruction.operands[0]));
    node.add_output(name(instruction.results[0]));
    set_attribute(node, "group", Literal::integers(std::move(group)));
    for (const auto& [key, value] : attributes_of(collective)) set_attribute(node, key, value);
    declare(instruction.results[0]);
  }

  void add(const primitive::Invoke& invoke, const Instruction& instruction) {
    if (nesting_ && nesting_->nodes[invoke.node].boundary) return add_boundary(invoke.node, instruction);
    const int first = body().node_size();
    const std::size_t extra = invoke.idle_fills.empty() ? 0 : 1 + invoke.idle_fills.size();
    const std::span<const ValueId> operands =
        std::span(instruction.operands).first(instruction.operands.size() - extra);
    const auto add_call = [&] { add_kernel(invoke, operands, instruction.results); };
    if (invoke.idle_fills.empty()) {
      add_call();
    } else {
      const proto::Node& original = original_of(invoke.node);
      const std::string op = domain_named(original.domain()).empty() ? original.op_type() : "";
      add_unless_idle(builder_, operators_,
                      {op, values_of(instruction.operands), values_of(instruction.results), invoke.idle_fills},
                      add_call);
    }
    for (int i = first; i < body().node_size(); ++i) {
      for_each_tensor(*body().mutable_node(i), [&](proto::Tensor& tensor) {
        if (tensor.is_external()) bring_along(tensor);
      });
    }
  }

  void add_kernel(const primitive::Invoke& invoke, std::span<const ValueId> operands, const ValueIds& results) {
    proto::Node& node = *body().add_node() = original_of(invoke.node);
    if (!claim_name(body(), node.name())) node.clear_name();
    if (domain_named(node.domain()).empty()) node.clear_domain();
    node.clear_device_configurations();
    for (const auto& [key, value] : invoke.replaced) {
      if (key == "random_shard")
        refuse("ONNX cannot give each shard of {} its own random numbers; its rule must keep it whole", node.op_type());
      set_attribute(node, key, value);
    }
    seed_random_operators(node, invoke.node);

    const auto [scope, own] = place_of(invoke.node);
    const std::vector<TensorId>& implicit = scope->nodes[own].implicit_inputs;
    const std::size_t explicit_count = operands.size() - implicit.size();
    node.clear_input();
    for (std::size_t i = 0; i < explicit_count; ++i) node.add_input(name(operands[i]));
    absl::flat_hash_map<std::string, std::string> renamed;
    for (std::size_t i = 0; i < implicit.size(); ++i) {
      renamed[scope->tensors[implicit[i]].name] = name(operands[explicit_count + i]);
    }
    for_each_outer_read(node, [&](std::string& outer) {
      if (const auto found = renamed.find(outer); found != renamed.end()) outer = found->second;
    });
    node.clear_output();
    for (const ValueId result : results) {
      node.add_output(name(result));
      declare(result);
    }
    if (invoke.on_shards) forget_extents(node);
    const ValueId condition = operands.empty() ? kAbsent : operands[0];
    if (condition != kAbsent && literals_[condition] && literals_[condition]->size() == 1) {
      if (proto::Graph* taken = branch_taken(node, literals_[condition]->number(0) != 0)) inline_body(*taken);
    }
  }

  void add_boundary(NodeId id, const Instruction& instruction) {
    const auto [kind, bounded, index] = *nesting_->nodes[id].boundary;
    const Control* control = nesting_->bodies[bounded].control;
    const ValueIds& operands = instruction.operands;
    const ValueId result = instruction.results[0];
    switch (kind) {
      case Boundary::Kind::give_input: return bodies_.give_input(control->feeds[index].input, name(operands[0]));
      case Boundary::Kind::open: {
        if (control->condition != kAbsent) bodies_.give_input(control->condition, name(operands[0]));
        if (control->rounds != kAbsent) bodies_.give_input(control->rounds, name(operands[1]));
        const bool keeps_name = claim_name(body(), original_of(id).name());
        proto::Node& node = bodies_.open(original_of(id), *control);
        if (!keeps_name) node.clear_name();
        return;
      }
      case Boundary::Kind::take_input: return describe(result, bodies_.take_input(index));
      case Boundary::Kind::give_output: return give_output(control->yields[index].output, operands[0]);
      case Boundary::Kind::close:
        if (control->goes_on != kAbsent) give_output(control->goes_on, operands[1]);
        return bodies_.close();
      case Boundary::Kind::take_result: bodies_.take_result(index, name(result)); return declare(result);
      case Boundary::Kind::copy:
        operators_.copy({name(operands[0]), type(operands[0])});
        last_node().set_output(0, name(result));
        return declare(result);
    }
  }

  void give_output(int output, ValueId id) {
    const std::string given = bodies_.can_give(name(id)) ? name(id) : operators_.copy({name(id), type(id)}).name;
    proto::ValueInfo& info = bodies_.give_output(output);
    describe(id, info);
    info.set_name(given);
  }

  void inline_body(proto::Graph& taken) {
    inline_branch(builder_, taken, [&](const proto::Tensor& tensor) {
      proto::Tensor& copy = *graph_.add_initializer() = tensor;
      if (copy.is_external()) bring_along(copy);
    });
  }

  // A reference to the model's data file would dangle in the output folder.
  void bring_along(proto::Tensor& tensor) {
    proto::Tensor* const whole = proto::Tensor::default_instance().New(graph_.GetArena());
    *whole = tensor;
    tensor.clear_is_external();
    tensor.clear_external_data();
    std::vector<Runs> indices(tensor.dims_size());
    for (int dim = 0; dim < tensor.dims_size(); ++dim) append(indices[dim], {0, tensor.dims(dim)});
    weights_.push_back({&tensor, whole, tensor.name(), std::move(indices)});
  }

  template <typename Primitive>
  void add(const Primitive& operation, const Instruction& instruction) {
    const Values operands = values_of(instruction.operands);
    const ValueId result = instruction.results[0];
    const int nodes_before = body().node_size();
    const Value value = compute(operation, operands, type(result));
    if (body().node_size() == nodes_before || last_node().output(0) != value.name) operators_.copy(value);
    if (is_named(result)) {
      last_node().set_output(0, name(result));
    } else {
      names_[result] = last_node().output(0);
    }
    declare(result);
  }

  proto::Node& last_node() { return *body().mutable_node(body().node_size() - 1); }

  template <typename Primitive>
  Value compute(const Primitive& operation, const Values& x, const TensorType& result) {
    return translate_primitive(operators_, operation, x, result);
  }

  // ONNX has no assertion, but an index out of range is an error, and runtimes name the node at fault.
  Value compute(const primitive::Require& require, const Values& x, const TensorType&) {
    const Value index = operators_.cast(operators_.apply(Function::logical_not, x), DType::int64);
    Value result = operators_.take(builder_.integers({0}), index, 0);
    if (claim_name(body(), require.message)) last_node().set_name(require.message);
    guards_.insert(result.name);
    return result;
  }

  const Source& source_;
  const Nesting* nesting_;
  const Graph& planned_;  // The one that the program's ids refer to.
  const Mesh& mesh_;
  Rank rank_;
  const RankProgram& program_;
  proto::Graph& graph_;
  GraphBuilder builder_;
  Operators operators_;
  BodyWriter bodies_;
  std::vector<std::string> names_;        // For each value, once it has one.
  std::vector<const Literal*> literals_;  // Of the whole tensor, if they are known.
  std::vector<bool> declared_;            // As an input or output.
  std::map<const proto::Graph*, NameSet> node_names_;
  NameSet guards_;  // Their results.
  std::vector<WeightSlice> weights_;
};

void write_header(const Source& source, proto::Model& model) {
  model = source.header;
  model.set_producer_name("shardwright");
  model.clear_producer_version();
  model.clear_opset_import();
  std::map<std::string, int> opsets = source.opsets;
  opsets[kCollectiveDomain] = kCollectiveVersion;
  for (const auto& [domain, version] : opsets) {
    proto::Opset& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
}

}  // namespace

Overhead rank_overhead(const Source& source, const RankProgram& program, const Nesting* nesting) {
  google::protobuf::Arena arena;
  proto::Graph& graph = *proto::Graph::default_instance().New(&arena);
  return Translator(source, Mesh(std::vector<Mesh::Named>()), 0, program, nesting, graph).overhead();
}

std::optional<std::string> write_rank_model(const Source& source, const Mesh& mesh, Rank rank,
                                            const RankProgram& program, const Nesting* nesting,
                                            const std::filesystem::path& path) {
  google::protobuf::Arena arena;
  proto::Model& model = *proto::Model::default_instance().New(&arena);
  write_header(source, model);
  proto::Graph& graph = *model.mutable_graph();
  graph.set_name(path.stem());
  const std::vector<WeightSlice> weights = Translator(source, mesh, rank, program, nesting, graph).translate();

  RankFiles files(path, kAlignment);
  write_weights(source.storage, weights, files);
  return std::move(files).finish(model);
}

}  // namespace shardwright::onnx
