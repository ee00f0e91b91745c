#include "hosts/onnx/weights.h"

#include <stdexcept>

#include "core/support/refusal.h"
#include "core/support/text.h"
#include "hosts/onnx/encoding.h"

namespace shardwright::onnx {
namespace {

// Shape inference reads shapes and axes only if they are inside the model.
constexpr std::int64_t kLeastExternalBytes = 1024;

TensorType local_type(const WeightSlice& slice) {
  TensorType type = type_of(*slice.whole);
  if (slice.indices.size() != type.shape.size())
    throw std::logic_error("a slice of " + slice.name + " has the wrong rank");
  for (std::size_t dim = 0; dim < type.shape.size(); ++dim) {
    for (const Interval run : slice.indices[dim]) {
      if (run.begin < 0 || run.end > type.shape[dim]) throw std::logic_error("a slice reaches outside " + slice.name);
    }
    type.shape[dim] = length_of(slice.indices[dim]);
  }
  return type;
}

void stream(const Storage& storage, const WeightSlice& slice, ByteSink sink) {
  const auto place = [&] { return fmt::format("{}: tensor {}", storage.path().string(), in_quotes(slice.name)); };
  stream_slice(at_place(place, [&] { return storage.contents(*slice.whole); }), type_of(*slice.whole), slice.indices,
               sink);
}

void add_entry(proto::Tensor& tensor, const char* key, const std::string& value) {
  proto::Entry& entry = *tensor.add_external_data();
  entry.set_key(key);
  entry.set_value(value);
}

}  // namespace

void write_weights(const Storage& storage, const std::vector<WeightSlice>& slices, RankFiles& files) {
  double total = 0;
  for (const WeightSlice& slice : slices) total += bytes_of(local_type(slice));

  for (const WeightSlice& slice : slices) {
    const TensorType type = local_type(slice);
    proto::Tensor& target = *slice.target;
    set_type(target, type);
    if (elements(type.shape) == 0) continue;
    if (type.dtype == DType::string) {
      for_each_run(type_of(*slice.whole).shape, slice.indices, [&](Interval run) {
        for (std::int64_t i = run.begin; i < run.end; ++i) target.add_string_data(slice.whole->string_data(i));
      });
    } else if (total <= kMaxInlineBytes || bytes_of(type) < kLeastExternalBytes) {
      std::string& data = *target.mutable_raw_data();
      data.reserve(bytes_of(type));
      stream(storage, slice, [&](std::string_view bytes) { data += bytes; });
    } else {
      target.set_is_external(true);
      add_entry(target, "location", files.data_name());
      add_entry(target, "offset", std::to_string(files.begin_tensor()));
      add_entry(target, "length", std::to_string(bytes_of(type)));
      stream(storage, slice, [&](std::string_view bytes) { files.write_data(bytes); });
    }
  }
}

}  // namespace shardwright::onnx
