// Reading JSON that a user wrote: each accessor refuses a value of the wrong kind, and names it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "core/layout/mesh.h"
#include "core/tensor/call.h"

namespace shardwright {

// Ordered, since the order of a mesh's axes matters.
using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8, as a tensor's name may have, pass through these two: see core/support/encoding.h.
Json parse_json(std::string_view text);
// On one line.
std::string dump_json(const Json& value);

// Also refuses a value that is no object.
void allow_keys(const Json& object, std::string_view what, const std::vector<std::string>& keys);
// Null if it is missing or null.
const Json* find_field(const Json& object, const char* key);
const Json& field(const Json& object, const char* key);

std::int64_t integer_from(const Json& value, std::string_view what);
std::int64_t integer_field(const Json& object, const char* key, std::int64_t otherwise);
// From 0 up.
double number_field(const Json& object, const char* key);
bool flag_field(const Json& object, const char* key, bool otherwise);
// A small count, or 0 if it is missing.
int count_field(const Json& object, const char* key);
// Each is empty if it is missing.
std::vector<std::string> texts_field(const Json& object, const char* key);
const Json::object_t& object_field(const Json& object, const char* key);
const std::string& text_from(const Json& value, std::string_view what);
const Json& list_from(const Json& value, std::string_view what);
Shape integers_from(const Json& value, std::string_view what);

// From "shape" and "dtype".
TensorType type_from(const Json& tensor);
// And from "value", if it is there.
Operand typed_value_from(const Json& tensor);
// From "attrs".
Attributes attributes_from(const Json& call);
// From "inputs", "attrs", "opset" and "outputs".
Call call_from(const Json& query, std::string op);
// {"dp": 2, "tp": 4}, or "dp=2,tp=4".
Mesh mesh_from(const Json& value);
// From what mesh_fields() gives, or from "mesh" alone.
Mesh stored_mesh(const Json& object);
// Refuses a rank that the mesh lacks.
Rank rank_in(const Mesh& mesh, std::int64_t rank);

Json json_of(const Shape& shape);
// A flat list. JSON has no number for inf, -inf and nan, so here and in what is read they are {"float": "inf"}.
Json elements_json(const Literal& literal);
Json json_of(const Attribute& value);
// {"mesh": {"dp": 2, "tp": 4}, "axes": ["dp", "tp"]}. The list keeps their order where a tool sorts an object's keys.
Json mesh_fields(const Mesh& mesh);

}  // namespace shardwright
