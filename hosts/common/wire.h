// Parsing protobuf without copying the weights that a message holds.
#pragma once

#include <exception>
#include <string_view>

#include <absl/functional/function_ref.h>

namespace google::protobuf {
class MessageLite;
}

namespace shardwright {

// A reader turns this into a refusal that names its format.
struct MalformedMessage : std::exception {};

// Parses `bytes` into `message`, but hands each occurrence of one field to `divert`.
void parse_around(std::string_view bytes, google::protobuf::MessageLite& message, int field,
                  absl::FunctionRef<void(std::string_view)> divert);

}  // namespace shardwright
