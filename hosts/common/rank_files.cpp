#include "hosts/common/rank_files.h"

#include <limits>

#include <google/protobuf/message_lite.h>

#include "core/support/refusal.h"

namespace shardwright {

std::int64_t RankFiles::begin_tensor() {
  if (!data_) data_.emplace(path_.parent_path() / data_name()).write(header_);
  data_->write(std::string(-data_->size() & (alignment_ - 1), '\0'));
  return data_->size();
}

std::optional<std::string> RankFiles::finish(const google::protobuf::MessageLite& model) && {
  if (data_) data_->close();
  if (model.ByteSizeLong() > std::numeric_limits<int>::max())
    refuse("{} would be above protobuf's limit of 2 GiB even without its weights", path_.filename().string());
  OutputFile file(path_);
  file.write(model.SerializeAsString());
  file.close();
  return data_ ? std::optional(data_name()) : std::nullopt;
}

}  // namespace shardwright
