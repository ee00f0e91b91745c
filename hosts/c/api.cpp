#include <cstring>
#include <mutex>

#include <shardwright/shardwright.h>

#include "api/explain/explanation.h"
#include "api/files/cluster_file.h"
#include "api/files/plan_file.h"
#include "api/files/staged_file.h"
#include "api/json/flag_names.h"
#include "api/json/graph_json.h"
#include "api/json/program_json.h"
#include "api/json/step_json.h"
#include "api/json/step_parts_json.h"
#include "api/planning.h"
#include "api/query/query.h"
#include "api/report/report.h"
#include "api/summary/plan_table.h"
#include "api/summary/summary.h"
#include "core/support/encoding.h"
#include "core/support/refusal.h"
#include "hosts/common/emit_plan.h"
#include "hosts/readers/read_model.h"
#include "planner/stages.h"

using namespace shardwright;

struct sw_error {
  const char* code;
  std::string message;
};

struct sw_engine {
  std::shared_ptr<const Registry> registry;
  Cluster cluster;
  std::optional<std::string> toolkit;
  Log log;
};

struct sw_graph {
  mutable std::mutex mutex;  // Guards the draft.
  GraphDraft draft;
  std::shared_ptr<const ModelFile> model;
  std::string path;
};

struct sw_plan {
  std::shared_ptr<const Registry> registry;  // The plan's factor maps call into its plugins.
  std::shared_ptr<const ModelFile> model;
  std::string path;
  std::shared_ptr<const Graph> built;
  std::optional<MeshSearch> found;
  bool is_stage = false;

  const Stage& stage() const { return found->best.whole; }
};

namespace {

// Reporting this must not need memory, so sw_error_message has its text.
const sw_error kNoMemory{"system"};

template <typename Work>
sw_error* guarded(const Work& work) noexcept {
  try {
    try {
      work();
      return nullptr;
    } catch (const Refusal& refusal) {
      return new sw_error{refusal.code(), without_flags(refusal.what())};
    } catch (const std::system_error& error) {
      return new sw_error{"system", error.what()};
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      return new sw_error{"internal", error.what()};
    } catch (...) {
      return new sw_error{"internal", "a callback or a plugin threw an exception"};
    }
  } catch (const std::bad_alloc&) {
    return const_cast<sw_error*>(&kNoMemory);
  }
}

template <typename T>
T* given(T* pointer, const char* what) {
  if (!pointer) refuse("the {} is NULL", what);
  return pointer;
}

// `make` returns a unique_ptr.
template <typename T, typename Make>
sw_error* hand_out(T** result, const Make& make) noexcept {
  return guarded([&] {
    *given(result, "place for the result") = nullptr;
    *result = make().release();
  });
}

template <typename Make>
sw_error* hand_out_text(char** result, const Make& make) noexcept {
  return hand_out(result, [&] {
    const std::string text = make();
    auto copy = std::make_unique<char[]>(text.size() + 1);
    std::memcpy(copy.get(), text.c_str(), text.size() + 1);
    return copy;
  });
}

template <typename Change>
sw_error* change_draft(sw_graph* graph, const Change& change) noexcept {
  return guarded([&] {
    if (given(graph, "graph")->model) refuse("nothing can be added to a graph that was read from a file");
    const std::scoped_lock lock(graph->mutex);
    change(graph->draft);
  });
}

Sources sources_from(const Json& options) {
  const std::vector<std::string> rules = texts_field(options, "rules"), plugins = texts_field(options, "plugins");
  const Sources sources{{rules.begin(), rules.end()}, {plugins.begin(), plugins.end()}};
  return flag_field(options, "environment", false) ? sources.with_environment() : sources;
}

const Plan& whole_plan(const sw_plan* plan) {
  if (given(plan, "plan")->is_stage)
    refuse("this is one stage of a plan; only the whole plan can be saved, explained or emitted");
  return plan->found->best;
}

void write_file(decltype(staged_plan)& staged, const sw_plan* plan, const char* path) {
  if (given(plan, "plan")->model) refuse_overwriting(given(path, "path"), plan->model->files());
  staged(whole_plan(plan), given(path, "path"), plan->path).commit();
}

}  // namespace

