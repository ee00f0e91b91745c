/* The C API: load rules, answer queries, build a graph, plan it, and read the plan. docs/c-api.md has the JSON
 * decompositions.
 *
 * - A function that can fail returns NULL, or an error for sw_error_free. After an error its result is NULL and its
 *   arguments are unchanged. No exception leaves it.
 * - Texts are UTF-8, ended by NUL. Those passed in are read during the call only. Those handed out through a char**
 *   are for sw_text_free.
 * - There is no global state. Any thread may use any object, and several at once, as long as none frees it meanwhile.
 *   Objects may be freed in any order, and freeing NULL does nothing.
 * - Later releases only add: functions here, and keys in the JSON. Ignore an answer's keys that you do not know.
 */
#ifndef SHARDWRIGHT_SHARDWRIGHT_H
#define SHARDWRIGHT_SHARDWRIGHT_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SW_API __attribute__((visibility("default")))

typedef struct sw_error sw_error;
typedef struct sw_engine sw_engine;
typedef struct sw_graph sw_graph;
typedef struct sw_plan sw_plan;

/* The release, such as "0.1.0". */
SW_API const char* sw_version(void);

/* For programs: "invalid_input", "out_of_memory" (no plan fits), "system" (this machine failed), "internal" (a bug),
 * and others. Both texts live as long as the error. */
SW_API const char* sw_error_code(const sw_error* error);
SW_API const char* sw_error_message(const sw_error* error);
SW_API void sw_error_free(sw_error* error);

SW_API void sw_text_free(char* text);

/* An engine holds rules and plugins. */

enum { SW_LOG_DEBUG = 0, SW_LOG_WARNING = 1 };

/* Called from within the functions that take the engine, so perhaps on several threads at once. */
typedef void (*sw_log_function)(void* user, int32_t level, const char* message);

/* `options` and `log` may be NULL. */
SW_API sw_error* sw_engine_new(const char* options, sw_log_function log, void* user, sw_engine** engine);
SW_API void sw_engine_free(sw_engine* engine);

/* As `shardwright query` answers a line. So a refused query is no error here: its answer has "ok": false. */
SW_API sw_error* sw_query(const sw_engine* engine, const char* query, char** answer);

/* A graph is built piece by piece, each after the tensors that it names. */

SW_API sw_error* sw_graph_new(sw_graph** graph);
/* An input, a parameter or a constant. */
SW_API sw_error* sw_graph_add_tensor(sw_graph* graph, const char* tensor);
/* Nodes are numbered from 0 in the order of these calls. */
SW_API sw_error* sw_graph_add_node(sw_graph* graph, const char* node);
SW_API sw_error* sw_graph_add_output(sw_graph* graph, const char* name);
/* A path that ends in .mindir is read as MindIR. Nothing can be added to such a graph. */
SW_API sw_error* sw_graph_read_onnx(const char* path, sw_graph** graph);
SW_API void sw_graph_free(sw_graph* graph);

/* A plan is of the graph as it was then, and never changes. */

/* Called now and then during a search, on the caller's thread. Returning 0 ends it with its best so far. */
typedef int32_t (*sw_proceed_function)(void* user);

/* `proceed` may be NULL. */
SW_API sw_error* sw_plan_new(const sw_engine* engine, const sw_graph* graph, const char* request,
                             sw_proceed_function proceed, void* user, sw_plan** plan);
/* What `shardwright plan --json` prints. */
SW_API sw_error* sw_plan_summary(const sw_plan* plan, char** summary);
/* What `shardwright plan` prints. It is for people, and its wording may change. */
SW_API sw_error* sw_plan_text(const sw_plan* plan, char** text);
/* Each tensor's type and layout. */
SW_API sw_error* sw_plan_tensors(const sw_plan* plan, char** tensors);
/* The layouts in which each node reads and writes. */
SW_API sw_error* sw_plan_nodes(const sw_plan* plan, char** nodes);
/* What that rank runs: docs/rank-programs.md. */
SW_API sw_error* sw_plan_program(const sw_plan* plan, int64_t rank, char** program);
/* The moves that the rank makes before and after the optimiser's step for a trained weight. */
SW_API sw_error* sw_plan_update(const sw_plan* plan, const char* weight, int64_t rank, char** programs);
/* The program of a whole training step, the same for every rank: docs/rank-programs.md. */
SW_API sw_error* sw_plan_step(const sw_plan* plan, char** program);
/* What that rank runs for each of those steps. */
SW_API sw_error* sw_plan_step_parts(const sw_plan* plan, int64_t rank, char** parts);
/* What `plan --step` writes. It is for people, and its wording may change. */
SW_API sw_error* sw_plan_step_text(const sw_plan* plan, char** text);
/* One pipeline stage as a plan of its own, for the calls above. Free it with sw_plan_free. */
SW_API sw_error* sw_plan_stage(const sw_plan* plan, int64_t stage, sw_plan** part);
/* As `plan -o`. */
SW_API sw_error* sw_plan_save(const sw_plan* plan, const char* path);
/* What `shardwright explain --json` prints. `name` is a tensor's, a module's, a glob, or empty for all. */
SW_API sw_error* sw_plan_explain(const sw_plan* plan, const char* name, char** explanation);
/* As `plan --report`. */
SW_API sw_error* sw_plan_report(const sw_plan* plan, const char* path);
/* As `plan --emit`, for a graph from sw_graph_read_onnx. */
SW_API sw_error* sw_plan_emit(const sw_plan* plan, const char* folder);
SW_API void sw_plan_free(sw_plan* plan);

#ifdef __cplusplus
}
#endif

#endif
