#include "hosts/common/emit.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <numeric>

#include <nlohmann/json.hpp>

#include "api/json/json.h"
#include "core/support/refusal.h"
#include "core/support/text.h"
#include "hosts/common/output_folder.h"

namespace shardwright {
namespace {

constexpr const char* kManifest = "manifest.json";
constexpr const char* kFormat = "shardwright.programs";

constexpr std::array<std::string_view, 2> kExtensions{".onnx", ".mindir"};

bool is_rank_file(std::string_view name) {
  if (name.ends_with(".data")) name.remove_suffix(5);
  return name.starts_with("rank") && std::ranges::any_of(kExtensions, [&](std::string_view extension) {
           return name.ends_with(extension) && parse_integer(name.substr(4, name.size() - 4 - extension.size()));
         });
}

// The files of an earlier output in the same folder.
std::vector<std::string> listed_files(const std::filesystem::path& manifest_path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(manifest_path, error)) return {};
  Json manifest = Json::parse(std::ifstream(manifest_path), nullptr, /*allow_exceptions=*/false);
  if (!manifest.is_object() || manifest["format"] != kFormat) {
    refuse("{} is not a manifest of shardwright's; remove it, or emit to another folder", manifest_path.string());
  }
  std::vector<std::string> names;
  for (const char* key : {"programs", "data"}) {
    for (const Json& name : manifest[key]) {
      if (name.is_string() && is_rank_file(name.get<std::string>())) names.push_back(name);
    }
  }
  return names;
}

Json to_json(const std::vector<BoundaryTensor>& tensors) {
  Json result = Json::object();
  for (const BoundaryTensor& tensor : tensors) {
    Json& own = result[tensor.name] = {{"shape", tensor.shape}, {"layout", tensor.layout}};
    for (const auto& [dim, symbol] : tensor.symbols) own["shape"][dim] = symbol;
  }
  return result;
}

Json to_json(const CallEstimate& estimate) {
  Json collectives = Json::array();
  for (const auto& [kind, seconds] : estimate.collectives)
    collectives.push_back({{"op", name_of(kind)}, {"seconds", seconds}});
  return {{"compute_seconds", estimate.compute_seconds}, {"collectives", std::move(collectives)}};
}

std::vector<Rank> ranks_of(const Mesh& mesh, std::size_t stage) {
  std::vector<Rank> ranks(mesh.devices());
  std::iota(ranks.begin(), ranks.end(), static_cast<Rank>(stage) * mesh.devices());
  return ranks;
}

void add_stages(Json& manifest, const Programs& programs) {
  for (const char* key : {"inputs", "outputs"}) {
    for (Json& tensor : manifest[key]) tensor["ranks"] = Json::array();
  }
  Json stages = Json::array();
  for (const StagePrograms& stage : programs.stages) {
    const std::vector<Rank> ranks = ranks_of(programs.mesh, stages.size());
    for (const Rank rank : ranks) {
      for (const std::string& name : stage.inputs) manifest["inputs"][name]["ranks"].push_back(rank);
      for (const std::string& name : stage.outputs) manifest["outputs"][name]["ranks"].push_back(rank);
    }
    Json own{{"ranks", ranks}, {"receives", Json::array()}, {"sends", Json::array()}};
    for (const auto& [name, from] : stage.received) {
      own["receives"].push_back({{"tensor", name}, {"from", from}});
      Json& sends = stages[from]["sends"];
      auto send = std::find_if(sends.begin(), sends.end(), [&](const Json& each) { return each["tensor"] == name; });
      if (send == sends.end()) send = sends.insert(send, Json{{"tensor", name}, {"to", Json::array()}});
      (*send)["to"].push_back(stages.size());
    }
    if (stage.estimate) own["estimate"] = to_json(*stage.estimate);
    stages.push_back(std::move(own));
  }
  manifest["stages"] = std::move(stages);
}

// The oldest that says all that a runtime must know.
int version_for(const Programs& programs) {
  for (const auto* tensors : {&programs.inputs, &programs.outputs}) {
    if (std::ranges::any_of(*tensors, &BoundaryTensor::splits_length)) return 3;
  }
  return programs.stages.size() > 1 ? 2 : 1;
}

std::string manifest_text(const Programs& programs, const std::vector<std::string>& models,
                          const std::vector<std::string>& data) {
  const Json mesh = mesh_fields(programs.mesh);
  Json manifest{{"format", kFormat},
                {"version", version_for(programs)},
                {"mesh", mesh["mesh"]},
                {"axes", mesh["axes"]},
                {"programs", models},
                {"data", data},
                {"inputs", to_json(programs.inputs)},
                {"outputs", to_json(programs.outputs)}};
  for (const BoundaryTensor& output : programs.outputs) {
    if (!output.feeds.empty()) manifest["carry"][output.name] = output.feeds;
  }
  if (programs.stages.size() > 1) {
    add_stages(manifest, programs);
  } else if (programs.stages[0].estimate) {
    manifest["estimate"] = to_json(*programs.stages[0].estimate);
  }
  return manifest.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

bool is_reserved_name(std::string_view name) {
  const auto has = [&](std::string_view extension) { return name.find(extension) != std::string_view::npos; };
  return name == kManifest || (name.starts_with("rank") && std::ranges::any_of(kExtensions, has));
}

void emit(const ModelFile& model, const Programs& programs, const std::filesystem::path& folder) {
  const std::vector<std::string> stale = listed_files(folder / kManifest);
  const OutputFolder output(folder);

  std::vector<std::string> models, data;
  for (std::size_t stage = 0; stage < programs.stages.size(); ++stage) {
    const Mesh mesh = stage == 0 ? programs.mesh : Mesh(programs.mesh.named(), ranks_of(programs.mesh, stage));
    for (Rank rank = 0; rank < mesh.devices(); ++rank) {
      models.push_back(fmt::format("rank{}{}", mesh.global_rank(rank), model.extension()));
      const std::optional<std::string> data_file = model.write_rank(mesh, rank, programs.stages[stage].program(rank),
                                                                    programs.nesting, output.staged(models.back()));
      if (data_file) data.push_back(*data_file);
    }
  }
  OutputFile manifest(output.staged(kManifest));
  manifest.write(manifest_text(programs, models, data));
  manifest.close();

  std::vector<std::string> names = data;
  names.insert(names.end(), models.begin(), models.end());
  names.emplace_back(kManifest);
  output.commit(names, stale, model.files());
}

}  // namespace shardwright
