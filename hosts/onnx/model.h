#pragma once

#include <filesystem>
#include <memory>

#include "hosts/common/model_file.h"

namespace shardwright::onnx {

struct Source;

// An ONNX file, open for as long as any copy of this lives. Large weights stay on disk, and need not be there at all
// until programs are emitted.
//
//   const Model model = Model::read("model.onnx");
//   emit_plan(model, plan, "programs");  // With a plan made for model.graph().
class Model : public ModelFile {
 public:
  static Model read(const std::filesystem::path& path);

  // With the model's own functions inlined, and its Constant nodes as stored tensors.
  const Graph& graph() const override;

  std::vector<std::filesystem::path> files() const override;
  Overhead overhead(const RankProgram& program, const Nesting* nesting) const override;
  std::string_view extension() const override { return ".onnx"; }
  std::optional<std::string> write_rank(const Mesh& mesh, Rank rank, const RankProgram& program, const Nesting* nesting,
                                        const std::filesystem::path& path) const override;

 private:
  explicit Model(std::shared_ptr<const Source> source) : source_(std::move(source)) {}

  std::shared_ptr<const Source> source_;
};

}  // namespace shardwright::onnx
