find_package(Boost REQUIRED)

foreach(table dependencies onnx renames signatures socs)
  file(READ data/${table}.yaml ${table})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS data/${table}.yaml)
endforeach()
configure_file(embedded.cpp.in embedded.cpp @ONLY)

shardwright_library(tiling
  SOURCES
    adapter.cpp call.cpp cann.cpp cann_libraries.cpp catalogue.cpp format.cpp infer.cpp matmul.cpp node.cpp
    node_json.cpp onnx.cpp pointwise.cpp reduce.cpp rows.cpp split.cpp strided.cpp tensor.cpp tiler.cpp
    ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp
  USES shardwright_abi Boost::headers fmt::fmt nlohmann_json::nlohmann_json yaml-cpp ${CMAKE_DL_LIBS})

shardwright_plugin(ascend SOURCES plugin.cpp USES shardwright_tiling)
