#include "hosts/common/output_folder.h"

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <set>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <sys/file.h>

#include "api/files/staged_file.h"
#include "core/support/refusal.h"

namespace shardwright {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kBufferBytes = std::size_t{1} << 18;
constexpr const char* kStagePrefix = ".shardwright-";

using Moves = std::vector<std::pair<fs::path, fs::path>>;

bool is_there(const fs::path& path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

// Undoes them all if one fails. A signal waits until they are done.
void move_all(const Moves& moves) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  const absl::Cleanup unblock = [&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); };
  for (std::size_t done = 0; done < moves.size(); ++done) {
    std::error_code error, ignored;
    fs::rename(moves[done].first, moves[done].second, error);
    if (!error) continue;
    for (std::size_t i = done; i-- > 0;) fs::rename(moves[i].second, moves[i].first, ignored);
    refuse("cannot move {} to {}: {}", moves[done].first.string(), moves[done].second.string(), error.message());
  }
}

}  // namespace

OutputFile::OutputFile(fs::path path)
    : path_(std::move(path)), buffer_(kBufferBytes), file_(std::fopen(path_.c_str(), "wb"), &std::fclose) {
  if (!file_ || std::setvbuf(file_.get(), buffer_.data(), _IOFBF, buffer_.size()) != 0) fail();
}

void OutputFile::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) fail();
  size_ += bytes.size();
}

void OutputFile::close() {
  if (std::fclose(file_.release()) != 0) fail();
}

void OutputFile::fail() const { refuse("cannot write {}: {}", path_.filename().string(), std::strerror(errno)); }

OutputFolder::OutputFolder(const fs::path& folder) : folder_(folder) {
  for (fs::path each = folder; each.has_relative_path() && !is_there(each); each = each.parent_path()) {
    made_.push_back(each);
  }
  std::error_code error;
  fs::create_directories(folder, error);
  lock_.reset(opendir(folder.c_str()));
  if (lock_) flock(dirfd(lock_.get()), LOCK_EX);
  std::string stage = folder / fmt::format("{}XXXXXX", kStagePrefix);
  if (!error && mkdtemp(stage.data()) == nullptr) error.assign(errno, std::generic_category());
  if (error) {
    clean_up();
    refuse("cannot write to the folder '{}': {}", folder.string(), error.message());
  }
  stage_ = stage;
}

void OutputFolder::clean_up() const {
  std::error_code ignored;
  if (!stage_.empty()) fs::remove_all(stage_, ignored);
  for (const fs::path& each : made_) fs::remove(each, ignored);  // This removes a folder only if it is empty.
}

void OutputFolder::commit(const std::vector<std::string>& names, const std::vector<std::string>& stale,
                          const std::vector<fs::path>& protect) const {
  const ProtectedFiles kept(protect);
  Moves moves;
  std::set<std::string> seen;
  const auto move_aside = [&](const std::string& name) {
    const fs::path old = folder_ / name;
    if (!seen.insert(name).second || !is_there(old)) return;
    if (kept.find(old)) refuse("{} belongs to the model; emit to another folder", old.string());
    if (fs::is_directory(fs::symlink_status(old))) refuse("cannot write {}: it is a folder", old.string());
    moves.emplace_back(old, stage_ / ("old." + name));
  };
  move_aside(names.back());
  for (const std::string& name : names) move_aside(name);
  for (const std::string& name : stale) move_aside(name);
  for (const std::string& name : names) moves.emplace_back(staged(name), folder_ / name);
  move_all(moves);
  std::error_code ignored;
  for (const fs::path& each : fs::directory_iterator(folder_, ignored)) {
    const std::string name = each.filename();
    if (name.starts_with(kStagePrefix) && name.size() == stage_.filename().string().size())
      fs::remove_all(each, ignored);
  }
}

}  // namespace shardwright
