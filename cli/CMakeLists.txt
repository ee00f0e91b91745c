find_package(CLI11 REQUIRED)

add_executable(shardwright)
shardwright_sources(shardwright)
target_link_libraries(shardwright PRIVATE shardwright_api shardwright_readers CLI11::CLI11 spdlog::spdlog)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS SHARDWRIGHT_VERSION="${PROJECT_VERSION}")
