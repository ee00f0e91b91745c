#include "hosts/common/mapped_file.h"

#include <cstdio>
#include <cstring>
#include <memory>

#include <sys/mman.h>

#include "core/support/refusal.h"

namespace shardwright {

MappedFile::MappedFile(const std::filesystem::path& path) {
  std::error_code error;
  size_ = std::filesystem::file_size(path, error);  // Fails for a folder, and for a pipe, which would block if opened.
  if (error) refuse("cannot read {}: {}", path.string(), error.message());
  if (size_ == 0) return;

  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), &std::fclose);
  void* const data = file ? mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0) : MAP_FAILED;
  if (data == MAP_FAILED) refuse("cannot read {}: {}", path.string(), std::strerror(errno));
  data_ = static_cast<char*>(data);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

void MappedFile::release() const { madvise(data_, size_, MADV_DONTNEED); }

}  // namespace shardwright
