# A program for each of Graft's targets, however the project that includes this came by them.
enable_testing()
get_filename_component(root "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)

function(add_host name source argument)
  add_executable(${name} "${root}/${source}")
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_test(NAME ${name} COMMAND ${name} "${argument}")
endfunction()

add_host(linked tests/cmake/host.c "${Graft_GRAPHS_DIR}/upscale.json" Graft::plugins_static)
add_host(shared tests/cmake/host.c "${Graft_GRAPHS_DIR}/upscale.json" Graft::graft)
add_host(onnx examples/load_onnx.c "${root}/tests/fuzz/onnx/layers.onnx" Graft::onnx)
target_compile_definitions(shared PRIVATE LOADS_PLUGINS)

# It may find no plugins, and then shows only that it imported the model.
add_host(onnx_static examples/load_onnx.c "${root}/tests/fuzz/onnx/layers.onnx" Graft::onnx_static)
set_tests_properties(onnx_static PROPERTIES PASS_REGULAR_EXPRESSION "no plugin|bytes of f32")

# Linking is the test, since it may have no device to run on.
if(TARGET Graft::vulkan_static)
  file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/vulkan.c"
    "#include <graft/vulkan.h>\nint main(void) { return !graft_vulkan_entry(1); }\n")
  add_executable(vulkan "${CMAKE_CURRENT_BINARY_DIR}/vulkan.c")
  target_link_libraries(vulkan PRIVATE Graft::vulkan_static)
elseif(GRAFT_VULKAN STREQUAL "ON")
  message(FATAL_ERROR "There is no Graft::vulkan_static")
endif()

add_test(NAME plugin_folder
  COMMAND "${CMAKE_COMMAND}" -E md5sum "${Graft_PLUGIN_DIR}/cpu_simd${CMAKE_SHARED_MODULE_SUFFIX}")
