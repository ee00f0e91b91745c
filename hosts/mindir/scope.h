// Names, from a node's scope such as "Default/blocks-CellList/0-Block/q-Dense/MatMul-op0".
#pragma once

#include <string>
#include <string_view>

namespace shardwright::mindir {

// "blocks.0.q"
std::string module_path(std::string_view scope);

// "blocks.0.q.MatMul-op0". The file's own names for values differ from one export to the next, and these do not.
std::string result_name(std::string_view scope);

}  // namespace shardwright::mindir
