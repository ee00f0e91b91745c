// Writes a set of files whole or not at all.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <dirent.h>

namespace shardwright {

// Refuses when a write fails, as on a full disk.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);

  void write(std::string_view bytes);
  void close();
  std::int64_t size() const { return size_; }

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::vector<char> buffer_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::int64_t size_ = 0;
};

// Files are written to a hidden folder inside the real one, and moved out by `commit`. Without a commit, the real
// folder is left as it was, or removed if it was made for this. A second writer waits for the first, and a commit
// removes what a killed one left.
class OutputFolder {
 public:
  explicit OutputFolder(const std::filesystem::path& folder);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder() { clean_up(); }

  std::filesystem::path staged(const std::string& name) const { return stage_ / name; }

  // Moves in the staged files `names`, and removes `stale`. The last of `names` is the first to go and the last to
  // come, so it is there only while the set is whole. Refuses to touch any of `protect`.
  void commit(const std::vector<std::string>& names, const std::vector<std::string>& stale,
              const std::vector<std::filesystem::path>& protect) const;

 private:
  void clean_up() const;

  std::filesystem::path folder_;
  std::filesystem::path stage_;
  std::vector<std::filesystem::path> made_;  // Innermost first.
  std::unique_ptr<DIR, int (*)(DIR*)> lock_{nullptr, closedir};
};

}  // namespace shardwright
