// What the reader keeps of a file for the writer.
#pragma once

#include <deque>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "hosts/common/mapped_file.h"
#include "hosts/mindir/schema.pb.h"
#include "planner/graph/graph.h"

namespace shardwright::mindir {

// One input of a node in the file, and where the planner's node has it.
struct Argument {
  enum class Kind : std::uint8_t {
    fixed,      // A constant that the planner does not see.
    attribute,  // A constant that it has as the attribute `name`.
    tensor,     // Its input `first`, which may be absent.
    tensors,    // A tuple of `count` of its inputs, from `first` on.
    numbers,    // A number or a tuple of them, which it has as the tensor `first`.
  };

  Kind kind;
  const proto::Attribute* constant = nullptr;  // For numbers that follow from shapes, one of the same form.
  std::string name;
  std::size_t first = 0;
  std::size_t count = 1;
};

struct SourceCall {
  const proto::Primitive* primitive = nullptr;  // Null for arithmetic on shapes, which planning must fold away.
  std::string scope;
  std::vector<Argument> arguments;
  bool gives_tuple = false;
};

struct SourceTensor {
  const proto::Tensor* data = nullptr;
  bool is_parameter = false;
};

struct Source {
  std::filesystem::path path;
  std::shared_ptr<const MappedFile> file;
  proto::Model model;
  absl::flat_hash_map<const proto::Tensor*, std::string_view> raw_data;  // Of parameters; it stays in the file.
  std::vector<std::filesystem::path> data_files;

  // Of the nodes that the reader adds.
  std::deque<proto::Primitive> added_primitives;
  std::deque<proto::Attribute> added_constants;

  Graph graph;
  ById<TensorId, SourceTensor> tensors;
  ById<NodeId, SourceCall> calls;
  bool returns_tuple = false;
};

}  // namespace shardwright::mindir
