// The table of arguments.yaml.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor/call.h"
#include "hosts/mindir/schema.pb.h"

namespace shardwright::mindir {

// For each input the attribute that it stands for, or "" if it is an input in Python too. Null if all are.
const std::vector<std::string>* input_names(const proto::Primitive& primitive);

// What Python calls one of a primitive's own attributes. Nothing if it does not concern what is computed.
std::optional<std::string> attribute_name(const std::string& stored);

bool only_reads(std::string_view op);

// From the value of an input to that of the attribute `name`, with a word for a number where Python has one, and back.
Attribute as_attribute(const std::string& name, Attribute input);
Attribute as_input(const std::string& name, Attribute attribute);

}  // namespace shardwright::mindir
