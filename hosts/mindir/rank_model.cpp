#include "hosts/mindir/rank_model.h"

#include <algorithm>
#include <span>
#include <stdexcept>

#include "core/support/refusal.h"
#include "core/support/text.h"
#include "hosts/common/rank_files.h"
#include "hosts/common/raw_data.h"
#include "hosts/mindir/arguments.h"
#include "hosts/mindir/operators.h"
#include "hosts/mindir/storage.h"
#include "hosts/mindir/values.h"
#include "planner/graph/order.h"

namespace shardwright::mindir {
namespace {

// Of the tensors in a data file, and of its header, whose first byte says that it is little-endian.
constexpr std::int64_t kAlignment = 64;
constexpr const char* kDataHeader = "\1";

// A tensor of a rank's program, and the part of one of the model's that is to fill it.
struct WeightSlice {
  proto::Tensor* target;
  const primitive::Stored* part;
};

// The node's own operator, as one rank calls it.
proto::Primitive local_primitive(const SourceCall& call, const Attributes& replaced) {
  proto::Primitive local = *call.primitive;
  local.clear_attribute();
  for (const proto::Attribute& attribute : call.primitive->attribute()) {
    // A strategy would ask MindSpore to split the shard again.
    if (attribute.name().ends_with("_strategy") || attribute.name() == "in_layout" || attribute.name() == "out_layout")
      continue;
    const auto found = replaced.find(attribute_name(attribute.name()).value_or(""));
    *local.add_attribute() = found == replaced.end() ? attribute : stored_like(attribute, found->second);
    local.mutable_attribute()->rbegin()->set_name(attribute.name());
  }
  return local;
}

// Translates a program into a graph, all but the data of its weights.
class Translator {
 public:
  Translator(const Source& source, const Mesh& mesh, Rank rank, const RankProgram& program, GraphBuilder& builder)
      : source_(source),
        mesh_(mesh),
        rank_(rank),
        program_(program),
        builder_(builder),
        operators_(builder),
        terms_(program.values.size()),
        constants_(program.values.size()) {}

  std::vector<WeightSlice> translate() && {
    for (const ValueId id : program_.inputs) terms_[id] = builder_.input(tensor_name(id), type(id));
    for (const Instruction& instruction : program_.instructions)
      std::visit([&](const auto& operation) { add(operation, instruction); }, instruction.operation);
    const Terms outputs = terms(program_.outputs);
    const Term output = outputs.size() == 1 && !source_.returns_tuple ? outputs[0] : builder_.tuple(outputs);
    const std::optional<Term>& last = operators_.last_collective();
    builder_.finish(last ? builder_.after(output, *last) : output);
    return std::move(weights_);
  }

 private:
  const TensorType& type(ValueId id) const { return program_.values[id].type; }
  const std::string& tensor_name(ValueId id) const { return source_.graph.tensors[program_.values[id].tensor].name; }

  void define(ValueId id, const Term& last) {
    terms_[id] = program_.values[id].tensor == kAbsent ? last : builder_.renamed(last, tensor_name(id));
  }

  // A constant is written when it is first read as a tensor. Many are only read as numbers.
  const Term& term(ValueId id) {
    if (terms_[id]) return *terms_[id];
    if (const auto* constant = std::get_if<primitive::Constant>(constants_[id])) {
      define(id, builder_.tensor(constant->value));
      return *terms_[id];
    }
    const auto& stored = std::get<primitive::Stored>(*constants_[id]);
    const bool is_parameter = source_.tensors[stored.tensor].is_parameter;
    const auto [made, target] = is_parameter ? builder_.parameter(source_.graph.tensors[stored.tensor].name, type(id))
                                             : builder_.constant_tensor(type(id));
    weights_.push_back({target, &stored});
    return terms_[id].emplace(made);
  }

  template <typename Ids>
  Terms terms(const Ids& ids) {
    Terms all;
    all.reserve(ids.size());
    for (const ValueId id : ids) all.push_back(term(id));
    return all;
  }

