// A rank's program on disk: a protobuf message and, if its weights are large, a data file beside it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "hosts/common/output_folder.h"

namespace google::protobuf {
class MessageLite;
}

namespace shardwright {

// Weights that are no larger than this together stay inside the message.
inline constexpr std::int64_t kMaxInlineBytes = std::int64_t{64} << 20;

class RankFiles {
 public:
  // The data file, if there is to be one, starts with `header`. `alignment` is a power of two.
  RankFiles(std::filesystem::path path, std::int64_t alignment, std::string header = "")
      : path_(std::move(path)), alignment_(alignment), header_(std::move(header)) {}

  // What the message is to call the data file.
  std::string data_name() const { return path_.filename().string() + ".data"; }

  // Returns the offset in the data file of the bytes that are written next.
  std::int64_t begin_tensor();
  void write_data(std::string_view bytes) { data_->write(bytes); }

  // Writes the message. Returns the name of the data file, if there is one.
  std::optional<std::string> finish(const google::protobuf::MessageLite& model) &&;

 private:
  std::filesystem::path path_;
  std::int64_t alignment_;
  std::string header_;
  std::optional<OutputFile> data_;
};

}  // namespace shardwright
