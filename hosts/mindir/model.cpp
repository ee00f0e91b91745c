#include "hosts/mindir/model.h"

#include "api/planning.h"
#include "core/support/refusal.h"
#include "hosts/mindir/rank_model.h"
#include "hosts/mindir/reader.h"
#include "hosts/mindir/storage.h"
#include "hosts/mindir/strategies.h"

namespace shardwright::mindir {
namespace {

void add_strategies(const Source& source, Job& job, const Registry& registry) {
  Request& request = job.request;
  if (request.recipe)
    refuse("it has shard() strategies, which a recipe would contradict; give a mesh or a number of devices");
  if (!job.mesh) {
    job.mesh = Mesh({{"tp", job.devices.value()}});  // Any device matrix is parts of one axis.
    job.devices.reset();
  }
  if (job.mesh->devices() == 1) return;  // MindSpore, too, ignores them on one device.
  const BoundGraph bound = bind_graph(source.graph, registry, request.dims);
  const std::map<TensorId, const Pin*> given = pins_by_tensor(request.pins, bound);
  for (auto& [tensor, pin] : pins_of(source, bound, *job.mesh)) {
    if (!given.contains(tensor)) request.pins.push_back(std::move(pin));
  }
}

}  // namespace

Model Model::read(const std::filesystem::path& path) {
  const auto source = std::make_shared<Source>();
  source->path = path;
  source->file = std::make_shared<const MappedFile>(path);
  at_place([&] { return path.string(); },
           [&] {
             parse_model(*source);
             read_graph(*source);
           });
  return Model(source);
}

const Graph& Model::graph() const { return source_->graph; }

std::vector<std::filesystem::path> Model::files() const {
  std::vector<std::filesystem::path> paths = source_->data_files;
  paths.push_back(source_->path);
  return paths;
}

void Model::constrain(Job& job, const Registry& registry) const {
  if (job.from) return;
  job.request.expressible.forbid(Ability::uneven);
  at_place([&] { return source_->path.string(); },
           [&] {
             if (!job.request.dynamic.empty())
               refuse("MindIR programs have only fixed extents, so no dimension can stay dynamic; --dim fixes one");
             if (has_strategies(*source_)) add_strategies(*source_, job, registry);
           });
}

Overhead Model::overhead(const RankProgram& program, const Nesting*) const { return rank_overhead(program); }

std::optional<std::string> Model::write_rank(const Mesh& mesh, Rank rank, const RankProgram& program, const Nesting*,
                                             const std::filesystem::path& path) const {
  return write_rank_model(*source_, mesh, rank, program, path);
}

}  // namespace shardwright::mindir
