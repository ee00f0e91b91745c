#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/layout/mesh.h"
#include "core/program/primitives.h"
#include "hosts/common/model_file.h"

namespace shardwright {

// An input or output of the whole model.
struct BoundaryTensor {
  std::string name;
  Shape shape;  // Global.
  std::string layout;
  std::map<int, std::string> symbols;  // By dimension, for those that are dynamic.
  std::string feeds;                   // The input to which an output is carried, if any.
  bool splits_length = false;          // Whether the layout splits a dynamic dimension.
};

// What one call of the programs is expected to take.
struct CallEstimate {
  struct Collective {
    CollectiveKind kind;
    double seconds;
  };

  double compute_seconds = 0;
  std::vector<Collective> collectives;  // In the programs' order.
};

struct StagePrograms {
  std::function<RankProgram(Rank)> program;  // Asked once for each rank, so that only one is held at a time.
  std::optional<CallEstimate> estimate;
  // If there are several stages: which of the model's inputs and outputs it has, and what it gets from which stage.
  std::vector<std::string> inputs, outputs;
  std::vector<std::pair<std::string, std::int32_t>> received;
};

struct Programs {
  const Mesh& mesh;  // Of one stage. Each has the next so many ranks.
  std::vector<BoundaryTensor> inputs, outputs;
  std::vector<StagePrograms> stages;
  const Nesting* nesting = nullptr;  // If bodies are inlined.
};

// Whether a file of this name, in the folder of the programs, could be taken for one that emit() writes.
bool is_reserved_name(std::string_view name);

// Writes a model for each rank and a manifest (docs/programs.md). If it throws, `folder` is as it was.
void emit(const ModelFile& model, const Programs& programs, const std::filesystem::path& folder);

}  // namespace shardwright
