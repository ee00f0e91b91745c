#include "api/json/step_json.h"

#include "api/json/program_json.h"
#include "api/json/training_json.h"
#include "core/layout/layout_text.h"
#include "core/support/refusal.h"
#include "planner/step/print.h"

namespace shardwright {
namespace {

std::string_view purpose_name(Purpose purpose) {
  switch (purpose) {
    case Purpose::activation: return "activation";
    case Purpose::gather: return "gather";
    case Purpose::reduce: return "reduce";
    case Purpose::publish: return "publish";
  }
  return {};
}

class StepWriter {
 public:
  StepWriter(const StepProgram& program, const Task& task)
      : program_(program), bound_(task.graph), mesh_(task.machine.mesh()) {}

  Json value(const StepValue& value) const {
    const Shape& shape = bound_.types[value.tensor].shape;
    Json json = {{"tensor", bound_.name_of(value.tensor)},
                 {"content", name_of(value.content)},
                 {"dtype", name_of(value.dtype)},
                 {"shape", json_of(shape)},
                 {"layout", to_text(program_.layouts[value.layout], shape, mesh_)},
                 {"bytes", value.bytes},
                 {"resident", value.is_resident}};
    json["storage"] = value.storage == kAbsent ? Json() : Json(value.storage);
    return json;
  }

  Json step(const Step& step) const {
    Json json = {{"action", name_of(step.action)}, {"phase", name_of(step.phase)}};
    if (step.node != kAbsent) json["node"] = bound_.nodes[step.node].node;
    json["operands"] = ids_json(step.operands);
    json["results"] = ids_json(step.results);
    json["chunks"] = step.chunks;
    if (step.bucket != kAbsent) json["bucket"] = step.bucket;
    if (step.is_transfer()) {
      json["purpose"] = purpose_name(step.purpose);
      json["collectives"] = collectives(step);
    }
    return json;
  }

 private:
  Json collectives(const Step& transfer) const {
    const Shape& shape = bound_.types[program_.values[transfer.results[0]].tensor].shape;
    Json list = Json::array();
    for (const MoveStep& part : *program_.moves[transfer.move]) {
      if (!part.collective) continue;
      Json& json = list.emplace_back(Json{{"op", name_of(*part.collective)}, {"over", mesh_.text(part.group)}});
      if (part.split_dim != kFlat) json["split_axis"] = part.split_dim;
      if (part.concat_dim != kFlat) json["concat_axis"] = part.concat_dim;
      json["layout"] = to_text(part.result, shape, mesh_);
    }
    return list;
  }

  const StepProgram& program_;
  const BoundGraph& bound_;
  const Mesh& mesh_;
};

}  // namespace

const StepProgram& step_program_of(const Stage& stage) {
  if (!stage.step) refuse("only a plan for training has a step's program");
  return *stage.step;
}

Json step_to_json(const Stage& stage) {
  const StepProgram& program = step_program_of(stage);
  const StepWriter writer(program, stage.task);
  Json values = Json::array(), steps = Json::array();
  for (const StepValue& value : program.values) values.push_back(writer.value(value));
  for (const Step& step : program.steps) steps.push_back(writer.step(step));
  Json whole = {{"format", "shardwright.step_program"}, {"version", 1}};
  whole.update(mesh_fields(stage.task.machine.mesh()));
  whole["options"] = json_of(program.options);
  whole["values"] = std::move(values);
  whole["steps"] = std::move(steps);
  return whole;
}

std::string step_to_text(const Stage& stage) { return to_text(step_program_of(stage), stage.task); }

}  // namespace shardwright
