add_library(shardwright_fuzz_targets STATIC EXCLUDE_FROM_ALL targets.cpp)
target_link_libraries(shardwright_fuzz_targets PUBLIC shardwright_api shardwright_readers)
target_compile_definitions(shardwright_fuzz_targets PRIVATE
  SHARDWRIGHT_SOURCE_DIR="${PROJECT_SOURCE_DIR}" SHARDWRIGHT_BUILD_DIR="${PROJECT_BINARY_DIR}")
add_dependencies(shardwright_fuzz_targets ascend_plugin operators_plugin)

shardwright_test(fuzz SOURCES cases_test.cpp USES shardwright_fuzz_targets)

# It links only with Clang, in the build that `./dev fuzz` makes.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cpp)
target_link_libraries(fuzzer PRIVATE shardwright_fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