const char* sw_version() { return SHARDWRIGHT_VERSION; }

const char* sw_error_code(const sw_error* error) { return error ? error->code : ""; }

const char* sw_error_message(const sw_error* error) {
  if (error == &kNoMemory) return "this machine ran out of memory";
  return error ? error->message.c_str() : "";
}

void sw_error_free(sw_error* error) {
  if (error != &kNoMemory) delete error;
}

void sw_text_free(char* text) { delete[] text; }

sw_error* sw_engine_new(const char* options, sw_log_function log, void* user, sw_engine** engine) {
  return hand_out(engine, [&] {
    const Json json = parse_json(options ? options : "{}");
    allow_keys(json, "the engine", {"rules", "plugins", "environment", "cluster", "cann"});
    auto made = std::make_unique<sw_engine>();
    made->registry = std::make_shared<const Registry>(Sources::built_in(), sources_from(json));
    const Json* cluster = find_field(json, "cluster");
    made->cluster = cluster_from(cluster ? *cluster : Json(kDefaultCluster));
    if (const Json* toolkit = find_field(json, "cann")) made->toolkit = text_from(*toolkit, "cann");
    if (!log) return made;
    made->log.sink = [log, user](LogLevel level, const std::string& message) {
      log(user, level == LogLevel::debug ? SW_LOG_DEBUG : SW_LOG_WARNING, without_flags(message).c_str());
    };
    for (const std::string& warning : made->registry->warnings()) made->log.warn("{}", warning);
    return made;
  });
}

void sw_engine_free(sw_engine* engine) { delete engine; }

sw_error* sw_query(const sw_engine* engine, const char* query, char** answer) {
  return hand_out_text(answer, [&] {
    given(engine, "engine");
    return answer_line({*engine->registry, engine->cluster, engine->toolkit}, given(query, "query"));
  });
}

sw_error* sw_graph_new(sw_graph** graph) {
  return hand_out(graph, [] { return std::make_unique<sw_graph>(); });
}

sw_error* sw_graph_add_tensor(sw_graph* graph, const char* tensor) {
  return change_draft(graph, [&](GraphDraft& draft) { draft.add_tensor(parse_json(given(tensor, "tensor"))); });
}

sw_error* sw_graph_add_node(sw_graph* graph, const char* node) {
  return change_draft(graph, [&](GraphDraft& draft) { draft.add_node(parse_json(given(node, "node"))); });
}

sw_error* sw_graph_add_output(sw_graph* graph, const char* name) {
  return change_draft(graph, [&](GraphDraft& draft) { draft.add_output(given(name, "name")); });
}

sw_error* sw_graph_read_onnx(const char* path, sw_graph** graph) {
  return hand_out(graph, [&] {
    auto made = std::make_unique<sw_graph>();
    made->path = given(path, "path");
    made->model = read_model(path);
    return made;
  });
}

void sw_graph_free(sw_graph* graph) { delete graph; }

sw_error* sw_plan_new(const sw_engine* engine, const sw_graph* graph, const char* request, sw_proceed_function proceed,
                      void* user, sw_plan** plan) {
  return hand_out(plan, [&] {
    given(engine, "engine");
    given(graph, "graph");
    const Json settings = parse_json(given(request, "request"));
    Job job = job_from(settings, engine->cluster);
    // Callers of the first release may ask for a file's rank programs, which cannot say what is inside a body.
    job.request.may_inline = flag_field(settings, "bodies", !graph->model);
    job.request.log = engine->log;
    if (proceed) job.request.solver.proceed = [=](const solver::Progress&) { return proceed(user) != 0; };
    auto made = std::make_unique<sw_plan>(sw_plan{engine->registry, graph->model, graph->path});
    if (made->model) {
      job.request.overhead = overhead_of(*made->model);
      made->model->constrain(job, *made->registry);
    } else {
      const std::scoped_lock lock(graph->mutex);
      made->built = std::make_shared<const Graph>(graph->draft.graph());
      if (made->built->outputs.empty()) refuse("the graph has no output");
    }
    made->found = run_job(job, made->model ? made->model->graph() : *made->built, made->path, *made->registry);
    return made;
  });
}

