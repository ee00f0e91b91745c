// What the reader keeps of a file for the writer.
#pragma once

#include <map>
#include <vector>

#include "hosts/onnx/scopes.h"
#include "hosts/onnx/storage.h"
#include "planner/graph/graph.h"

namespace shardwright::onnx {

struct Source {
  Source(const std::filesystem::path& path, std::shared_ptr<const MappedFile> file)
      : model(*proto::Model::default_instance().New(&arena)), storage(path, std::move(file), model) {}

  struct Origin {
    const proto::Tensor* data = nullptr;
    const proto::Type* type = nullptr;
  };

  // For each tensor and each node of one graph.
  struct Origins {
    std::vector<Origin> tensors;
    std::vector<const proto::Node*> nodes;
  };

  google::protobuf::Arena arena;
  proto::Model& model;
  Storage storage;
  std::map<std::string, int> opsets;  // By domain; the standard one, "", is always there.

  Graph graph;
  std::map<const Graph*, Origins> origins;  // Of the graph, and of each body in it.

  proto::Model header;  // All of the model but its graph, as every rank's program starts.
  NameSet names;        // Of all values, those of subgraphs included.
};

}  // namespace shardwright::onnx
