find_package(Protobuf REQUIRED)

set(schema ${CMAKE_CURRENT_BINARY_DIR}/schema.pb)
add_custom_command(
  OUTPUT ${schema}.cc ${schema}.h
  COMMAND protobuf::protoc --cpp_out=${PROJECT_BINARY_DIR} -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/schema.proto
  DEPENDS schema.proto)

shardwright_library(onnx USES shardwright_common absl::flat_hash_set absl::function_ref)
target_sources(shardwright_onnx PRIVATE ${schema}.cc)
target_include_directories(shardwright_onnx SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(shardwright_onnx PRIVATE nlohmann_json::nlohmann_json protobuf::libprotobuf-lite)