sw_error* sw_plan_summary(const sw_plan* plan, char** summary) {
  return hand_out_text(summary, [&] {
    const auto& [best, trials] = given(plan, "plan")->found.value();
    return dump_json(summary_of(best, trials));
  });
}

sw_error* sw_plan_text(const sw_plan* plan, char** text) {
  return hand_out_text(text, [&] {
    const auto& [best, trials] = given(plan, "plan")->found.value();
    return without_flags(plan_table(plan->model ? plan->path : "a graph", best, trials));
  });
}

sw_error* sw_plan_tensors(const sw_plan* plan, char** tensors) {
  return hand_out_text(tensors, [&] { return dump_json(tensors_to_json(given(plan, "plan")->stage())); });
}

sw_error* sw_plan_nodes(const sw_plan* plan, char** nodes) {
  return hand_out_text(nodes, [&] { return dump_json(nodes_to_json(given(plan, "plan")->stage())); });
}

sw_error* sw_plan_program(const sw_plan* plan, int64_t rank, char** program) {
  return hand_out_text(program, [&] {
    const Stage& stage = given(plan, "plan")->stage();
    return dump_json(program_to_json(stage, rank_in(stage.task.machine.mesh(), rank)));
  });
}

sw_error* sw_plan_update(const sw_plan* plan, const char* weight, int64_t rank, char** programs) {
  return hand_out_text(programs, [&] {
    const Stage& stage = given(plan, "plan")->stage();
    return dump_json(update_to_json(stage, given(weight, "weight"), rank_in(stage.task.machine.mesh(), rank)));
  });
}

sw_error* sw_plan_step(const sw_plan* plan, char** program) {
  return hand_out_text(program, [&] { return dump_json(step_to_json(given(plan, "plan")->stage())); });
}

sw_error* sw_plan_step_parts(const sw_plan* plan, int64_t rank, char** parts) {
  return hand_out_text(parts, [&] {
    const Stage& stage = given(plan, "plan")->stage();
    return dump_json(step_parts_to_json(stage, rank_in(stage.task.machine.mesh(), rank)));
  });
}

sw_error* sw_plan_step_text(const sw_plan* plan, char** text) {
  return hand_out_text(text, [&] { return step_to_text(given(plan, "plan")->stage()); });
}

sw_error* sw_plan_stage(const sw_plan* plan, int64_t stage, sw_plan** part) {
  return hand_out(part, [&] {
    const Plan& whole = given(plan, "plan")->found->best;
    const std::int64_t count = whole.pipeline ? std::ssize(whole.pipeline->partition) : 0;
    if (stage < 0 || stage >= count) refuse("the plan has {} pipeline stages, and so no stage {}", count, stage);
    Plan own{whole.request, stage_of(whole, static_cast<std::int32_t>(stage))};
    return std::make_unique<sw_plan>(
        sw_plan{plan->registry, plan->model, plan->path, plan->built, MeshSearch{std::move(own)}, true});
  });
}

sw_error* sw_plan_save(const sw_plan* plan, const char* path) {
  return guarded([&] { write_file(staged_plan, plan, path); });
}

sw_error* sw_plan_explain(const sw_plan* plan, const char* name, char** explanation) {
  return hand_out_text(explanation, [&] {
    return dump_json(json_of(explanation_of(whole_plan(plan), with_stray_bytes_restored(given(name, "name")))));
  });
}

sw_error* sw_plan_report(const sw_plan* plan, const char* path) {
  return guarded([&] { write_file(staged_report, plan, path); });
}

sw_error* sw_plan_emit(const sw_plan* plan, const char* folder) {
  return guarded([&] {
    if (!given(plan, "plan")->model) refuse("only the plan of a model file can be emitted; read each rank's program");
    emit_plan(*plan->model, whole_plan(plan), given(folder, "folder"));
  });
}

void sw_plan_free(sw_plan* plan) { delete plan; }
