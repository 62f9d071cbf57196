# emcmake cmake -S examples/web -B build-web -DCMAKE_BUILD_TYPE=Release -DGRAFT_CJSON_SOURCE_DIR=...
# cmake --build build-web, and open build-web/index.html. docs/web.md has the details.
cmake_minimum_required(VERSION 3.16)
project(GraftInAPage LANGUAGES C)

set(GRAFT_ONNX ON CACHE STRING "The page takes ONNX models too")
add_subdirectory(../.. graft)

add_executable(upscaler upscaler.c)
target_link_libraries(upscaler PRIVATE Graft::plugins_static Graft::onnx_static)
# With everything in one script, the page works from a folder, without a server.
target_link_options(upscaler PRIVATE
  -sMODULARIZE -sEXPORT_NAME=loadUpscaler -sENVIRONMENT=web -sSINGLE_FILE -sALLOW_MEMORY_GROWTH -sSTACK_SIZE=1MB
  -sEXPORTED_RUNTIME_METHODS=HEAPU8,UTF8ToString
  "--embed-file=${Graft_GRAPHS_DIR}/upscale.json@upscale.json"
  "--embed-file=${Graft_GRAPHS_DIR}/upscale.safetensors@upscale.safetensors")

configure_file(index.html index.html COPYONLY)
configure_file(page.js page.js COPYONLY)
