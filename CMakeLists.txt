# Builds Graft's libraries and plugins within a host's project, or alone. It gives the targets that
# find_package(Graft) does; docs/cmake.md lists them. The module.am files say what each is made of.
cmake_minimum_required(VERSION 3.16...3.31)
file(STRINGS configure.ac version REGEX "^AC_INIT")
string(REGEX MATCH "[0-9]+[.][0-9]+[.][0-9]+" version "${version}")
project(Graft VERSION ${version} LANGUAGES C)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" is_top_level)
option(GRAFT_INSTALL "Build all of Graft, and install it with the project" ${is_top_level})
option(GRAFT_OPTIMIZE "Optimise Graft's code in every build type" ON)
option(GRAFT_CPU_SIMD "Build cpu_simd; without it only the slow cpu_ref runs on the CPU" ON)
set(GRAFT_ONNX AUTO CACHE STRING "Build the ONNX importer: ON, OFF, or AUTO for where it can be")
set(GRAFT_VULKAN AUTO CACHE STRING "Build the Vulkan plugin: ON, OFF, or AUTO for where it can be")
set(GRAFT_CJSON_SOURCE_DIR "" CACHE PATH "cJSON's source, in place of an installed cJSON")
set(GRAFT_PROTOBUF_C_SOURCE_DIR "" CACHE PATH "protobuf-c's source, in place of an installed one")
set(GRAFT_GODOT_INCLUDE_DIR "" CACHE PATH "The folder of gdextension_interface.h, to build the Godot add-on")

include(packaging/cmake/ReadAutomake.cmake)
include(packaging/cmake/Compiler.cmake)
include(packaging/cmake/Libraries.cmake)

set(graft_bundled "") # dependencies that are compiled here
set(graft_plugins "")
set(graft_generated "") # the target that writes sources for the libraries that follow
set(graft_on_demand EXCLUDE_FROM_ALL)
if(GRAFT_INSTALL)
  set(graft_on_demand "")
endif()
set(graft_public_includes core/include onnx/include plugins/vulkan/include)
list(TRANSFORM graft_public_includes PREPEND "${PROJECT_SOURCE_DIR}/")
set(Graft_GRAPHS_DIR "${PROJECT_SOURCE_DIR}/graphs" CACHE INTERNAL "")
set(Graft_PLUGIN_DIR "$<TARGET_FILE_DIR:graft>/graft" CACHE INTERNAL "")

# Leaves out the part that the cache variable `option` asks for, unless it insists.
macro(graft_lacks option what)
  if(NOT ${option} STREQUAL "AUTO")
    message(FATAL_ERROR "${option} is ${${option}}, but ${what}")
  endif()
  message(STATUS "Graft: ${what}")
endmacro()

graft_dependency(cjson GRAFT_CJSON_SOURCE_DIR cJSON.c cJSON.h CJSON_HIDE_SYMBOLS ENABLE_LOCALES)
if(NOT TARGET graft_cjson)
  message(FATAL_ERROR "Graft needs cJSON. Install it (Debian: libcjson-dev; vcpkg, Homebrew: cjson), "
    "or set GRAFT_CJSON_SOURCE_DIR to a folder that holds cJSON.c and cJSON.h.")
endif()

set(am_HAVE_ONNX OFF)
if(GRAFT_ONNX)
  graft_dependency(protobuf-c GRAFT_PROTOBUF_C_SOURCE_DIR protobuf-c/protobuf-c.c protobuf-c/protobuf-c.h)
  find_program(GRAFT_PROTOC_C protoc-c)
  if(TARGET graft_protobuf-c AND GRAFT_PROTOC_C)
    set(am_HAVE_ONNX ON)
  else()
    graft_lacks(GRAFT_ONNX "the ONNX importer needs protoc-c, and libprotobuf-c or GRAFT_PROTOBUF_C_SOURCE_DIR")
  endif()
endif()

set(am_top_srcdir @source@)
set(am_top_builddir @build@)
foreach(folder core ops plugins/cpu_ref plugins/cpu_simd onnx graphs)
  graft_am_read(${folder}/module.am)
endforeach()
set(am_packaging_libgraft_plugins_la_LIBADD plugins/cpu_ref/libcpu_ref_static.la)
if(GRAFT_CPU_SIMD)
  string(APPEND am_packaging_libgraft_plugins_la_LIBADD " plugins/cpu_simd/libcpu_simd_static.la")
endif()

# Patterns of objects such as core/plan/%-arena.lo, as one pattern of sources.
graft_am_expand("$(core_cold_objects:.lo=[.]c)" graft_cold_sources)
list(TRANSFORM graft_cold_sources REPLACE "%-" "")
list(TRANSFORM graft_cold_sources REPLACE "%" ".*")
list(TRANSFORM graft_cold_sources PREPEND "^")
list(JOIN graft_cold_sources "|" graft_cold_sources)

graft_library(graft_static STATIC core/libgraft.la graft graft_cjson)
graft_library(graft_plugins_static STATIC packaging/libgraft-plugins.la graft-plugins)
target_link_libraries(graft_plugins_static PUBLIC graft_static)
add_library(Graft::graft_static ALIAS graft_static)
add_library(Graft::plugins_static ALIAS graft_plugins_static)

if(graft_can_load)
  graft_library(graft SHARED core/libgraft.la graft graft_cjson)
  add_library(Graft::graft ALIAS graft)
  graft_plugin(cpu_ref)
  if(GRAFT_CPU_SIMD)
    graft_plugin(cpu_simd)
  endif()
endif()

if(am_HAVE_ONNX)
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/onnx")
  add_custom_command(
    OUTPUT "${PROJECT_BINARY_DIR}/onnx/onnx.pb-c.c" "${PROJECT_BINARY_DIR}/onnx/onnx.pb-c.h"
    COMMAND "${GRAFT_PROTOC_C}" "--c_out=${PROJECT_BINARY_DIR}/onnx" onnx.proto
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}/onnx" DEPENDS onnx/onnx.proto VERBATIM)
  add_custom_target(graft_onnx_proto DEPENDS "${PROJECT_BINARY_DIR}/onnx/onnx.pb-c.c")
  set(graft_generated graft_onnx_proto)

  graft_library(graft_onnx_static STATIC onnx/libgraft-onnx.la graft-onnx graft_protobuf-c)
  target_link_libraries(graft_onnx_static PUBLIC graft_static)
  add_library(Graft::onnx_static ALIAS graft_onnx_static)
  if(graft_can_load)
    graft_library(graft_onnx SHARED onnx/libgraft-onnx.la graft-onnx graft_protobuf-c)
    target_link_libraries(graft_onnx PUBLIC graft)
    add_library(Graft::onnx ALIAS graft_onnx)
  endif()
endif()

include(packaging/cmake/Vulkan.cmake)

if(GRAFT_GODOT_INCLUDE_DIR)
  include(bindings/godot/Godot.cmake)
endif()

if(GRAFT_INSTALL)
  include(packaging/cmake/Install.cmake)
endif()
