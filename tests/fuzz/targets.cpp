#include "tests/fuzz/targets.h"

#include <fstream>

#include <unistd.h>

#include "api/explain/explanation.h"
#include "api/files/cluster_file.h"
#include "api/files/pins_file.h"
#include "api/files/plan_file.h"
#include "api/json/step_json.h"
#include "api/planning.h"
#include "api/query/query.h"
#include "api/summary/summary.h"
#include "core/layout/layout_text.h"
#include "core/support/refusal.h"
#include "hosts/common/emit_plan.h"
#include "hosts/mindir/model.h"
#include "hosts/onnx/model.h"
#include "registry/examples.h"
#include "reshard/emit_move.h"
#include "reshard/propagate.h"

namespace shardwright {
namespace {

namespace fs = std::filesystem;

// Emitting takes time in proportion to the tensors, and a mutated shape can be vast.
constexpr std::int64_t kMostBytesEmitted = 1 << 20;

struct Scratch {
  fs::path folder = fs::temp_directory_path() / fmt::format("shardwright-fuzz-{}", getpid());

  Scratch() { fs::create_directory(folder); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  }
};

fs::path file_with(std::string_view bytes) {
  static const Scratch kScratch;
  std::ofstream(kScratch.folder / "input", std::ios::binary) << bytes;
  return kScratch.folder / "input";
}

struct Fixtures {
  Registry registry{Sources::built_in(SHARDWRIGHT_BUILD_DIR), {}};
  Cluster cluster{"slow", {1e6, 1e9, 1e15}, {1e9, 1e-9}};
  Mesh mesh = Mesh::parse("a=2,b=3");
  onnx::Model model = onnx::Model::read(SHARDWRIGHT_SOURCE_DIR "/tests/fuzz/model.onnx");
};

const Fixtures& fixtures() {
  static const Fixtures kFixtures;
  return kFixtures;
}

Plan planned(const ModelFile& model, Request request) {
  request.overhead = overhead_of(model);
  request.solver.threads = 1;
  Job job{.mesh = fixtures().mesh, .request = std::move(request)};
  model.constrain(job, fixtures().registry);
  return run_job(job, model.graph(), "", fixtures().registry).best;
}

void instantiate_last_rank(const Plan& plan) {
  const Stage& stage = plan.whole;
  dump_json(summary_of(plan, {}));
  instantiate(stage.program, stage.task.graph, stage.task.machine.mesh().devices() - 1);
  if (stage.step) dump_json(step_to_json(stage));
}

void layout(std::string_view text) {
  const Machine machine(Mesh::parse("a=2,b=4,c=3"), fixtures().cluster);
  const TensorType type{DType::float32, {24, 7, 64}};
  const Layout read = parse_layout(text, type.shape, machine.mesh());
  if (parse_layout(to_text(read, type.shape, machine.mesh()), type.shape, machine.mesh()) != read)
    throw std::logic_error("the layout does not survive being written and read");
  plan_move(type, read, parse_layout("[c, a, b]", type.shape, machine.mesh()), machine);
}

void rules(std::string_view text) {
  const Registry registry({}, {.rules = {file_with(text)}});
  const Machine machine(Mesh::parse("a=2"), fixtures().cluster);
  for (const auto& [op, entry] : registry.entries()) {
    for (const Example& example : examples_of(entry)) {
      if (check_example(entry, example)) continue;
      const FactorMap map = entry.rule->bind(example.call);
      const auto is_sized = [](const TensorMap& tensor) { return is_known(tensor.type.shape); };
      if (!std::ranges::all_of(map.inputs, is_sized) || !std::ranges::all_of(map.outputs, is_sized)) continue;
      candidates_for(example.call, map, std::vector<std::optional<Layout>>(map.inputs.size()), machine, true);
    }
  }
}

void pins(std::string_view text) {
  instantiate_last_rank(planned(fixtures().model, {fixtures().cluster, read_pins(file_with(text))}));
}

void cluster(std::string_view text) {
  instantiate_last_rank(planned(fixtures().model, {load_cluster(file_with(text), SHARDWRIGHT_BUILD_DIR)}));
}

void query(std::string_view text) { dump_json(answer({fixtures().registry, fixtures().cluster}, parse_json(text))); }

void plan(std::string_view text) {
  const Plan read = plan_from_text(text, fixtures().model.graph(), fixtures().registry, {});
  instantiate_last_rank(read);
  if (read.whole.task.machine.mesh().devices() <= 8) explanation_text(explanation_of(read, ""));
}

void recipe(std::string_view text) {
  const Recipe read = parse_recipe(text);
  if (parse_recipe(to_text(read)) != read) throw std::logic_error("the recipe does not survive being written and read");
  Job job{.request = {.cluster = fixtures().cluster, .recipe = read}};
  job.request.training = {.recompute = std::nullopt, .microbatches = std::nullopt, .backward = Backward::planned};
  job.request.solver.threads = 1;
  instantiate_last_rank(run_job(job, fixtures().model.graph(), "", fixtures().registry).best);
}

template <typename Model>
void model_file(std::string_view bytes) {
  const fs::path file = file_with(bytes);
  const Model model = Model::read(file);
  const Plan found = planned(model, {fixtures().cluster});
  if (found.whole.estimate.memory.peak_bytes <= kMostBytesEmitted)
    emit_plan(model, found, file.parent_path() / "programs");
}

}  // namespace

std::string try_input(std::string_view target, std::string_view bytes) {
  static const std::map<std::string_view, void (*)(std::string_view)> kTargets{{"layout", layout},
                                                                               {"rules", rules},
                                                                               {"pins", pins},
                                                                               {"cluster", cluster},
                                                                               {"query", query},
                                                                               {"plan", plan},
                                                                               {"onnx", model_file<onnx::Model>},
                                                                               {"mindir", model_file<mindir::Model>},
                                                                               {"recipe", recipe}};
  try {
    kTargets.at(target)(bytes);
    return "";
  } catch (const Refusal& refusal) {
    return refusal.what();
  }
}

}  // namespace shardwright
