// The entry point of the built-in operators' library.

#include "plugins/support.h"

namespace shardwright::plugins {
namespace {

class Catalogue {
 public:
  Catalogue() {
    for (const auto family : {reshape_operators, slice_operators, pad_operators, einsum_operators, window_operators,
                              resize_operators, quantised_concat_operators}) {
      for (const Operator& each : family()) operators_.push_back(each);
    }
    capabilities_.reserve(operators_.size());
    for (const Operator& each : operators_) {
      capabilities_.push_back({sizeof(sw_capability), SW_SHARD, SW_SHARD_VERSION, each.name, &each.sharder});
      pointers_.push_back(&capabilities_.back());
    }
    plugin_ = {SW_ABI_VERSION, sizeof(sw_plugin), "operators", static_cast<std::int32_t>(pointers_.size()),
               pointers_.data()};
  }

  const sw_plugin* plugin() const { return &plugin_; }

 private:
  std::vector<Operator> operators_;
  std::vector<sw_capability> capabilities_;
  std::vector<const sw_capability*> pointers_;
  sw_plugin plugin_{};
};

}  // namespace
}  // namespace shardwright::plugins

const sw_plugin* shardwright_plugin() {
  static const shardwright::plugins::Catalogue catalogue;
  return catalogue.plugin();
}
