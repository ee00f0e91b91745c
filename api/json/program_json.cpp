#include "api/json/program_json.h"

#include "core/program/collective_attributes.h"
#include "core/support/refusal.h"
#include "core/support/text.h"
#include "planner/lower/backward.h"
#include "planner/training/gradient.h"
#include "reshard/emit_move.h"

namespace shardwright {
namespace {

// As NumPy and PyTorch name them.
std::string_view numpy_name(Function function) {
  switch (function) {
    case Function::add: return "add";
    case Function::subtract: return "subtract";
    case Function::multiply: return "multiply";
    case Function::divide: return "divide";
    case Function::mod: return "remainder";
    case Function::power: return "pow";
    case Function::minimum: return "minimum";
    case Function::maximum: return "maximum";
    case Function::negate: return "negative";
    case Function::abs: return "abs";
    case Function::exp: return "exp";
    case Function::log: return "log";
    case Function::sqrt: return "sqrt";
    case Function::floor: return "floor";
    case Function::ceil: return "ceil";
    case Function::equal: return "equal";
    case Function::less: return "less";
    case Function::logical_and: return "logical_and";
    case Function::logical_or: return "logical_or";
    case Function::logical_not: return "logical_not";
    case Function::select: return "where";
  }
  return {};
}

// Fills in an instruction's "op", and what goes with it.
struct OperationWriter {
  Json& json;
  const Graph& graph;
  const Mesh& mesh;
  Rank rank;

