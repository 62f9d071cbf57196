# The module that compare.mjs measures: the core, both CPU plugins and the importer.
cmake_minimum_required(VERSION 3.16)
project(GraftWebBenchmark LANGUAGES C)

set(GRAFT_ONNX ON CACHE STRING "The models are ONNX files")
add_subdirectory(../.. graft)

add_executable(driver driver.c)
set_target_properties(driver PROPERTIES SUFFIX .mjs)
target_link_libraries(driver PRIVATE Graft::plugins_static Graft::onnx_static)
target_link_options(driver PRIVATE -sALLOW_MEMORY_GROWTH -sSTACK_SIZE=1MB -sEXPORTED_FUNCTIONS=_malloc
  -sEXPORTED_RUNTIME_METHODS=HEAPU8,UTF8ToString)
