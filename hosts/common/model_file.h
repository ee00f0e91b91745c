#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/layout/mesh.h"
#include "planner/graph/graph.h"
#include "planner/lower/overhead.h"

namespace shardwright {

struct Job;
class Registry;

// A model that was read from a file, and whose ranks' programs can be written in the same format.
class ModelFile {
 public:
  virtual ~ModelFile() = default;

  virtual const Graph& graph() const = 0;

  // Its own, and those of its external data.
  virtual std::vector<std::filesystem::path> files() const = 0;

  // Adds what the file, or its format, demands of a plan.
  virtual void constrain(Job&, const Registry&) const {}

  // The memory that writing a program in this format adds to it. `nesting` is null unless bodies are inlined.
  virtual Overhead overhead(const RankProgram& program, const Nesting* nesting) const = 0;

  // Of the ranks' programs: ".onnx".
  virtual std::string_view extension() const = 0;

  // Writes one rank's program to `path`. Returns the name of the file of weights beside it, if it needs one.
  virtual std::optional<std::string> write_rank(const Mesh& mesh, Rank rank, const RankProgram& program,
                                                const Nesting* nesting, const std::filesystem::path& path) const = 0;
};

// The result refers to `model`, as a plan does to its graph.
inline OverheadOf overhead_of(const ModelFile& model) {
  return [&model](const RankProgram& program, const Nesting* nesting) { return model.overhead(program, nesting); };
}

}  // namespace shardwright
