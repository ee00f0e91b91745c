#include "hosts/mindir/storage.h"

#include <algorithm>

#include "core/support/refusal.h"
#include "hosts/common/wire.h"

namespace shardwright::mindir {
namespace {

std::string_view inline_data(const Source& source, const proto::Tensor& tensor) {
  const auto found = source.raw_data.find(&tensor);
  return found == source.raw_data.end() ? tensor.raw_data() : found->second;
}

}  // namespace

void parse_model(Source& source) try {
  if (source.file->bytes().empty()) refuse("the file is empty");
  proto::Model& model = source.model;
  const auto parse_parameter = [&](std::string_view payload) {
    proto::Tensor* const tensor = model.mutable_graph()->add_parameter();
    parse_around(payload, *tensor, proto::Tensor::kRawDataFieldNumber,
                 [&](std::string_view data) { source.raw_data[tensor] = data; });
  };
  parse_around(source.file->bytes(), model, proto::Model::kGraphFieldNumber, [&](std::string_view payload) {
    parse_around(payload, *model.mutable_graph(), proto::Graph::kParameterFieldNumber, parse_parameter);
  });
  if (!model.has_graph() || !model.has_ir_version()) throw MalformedMessage();
  if (!model.little_endian()) refuse("its data is big-endian");
} catch (const MalformedMessage&) {
  refuse("it is not a MindIR model, or is encrypted or cut short");
}

bool validate(Source& source, const proto::Tensor& tensor, const TensorType& type) {
  if (tensor.compression_type() != 0) refuse("it is compressed, and only dense tensors can be split");
  if (!tensor.has_external_data()) {
    check_length(type, std::ssize(inline_data(source, tensor)));
    return true;
  }
  check_length(type, tensor.external_data().length());
  if (tensor.external_data().location().empty()) refuse("its external data has no location");
  const std::filesystem::path path = locate_data(source.path, tensor.external_data().location());
  if (std::ranges::count(source.data_files, path) == 0) source.data_files.push_back(path);
  std::error_code error;
  return std::filesystem::is_regular_file(path, error);
}

Contents contents_of(const Source& source, const proto::Tensor& tensor, const TensorType& type) {
  if (!tensor.has_external_data()) return {inline_data(source, tensor), source.file};
  const proto::Tensor::ExternalData& external = tensor.external_data();
  return external_contents(type, external.offset(), external.location(), locate_data(source.path, external.location()));
}

}  // namespace shardwright::mindir
