#pragma once

#include <filesystem>
#include <memory>

#include "planner/graph/graph.h"

namespace shardwright::onnx {

struct Source;

// An ONNX file, open for as long as any copy of this lives. Large weights stay on disk, and need not be there at all
// until programs are emitted.
//
//   const Model model = Model::read("model.onnx");
//   emit_plan(model, plan, "programs");  // With a plan made for model.graph().
class Model {
 public:
  static Model read(const std::filesystem::path& path);

  // With the model's own functions inlined, and its Constant nodes as stored tensors.
  const Graph& graph() const;

  // Its own, and those of its external data.
  std::vector<std::filesystem::path> files() const;

  // For the writer.
  const Source& source() const { return *source_; }

 private:
  explicit Model(std::shared_ptr<const Source> source) : source_(std::move(source)) {}

  std::shared_ptr<const Source> source_;
};

}  // namespace shardwright::onnx
