#pragma once

#include <filesystem>
#include <string_view>

namespace shardwright {

// A file's bytes, which cost memory only once they are touched.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {data_, size_}; }

  // Gives back the memory of what has been touched. The bytes stay readable.
  void release() const;

 private:
  char* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace shardwright
