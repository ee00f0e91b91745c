#include "hosts/common/stored_data.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

namespace fs = std::filesystem;

// How much of a source is touched before its memory is given back.
constexpr std::int64_t kWindowBytes = std::int64_t{16} << 20;

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

// Reads from a tensor's contents without letting the pages that it has touched pile up.
class PagedReader {
 public:
  explicit PagedReader(Contents contents) : contents_(std::move(contents)) {}

  void copy(std::int64_t begin, std::int64_t end, ByteSink sink) {
    for (std::int64_t at = begin; at < end; at += kWindowBytes) {
      move_to(at);
      sink(contents_.bytes.substr(at, std::min(end - at, kWindowBytes)));
    }
  }

  std::uint8_t byte(std::int64_t at) {
    move_to(at);
    return contents_.bytes[at];
  }

  void release() const {
    if (contents_.file) contents_.file->release();
  }

 private:
  void move_to(std::int64_t at) {
    if (std::abs(at - start_) < kWindowBytes) return;
    release();
    start_ = at;
  }

  Contents contents_;
  std::int64_t start_ = 0;
};

// Elements of 2 or 4 bits fill a byte from its low end, and a run may start or end inside one.
void stream_packed(const Shape& shape, const std::vector<Runs>& indices, int bits, PagedReader& reader, ByteSink sink) {
  const int per_byte = 8 / bits;
  char pending = 0;
  int filled = 0;
  for_each_run(shape, indices, [&](Interval run) {
    if (filled == 0 && run.begin % per_byte == 0) {
      reader.copy(run.begin / per_byte, run.end / per_byte, sink);
      run.begin = run.end - run.end % per_byte;
    }
    for (std::int64_t i = run.begin; i < run.end; ++i) {
      pending |= (reader.byte(i / per_byte) >> (i % per_byte * bits) & ((1 << bits) - 1)) << (filled * bits);
      if (++filled < per_byte) continue;
      sink({&pending, 1});
      pending = 0;
      filled = 0;
    }
  });
  if (filled > 0) sink({&pending, 1});
}

}  // namespace

fs::path locate_data(const fs::path& model, const std::string& location) {
  const auto refuse_outside = [&] {
    refuse("its external data {} is outside the model's folder", in_quotes(location));
  };
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.is_absolute() || *relative.begin() == ".." || location.find('\0') != std::string::npos) refuse_outside();

  const fs::path folder = fs::canonical(fs::absolute(model).parent_path());
  std::error_code error;
  fs::path path = fs::weakly_canonical(folder / relative, error);
  if (error) refuse("cannot read {}: {}", in_quotes(location), error.message());
  // In a Hugging Face cache the model and its data are both links into one folder.
  if (!is_within(path, folder) && path.parent_path() != fs::canonical(model).parent_path()) refuse_outside();
  return path;
}

void check_length(const TensorType& type, std::int64_t bytes) {
  if (bytes != bytes_of(type)) refuse("it has {} bytes of data, but {} takes {}", bytes, to_text(type), bytes_of(type));
}

void check_within(const TensorType& type, std::int64_t offset, const std::string& location, std::int64_t file_size) {
  if (offset < 0 || bytes_of(type) > file_size - offset) {
    refuse("it needs {} bytes at offset {} of {}, which has only {}", bytes_of(type), offset, in_quotes(location),
           file_size);
  }
}

Contents external_contents(const TensorType& type, std::int64_t offset, const std::string& location,
                           const fs::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  check_within(type, offset, location, std::ssize(file->bytes()));
  return {file->bytes().substr(offset, bytes_of(type)), file};
}

void for_each_run(const Shape& shape, const std::vector<Runs>& indices, absl::FunctionRef<void(Interval)> visit) {
  int split = shape.size();  // The dimensions from here on are whole, and make up one block.
  std::int64_t block = 1;
  while (split > 0 && indices[split - 1] == Runs{{0, shape[split - 1]}}) block *= shape[--split];
  if (split == 0) return visit({0, block});

  const auto descend = [&](const auto& self, int dim, std::int64_t outer) -> void {
    const std::int64_t base = outer * shape[dim];
    for (const Interval run : indices[dim]) {
      if (dim + 1 == split) {
        visit({(base + run.begin) * block, (base + run.end) * block});
      } else {
        for (std::int64_t i = run.begin; i < run.end; ++i) self(self, dim + 1, base + i);
      }
    }
  };
  descend(descend, 0, 0);
}

void stream_slice(Contents whole, const TensorType& type, const std::vector<Runs>& indices, ByteSink sink) {
  PagedReader reader(std::move(whole));
  const int bits = bits_of(type.dtype);
  if (bits < 8) {
    stream_packed(type.shape, indices, bits, reader, sink);
  } else {
    for_each_run(type.shape, indices,
                 [&](Interval run) { reader.copy(run.begin * bits / 8, run.end * bits / 8, sink); });
  }
  reader.release();
}

}  // namespace shardwright
