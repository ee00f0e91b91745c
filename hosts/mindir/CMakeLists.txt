find_package(Protobuf REQUIRED)

set(schema ${CMAKE_CURRENT_BINARY_DIR}/schema.pb)
add_custom_command(
  OUTPUT ${schema}.cc ${schema}.h
  COMMAND protobuf::protoc --cpp_out=${PROJECT_BINARY_DIR} -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/schema.proto
  DEPENDS schema.proto)

file(READ arguments.yaml arguments)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS arguments.yaml)
file(CONFIGURE OUTPUT arguments.inc CONTENT "R\"yaml(@arguments@)yaml\"\n" @ONLY)

shardwright_library(mindir USES shardwright_common)
target_sources(shardwright_mindir PRIVATE ${schema}.cc)
target_include_directories(shardwright_mindir SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(shardwright_mindir PRIVATE nlohmann_json::nlohmann_json protobuf::libprotobuf-lite)
