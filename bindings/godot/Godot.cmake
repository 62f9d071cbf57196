# The target graft_godot, which makes the add-on in addons/graft under the build folder.
if(NOT EXISTS "${GRAFT_GODOT_INCLUDE_DIR}/gdextension_interface.h")
  message(FATAL_ERROR "GRAFT_GODOT_INCLUDE_DIR holds no gdextension_interface.h. "
    "Run `godot --headless --dump-gdextension-interface` there.")
endif()
if(NOT (am_HAVE_ONNX AND am_HAVE_VULKAN AND GRAFT_CPU_SIMD))
  message(FATAL_ERROR "The Godot add-on needs GRAFT_ONNX, GRAFT_VULKAN and GRAFT_CPU_SIMD")
endif()

set(addon "${PROJECT_BINARY_DIR}/addons/graft")
file(GLOB sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.c")
add_library(graft_godot MODULE ${sources})
graft_configure(graft_godot)
target_include_directories(graft_godot SYSTEM PRIVATE "${GRAFT_GODOT_INCLUDE_DIR}")
target_link_libraries(graft_godot PRIVATE
  graft_onnx_static graft_vulkan_static graft_plugins_static graft_vulkan_headers)
target_link_options(graft_godot PRIVATE ${graft_link_options})
if(CMAKE_SYSTEM_NAME STREQUAL "Linux") # so that no other copy of Graft in the process is called
  target_link_options(graft_godot PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
endif()

set(processor x86_64)
if(GRAFT_IS_ARM64)
  set(processor arm64)
endif()
# The generator expression keeps Visual Studio from adding a folder for the configuration.
set_target_properties(graft_godot PROPERTIES
  PREFIX "" OUTPUT_NAME graft.${processor} LIBRARY_OUTPUT_DIRECTORY "$<1:${addon}/bin>")

file(GLOB scripts CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/addon/*")
foreach(script IN LISTS scripts ITEMS "${PROJECT_SOURCE_DIR}/LICENSE")
  get_filename_component(name "${script}" NAME)
  configure_file("${script}" "${addon}/${name}" COPYONLY)
endforeach()