  void add(const primitive::Constant&, const Instruction& instruction) {
    constants_[instruction.results[0]] = &instruction.operation;
  }
  void add(const primitive::Stored&, const Instruction& instruction) {
    constants_[instruction.results[0]] = &instruction.operation;
  }
  void add(const primitive::Extent&, const Instruction&) { refuse("MindIR programs have only fixed extents"); }
  void add(const primitive::Require&, const Instruction&) { refuse("MindIR programs have only fixed extents"); }

  void add(const primitive::Collective& collective, const Instruction& instruction) {
    Shape ranks;
    for (const Rank member : group_members(collective.group, rank_)) ranks.push_back(mesh_.global_rank(member));
    const ValueId result = instruction.results[0];
    define(result, operators_.communicate(collective, ranks, term(instruction.operands[0]), type(result)));
  }

  template <typename Primitive>
  void add(const Primitive& operation, const Instruction& instruction) {
    const ValueId result = instruction.results[0];
    define(result, operators_.apply(operation, terms(instruction.operands), type(result)));
  }

  void add(const primitive::Invoke& invoke, const Instruction& instruction) {
    at_place([&] { return describe(source_.graph, invoke.node); }, [&] { add_call(invoke, instruction); });
  }

  void add_call(const primitive::Invoke& invoke, const Instruction& instruction) {
    const SourceCall& call = source_.calls[invoke.node];
    if (call.primitive == nullptr)
      refuse("it computes with a dynamic extent that no rule reads; export with fixed shapes");
    if (find_attribute(call.primitive->attribute(), "side_effect_hidden") != nullptr ||
        invoke.replaced.contains("random_shard"))
      refuse("it draws random numbers, on which the ranks would disagree");
    for (const auto& [name, value] : invoke.replaced) {
      const bool is_input = std::ranges::count(call.arguments, name, &Argument::name) > 0;
      if (!is_input && !source_.graph.nodes[invoke.node].attributes.contains(name))
        refuse("its rule sets {}, which the call does not have", in_quotes(name));
    }
    Terms inputs;
    for (const Argument& argument : call.arguments)
      inputs.push_back(local_argument(argument, invoke, instruction.operands));

    Terms results;
    for (const ValueId id : instruction.results) {
      if (id == kAbsent) refuse("its rule lacks one of its results");
      results.push_back({"", declaration_of(type(id))});
    }
    const Term made = builder_.call(local_primitive(call, invoke.replaced), inputs,
                                    call.gives_tuple ? declaration_of(results) : results[0].declared, call.scope);
    for (int i = 0; i < results.size(); ++i)
      define(instruction.results[i], call.gives_tuple ? builder_.item(made, i) : made);
  }

  Term local_argument(const Argument& argument, const primitive::Invoke& invoke, const ValueIds& operands) {
    const ValueId operand = argument.first < operands.size() ? operands[argument.first] : ValueId{kAbsent};
    switch (argument.kind) {
      case Argument::Kind::fixed: return builder_.constant(*argument.constant);
      case Argument::Kind::attribute: {
        const auto found = invoke.replaced.find(argument.name);
        if (found == invoke.replaced.end()) return builder_.constant(*argument.constant);
        return builder_.constant(stored_like(*argument.constant, as_input(argument.name, found->second)));
      }
      case Argument::Kind::tensor: return operand == kAbsent ? builder_.constant(Attribute()) : term(operand);
      case Argument::Kind::tensors:
        return builder_.tuple(terms(std::span(operands.data() + argument.first, argument.count)));
      case Argument::Kind::numbers:
        return numbers(argument, source_.graph.nodes[invoke.node].inputs[argument.first], operand);
    }
    throw std::logic_error("unknown kind of argument");
  }

