#include "hosts/onnx/parse.h"

#include "core/support/refusal.h"
#include "hosts/common/wire.h"

namespace shardwright::onnx {

RawData parse_model(std::string_view bytes, proto::Model& model) try {
  if (bytes.empty()) refuse("the file is empty");
  RawData raw_data;
  const auto parse_initializer = [&](std::string_view payload) {
    proto::Tensor* const tensor = model.mutable_graph()->add_initializer();
    parse_around(payload, *tensor, proto::Tensor::kRawDataFieldNumber,
                 [&](std::string_view data) { raw_data[tensor] = data; });
  };
  parse_around(bytes, model, proto::Model::kGraphFieldNumber, [&](std::string_view payload) {
    parse_around(payload, *model.mutable_graph(), proto::Graph::kInitializerFieldNumber, parse_initializer);
  });
  if (!model.has_graph()) throw MalformedMessage();
  if (model.opset_import().empty() && !model.graph().node().empty()) {
    refuse("it imports no operator set; the file may be cut short");
  }
  return raw_data;
} catch (const MalformedMessage&) {
  refuse("it is not an ONNX model, or is cut short");
}

}  // namespace shardwright::onnx