  void operator()(const primitive::Constant& op) const {
    json["op"] = "constant";
    json["elements"] = elements_json(op.value);
  }
  void operator()(const primitive::Stored& op) const {
    json["op"] = "stored";
    json["tensor"] = graph.tensors[op.tensor].name;
    json["indices"] = json_of(op.indices);
  }
  void operator()(const primitive::Iota& op) const {
    json["op"] = "iota";
    json["start"] = op.start;
  }
  void operator()(const primitive::Extent& op) const {
    json["op"] = "extent";
    json["axis"] = op.dim;
  }
  void operator()(const primitive::Require& op) const {
    json["op"] = "require";
    json["message"] = op.message;
  }
  void operator()(const primitive::Slice& op) const {
    json["op"] = "slice";
    json["starts"] = json_of(op.starts);
    json["steps"] = json_of(op.steps);
  }
  void operator()(const primitive::Concat& op) const {
    json["op"] = "concat";
    json["axis"] = op.axis;
  }
  void operator()(const primitive::Reshape&) const { json["op"] = "reshape"; }
  void operator()(const primitive::Transpose& op) const {
    json["op"] = "transpose";
    json["permutation"] = json_of(op.permutation);
  }
  void operator()(const primitive::Broadcast&) const { json["op"] = "broadcast"; }
  void operator()(const primitive::Cast&) const { json["op"] = "cast"; }
  void operator()(const primitive::Elementwise& op) const {
    json["op"] = "elementwise";
    json["function"] = numpy_name(op.function);
  }
  void operator()(const primitive::Reduce& op) const {
    json["op"] = "reduce";
    json["reduce"] = name_of(op.reduction);
    json["axes"] = json_of(op.axes);
  }
  void operator()(const primitive::Gather& op) const {
    json["op"] = "gather";
    json["axis"] = op.axis;
    json["along"] = op.along;
  }
  void operator()(const primitive::Collective& op) const {
    json["op"] = name_of(op.kind);
    json["over"] = mesh.text(op.group);
    Json& group = json["group"] = Json::array();
    for (const Rank member : group_members(op.group, rank)) group.push_back(mesh.global_rank(member));
    for (const auto& [key, value] : attributes_of(op)) json[key] = json_of(value);
  }
  void operator()(const primitive::Invoke& op) const {
    json["op"] = "invoke";
    json["node"] = op.node;
    Json& replaced = json["replaced"] = Json::object();
    for (const auto& [name, value] : op.replaced) replaced[name] = json_of(value);
    for (const Literal& fill : op.idle_fills) json["idle_fills"].push_back(json_of(Attribute(fill)));
    if (!op.paired) return;
    json["paired"] = {{"by", op.paired->by}, {"group", Json::array()}, {"blocks", op.paired->blocks}};
    for (const Rank member : group_members(op.paired->group, rank))
      json["paired"]["group"].push_back(mesh.global_rank(member));
  }
};

}  // namespace

Json json_of(const std::vector<Runs>& indices) {
  Json dims = Json::array();
  for (const Runs& runs : indices) {
    Json& own = dims.emplace_back(Json::array());
    for (const Interval run : runs) own.push_back(json_of(Shape{run.begin, run.end}));
  }
  return dims;
}

Json program_to_json(const RankProgram& program, const Graph& graph, const Mesh& mesh, Rank rank) {
  Json values = Json::array(), instructions = Json::array();
  for (const auto& [type, tensor] : program.values) {
    Json& value = values.emplace_back();
    value["dtype"] = name_of(type.dtype);
    value["shape"] = json_of(type.shape);
    if (tensor != kAbsent) value["name"] = graph.tensors[tensor].name;
  }
  for (const Instruction& instruction : program.instructions) {
    Json& json = instructions.emplace_back();
    std::visit(OperationWriter{json, graph, mesh, rank}, instruction.operation);
    json["operands"] = ids_json(instruction.operands);
    json["results"] = ids_json(instruction.results);
  }
  Json whole = {{"format", "shardwright.rank_program"}, {"version", 1}, {"rank", rank}};
  whole["inputs"] = ids_json(program.inputs);
  whole["outputs"] = ids_json(program.outputs);
  whole["values"] = std::move(values);
  whole["instructions"] = std::move(instructions);
  return whole;
}

Json program_to_json(const Stage& stage, Rank rank) {
  const BoundGraph& bound = stage.task.graph;
  const Mesh& mesh = stage.task.machine.mesh();
  if (bound.nesting)
    refuse("a rank's program cannot say what is planned inside a branch or a loop; plan with \"bodies\": false");
  if (!stage.task.load) return program_to_json(instantiate(stage.program, bound, rank), *bound.graph, mesh, rank);

  // instantiate() copies each step's `moment` to its instructions. Numbering the steps there maps instructions to
  // steps.
  Program numbered = stage.program;
  for (std::int32_t step = 0; step < numbered.steps.size(); ++step) numbered.steps[step].moment = step;
  const RankProgram program = instantiate(numbered, bound, rank);
  Json whole = program_to_json(program, *bound.graph, mesh, rank);
  std::vector<std::size_t> collectives(numbered.steps.size());
  for (std::size_t i = 0; i < program.instructions.size(); ++i) {
    const std::int32_t step = program.instructions[i].moment;
    Json& json = whole["instructions"][i];
    json["step"] = step;
    if (const std::optional<std::size_t> reader = remade_for(stage.task, stage.assignment, stage.program, step))
      json["remade_for"] = *reader;
    if (std::holds_alternative<primitive::Collective>(program.instructions[i].operation))
      json["backward"] = goes_back(stage.task, stage.program, step, collectives[step]++);
  }
  return whole;
}

Json move_to_json(const TensorType& type, const Layout& from, const Move& move, const Mesh& mesh, Rank rank) {
  Builder builder;
  const ValueId input = builder.input({type.dtype, local_shape(from, type.shape, rank)});
  const ValueId output = emit_move(builder, input, type.shape, from, move, rank);
  return program_to_json(std::move(builder).finish({output}), Graph(), mesh, rank);
}

Json update_to_json(const Stage& stage, const std::string& weight, Rank rank) {
  const Task& task = stage.task;
  for (const auto& [id, state] : stage.assignment.states) {
    if (task.graph.name_of(id) != weight) continue;
    const TensorType& type = task.graph.types[id];
    const Layout& stored = stage.assignment.held[id][0];
    const auto move = [&](const Layout& from, const Layout& to) {
      return move_to_json(type, from, plan_move(type, from, to, task.machine), task.machine.mesh(), rank);
    };
    return {{"gradient", move(gradient_layout(stored, task.machine.mesh()), state)}, {"weight", move(state, stored)}};
  }
  refuse("the plan trains no weight {}", in_quotes(weight));
}

}  // namespace shardwright
