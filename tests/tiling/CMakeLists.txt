# A stand-in for each generation of CANN's registry, and one for its library of tilers.
set(cann ${PROJECT_BINARY_DIR}/tests/tiling/cann)
foreach(generation 1 2 3 4)
  add_library(cann_stand_in_${generation} MODULE EXCLUDE_FROM_ALL cann_registry.c)
  target_compile_definitions(cann_stand_in_${generation} PRIVATE GENERATION=${generation})
  set_target_properties(cann_stand_in_${generation} PROPERTIES
    OUTPUT_NAME register C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${cann}/${generation}/lib64)
  list(APPEND stand_ins cann_stand_in_${generation})
endforeach()
set(op_tiling ${cann}/4/opp/built-in/op_impl/ai_core/tbe/op_tiling)
add_library(optiling MODULE EXCLUDE_FROM_ALL cann_tilers.c)
set_target_properties(optiling PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${op_tiling})
add_library(opmaster_rt MODULE EXCLUDE_FROM_ALL cann_tilers.c)
set_target_properties(opmaster_rt PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${op_tiling}/lib/linux/${CMAKE_SYSTEM_PROCESSOR})
add_library(asc_platform MODULE EXCLUDE_FROM_ALL cann_platform.c)
set_target_properties(asc_platform PROPERTIES
  C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${cann}/4/python/site-packages/asc_op_compile_base/c_api)

shardwright_test(tiling SOURCES plugin_test.cpp replay.cpp tilers_test.cpp USES shardwright_tiling)
set_source_files_properties(replay.cpp PROPERTIES COMPILE_OPTIONS -O1)  # It touches every element.
add_dependencies(tiling_test ascend_plugin asc_platform optiling opmaster_rt ${stand_ins})

# For tests/tiling/test_tiling.py.
shardwright_plugin(user_tiler SOURCES user_tiler.c INTO ${PROJECT_BINARY_DIR}/tests/tiling)
set_target_properties(user_tiler_plugin PROPERTIES EXCLUDE_FROM_ALL ON)
add_dependencies(tests user_tiler_plugin)