  Term numbers(const Argument& argument, TensorId whole, ValueId operand) {
    if (operand == kAbsent) return builder_.constant(Attribute());
    if (const auto* constant = std::get_if<primitive::Constant>(constants_[operand]))
      return builder_.constant(stored_like(*argument.constant, constant->value));
    const Tensor& original = source_.graph.tensors[whole];
    if (!original.value || original.value->type != type(operand))
      refuse("it takes numbers, and the plan computes them as a tensor");
    return builder_.constant(*argument.constant);
  }

  const Source& source_;
  const Mesh& mesh_;
  Rank rank_;
  const RankProgram& program_;
  GraphBuilder& builder_;
  Operators operators_;
  std::vector<std::optional<Term>> terms_;   // For each value, once it is written.
  std::vector<const Operation*> constants_;  // For each that is a Constant or a Stored.
  std::vector<WeightSlice> weights_;
};

void stream(const Source& source, const primitive::Stored& part, ByteSink sink) {
  const Tensor& tensor = source.graph.tensors[part.tensor];
  const proto::Tensor* data = source.tensors[part.tensor].data;
  const auto read = [&] {
    if (data != nullptr) return contents_of(source, *data, *tensor.type);
    const auto bytes = std::make_shared<const std::string>(encode(*tensor.value));
    return Contents{*bytes, nullptr, bytes};
  };
  const auto place = [&] { return fmt::format("{}: tensor {}", source.path.string(), in_quotes(tensor.name)); };
  stream_slice(at_place(place, read), *tensor.type, part.indices, sink);
}

// The parameters go to the data file if they are large together.
void write_weights(const Source& source, const std::vector<WeightSlice>& slices, RankFiles& files) {
  const auto bytes_in = [](const WeightSlice& slice) { return bytes_of(type_of(*slice.target).value()); };
  double total = 0;
  for (const WeightSlice& slice : slices) total += static_cast<double>(bytes_in(slice));

  for (const WeightSlice& slice : slices) {
    if (total <= kMaxInlineBytes || !source.tensors[slice.part->tensor].is_parameter || bytes_in(slice) == 0) {
      std::string& data = *slice.target->mutable_raw_data();
      data.reserve(bytes_in(slice));
      if (bytes_in(slice) > 0) stream(source, *slice.part, [&](std::string_view bytes) { data += bytes; });
      continue;
    }
    proto::Tensor::ExternalData& external = *slice.target->mutable_external_data();
    external.set_location(files.data_name());
    external.set_offset(files.begin_tensor());
    external.set_length(bytes_in(slice));
    stream(source, *slice.part, [&](std::string_view bytes) { files.write_data(bytes); });
  }
}

}  // namespace

Overhead rank_overhead(const RankProgram& program) {
  Overhead overhead;
  for (const Instruction& instruction : program.instructions) {
    if (std::holds_alternative<primitive::Iota>(instruction.operation))
      overhead.constant_bytes += bytes_of(program.values[instruction.results[0]].type);
    std::vector<std::int64_t>& extra = overhead.bytes_by_moment;
    extra.resize(std::max<std::size_t>(extra.size(), instruction.moment + 1));
    extra[instruction.moment] = std::max(extra[instruction.moment], extra_bytes(instruction, program));
  }
  return overhead;
}

std::optional<std::string> write_rank_model(const Source& source, const Mesh& mesh, Rank rank,
                                            const RankProgram& program, const std::filesystem::path& path) {
  proto::Model model;
  model.set_ir_version(source.model.ir_version());
  model.set_producer_name("shardwright");
  model.set_model_version(source.model.model_version());
  model.set_little_endian(true);
  model.set_mind_ir_version(source.model.mind_ir_version());
  GraphBuilder builder(model, path.stem().string());
  const std::vector<WeightSlice> weights = Translator(source, mesh, rank, program, builder).translate();

  RankFiles files(path, kAlignment, kDataHeader);
  write_weights(source, weights, files);
  return std::move(files).finish(model);
}

}  // namespace shardwright::mindir
