// One uncached query for each line of queries.jsonl. against_dtensor.py asks DTensor the same.
// In the first half every operand can stay as it is, and in the second at least one must move.

#include <fstream>

#include <benchmark/benchmark.h>

#include "api/query/query.h"
#include "core/layout/layout_text.h"
#include "reshard/propagate.h"

namespace shardwright {
namespace {

constexpr int kQueries = 24;

std::string query_line(const benchmark::State& state) {
  std::ifstream file(SHARDWRIGHT_SOURCE_DIR "/bench/core/queries.jsonl");
  std::string line;
  for (std::int64_t read = 0; read <= state.range(); ++read) std::getline(file, line);
  return line;
}

const Cluster kCluster{.device = {312e12, 2e12, 80e9}, .link = {25e9, 10e-6}};
// A move then has more ways to go, and the bound on its time is looser.
Cluster in_hosts() {
  return {.device = kCluster.device, .link = kCluster.link, .host_devices = 4, .host_link = {300e9, 3e-6}};
}

// From the operator's name, its operands' types and their layouts, to the layouts that it needs and gives.
void propagate(benchmark::State& state, const Cluster& cluster) {
  const Registry registry(Sources::built_in(SHARDWRIGHT_BUILD_DIR), {});
  const Json query = parse_json(query_line(state));
  const Call call = call_from(query, query["op"]);
  const Machine machine(mesh_from(query["mesh"]), cluster);
  std::vector<std::optional<Layout>> given;
  for (const Json& input : query["inputs"])
    given.emplace_back(parse_layout(input["layout"].get<std::string>(), type_from(input).shape, machine.mesh()));
  while (state.KeepRunning()) {
    const FactorMap map = registry.resolve(call.op).rule->bind(call);
    const Candidate best = best_candidate(call, map, given, machine, true);
    for (int i = 0; i < map.inputs.size(); ++i) benchmark::DoNotOptimize(input_layout(call, map, best.strategy, i));
    benchmark::DoNotOptimize(output_layout(map, best.strategy, 0));
  }
}
BENCHMARK_CAPTURE(propagate, equal_links, kCluster)->DenseRange(0, kQueries - 1);
BENCHMARK_CAPTURE(propagate, unequal_links, in_hosts())->DenseRange(0, kQueries - 1);

void through_json(benchmark::State& state) {
  const Registry registry(Sources::built_in(SHARDWRIGHT_BUILD_DIR), {});
  const std::string line = query_line(state);
  while (state.KeepRunning()) benchmark::DoNotOptimize(answer_line({registry, kCluster}, line));
}
BENCHMARK(through_json)->DenseRange(0, kQueries - 1);

}  // namespace
}  // namespace shardwright
