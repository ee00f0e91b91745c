#include "hosts/common/wire.h"

#include <limits>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/message_lite.h>

#include "core/support/refusal.h"

namespace shardwright {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

[[noreturn]] void refuse_malformed() { throw MalformedMessage(); }

std::string_view take(std::string_view& bytes, std::uint64_t count) {
  if (count > bytes.size()) refuse_malformed();
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

std::uint64_t take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(take(bytes, 1)[0]);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  refuse_malformed();
}

// Empty for a varint.
std::string_view take_payload(std::string_view& bytes, std::uint64_t tag) {
  if (tag >> 3 == 0) refuse_malformed();
  switch (tag & 7) {
    case kVarint: take_varint(bytes); return {};
    case kFixed64: return take(bytes, 8);
    case kFixed32: return take(bytes, 4);
    case kDelimited: return take(bytes, take_varint(bytes));
    default: refuse_malformed();
  }
}

void merge(std::string_view bytes, google::protobuf::MessageLite& message) {
  if (bytes.size() > std::numeric_limits<int>::max()) refuse("it is above protobuf's limit of 2 GiB");
  if (bytes.empty()) return;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  if (!message.MergeFromCodedStream(&stream) || !stream.ConsumedEntireMessage()) refuse_malformed();
}

}  // namespace

void parse_around(std::string_view bytes, google::protobuf::MessageLite& message, int field,
                  absl::FunctionRef<void(std::string_view)> divert) {
  const char* unmerged = bytes.begin();
  while (!bytes.empty()) {
    const char* const start = bytes.begin();
    const std::uint64_t tag = take_varint(bytes);
    const std::string_view payload = take_payload(bytes, tag);
    if (tag != (field << 3 | kDelimited)) continue;
    merge({unmerged, start}, message);
    divert(payload);
    unmerged = bytes.begin();
  }
  merge({unmerged, bytes.end()}, message);
}

}  // namespace shardwright
