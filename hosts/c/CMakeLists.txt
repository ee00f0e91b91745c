add_library(shardwright_c SHARED api.cpp)
add_library(shardwright::shardwright ALIAS shardwright_c)
target_include_directories(shardwright_c PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_link_libraries(shardwright_c PRIVATE shardwright_api shardwright_readers)
target_compile_definitions(shardwright_c PRIVATE SHARDWRIGHT_VERSION="${PROJECT_VERSION}")
# Only sw_* is exported, so that the host's own copies of C++ libraries and ours never meet.
target_link_options(shardwright_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/shardwright.map)
set_target_properties(shardwright_c PROPERTIES
  OUTPUT_NAME shardwright EXPORT_NAME shardwright SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
