#pragma once

#include <filesystem>
#include <memory>

#include "hosts/common/model_file.h"

namespace shardwright::mindir {

struct Source;

// A file from mindspore.export, open for as long as any copy of this lives. Its weights stay on disk.
class Model : public ModelFile {
 public:
  static Model read(const std::filesystem::path& path);

  // Of mindspore.* operators, each called as Python calls it. Tuples and the ordering of side effects are gone.
  const Graph& graph() const override;

  std::vector<std::filesystem::path> files() const override;
  // Splits must be even, and the strategies in the file become pins, unless the job has its own for those tensors.
  void constrain(Job& job, const Registry& registry) const override;
  Overhead overhead(const RankProgram& program, const Nesting*) const override;
  std::string_view extension() const override { return ".mindir"; }
  std::optional<std::string> write_rank(const Mesh& mesh, Rank rank, const RankProgram& program, const Nesting*,
                                        const std::filesystem::path& path) const override;

 private:
  explicit Model(std::shared_ptr<const Source> source) : source_(std::move(source)) {}

  std::shared_ptr<const Source> source_;
};

}  // namespace shardwright::mindir
