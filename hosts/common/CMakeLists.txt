find_package(Protobuf REQUIRED)

shardwright_library(common USES shardwright_api absl::function_ref)
target_link_libraries(shardwright_common PRIVATE nlohmann_json::nlohmann_json protobuf::libprotobuf-lite)
