#include "hosts/onnx/storage.h"

#include "core/support/refusal.h"
#include "core/support/text.h"
#include "hosts/onnx/encoding.h"

namespace shardwright::onnx {
namespace {

namespace fs = std::filesystem;

struct Reference {
  std::string location;
  std::int64_t offset = 0;
  std::optional<std::int64_t> length;
};

Reference reference_of(const proto::Tensor& tensor) {
  Reference reference;
  for (const proto::Entry& entry : tensor.external_data()) {
    const auto count = [&] {
      const std::optional<std::int64_t> number = parse_integer(entry.value());
      if (!number || *number < 0) refuse("its external data has the {} {}", entry.key(), in_quotes(entry.value()));
      return *number;
    };
    if (entry.key() == "location") reference.location = entry.value();
    if (entry.key() == "offset") reference.offset = count();
    if (entry.key() == "length") reference.length = count();
  }
  if (reference.location.empty()) refuse("its external data has no location");
  return reference;
}

// An entry of a typed field may be wider than what it holds: int32_data has one for each float16, say, and one for
// each byte of packed 4-bit numbers.
struct TypedField {
  std::string_view memory;
  std::size_t stride;
  std::size_t used;

  std::int64_t bytes() const { return memory.size() / stride * used; }
};

template <typename T>
TypedField field_of(const google::protobuf::RepeatedField<T>& entries, std::size_t used = sizeof(T)) {
  return {{reinterpret_cast<const char*>(entries.data()), entries.size() * sizeof(T)}, sizeof(T), used};
}

TypedField typed_field(const proto::Tensor& tensor, DType dtype) {
  switch (dtype) {
    case DType::float32:
    case DType::complex64: return field_of(tensor.float_data());
    case DType::float64:
    case DType::complex128: return field_of(tensor.double_data());
    case DType::int64: return field_of(tensor.int64_data());
    case DType::uint32:
    case DType::uint64: return field_of(tensor.uint64_data(), bits_of(dtype) / 8);
    default: return field_of(tensor.int32_data(), ceil_div(bits_of(dtype), 8));
  }
}

Contents packed(const TypedField& field) {
  if (field.used == field.stride) return {field.memory};
  auto buffer = std::make_shared<std::string>();
  buffer->reserve(field.bytes());
  for (std::size_t at = 0; at < field.memory.size(); at += field.stride) *buffer += field.memory.substr(at, field.used);
  return {*buffer, nullptr, buffer};
}

}  // namespace

Storage::Storage(fs::path path, std::shared_ptr<const MappedFile> file, proto::Model& model)
    : path_(std::move(path)), file_(std::move(file)), raw_data_(parse_model(file_->bytes(), model)) {}

const Storage::DataFile& Storage::locate(const std::string& location) {
  if (const auto known = data_files_.find(location); known != data_files_.end()) return known->second;

  DataFile file{locate_data(path_, location), std::nullopt};
  std::error_code error;
  const std::uintmax_t size = fs::file_size(file.path, error);
  if (!error) file.size = size;
  return data_files_[location] = std::move(file);
}

std::optional<std::string_view> Storage::raw_data(const proto::Tensor& tensor) const {
  if (const auto found = raw_data_.find(&tensor); found != raw_data_.end()) return found->second;
  return tensor.has_raw_data() ? std::optional<std::string_view>(tensor.raw_data()) : std::nullopt;
}

bool Storage::validate(const proto::Tensor& tensor) {
  const TensorType type = type_of(tensor);
  if (type.dtype == DType::string) {
    if (tensor.is_external()) refuse("strings cannot be external data");
    if (tensor.string_data_size() != elements(type.shape)) {
      refuse("it has {} strings, but its shape is {}", tensor.string_data_size(), to_text(type.shape));
    }
    return true;
  }
  if (!tensor.is_external()) {
    const std::optional<std::string_view> raw = raw_data(tensor);
    check_length(type, raw ? raw->size() : typed_field(tensor, type.dtype).bytes());
    return true;
  }
  const Reference reference = reference_of(tensor);
  const DataFile& file = locate(reference.location);
  if (reference.length) check_length(type, *reference.length);
  if (file.size) check_within(type, reference.offset, reference.location, *file.size);
  return file.size.has_value();
}

Contents Storage::contents(const proto::Tensor& tensor) const {
  const TensorType type = type_of(tensor);
  if (!tensor.is_external()) {
    const std::optional<std::string_view> raw = raw_data(tensor);
    return raw ? Contents{*raw, file_} : packed(typed_field(tensor, type.dtype));
  }
  const Reference reference = reference_of(tensor);
  return external_contents(type, reference.offset, reference.location, data_files_.at(reference.location).path);
}

std::vector<fs::path> Storage::files() const {
  std::vector<fs::path> paths{path_};
  for (const auto& [location, file] : data_files_) paths.push_back(file.path);
  return paths;
}

}  // namespace shardwright::onnx
