# Makes targets of the libraries that the module.am files describe.

# Properties and flags of Graft's own code. They come after the host's flags, and so prevail.
function(graft_configure target)
  set_target_properties(${target} PROPERTIES
    C_STANDARD 11 C_EXTENSIONS OFF C_VISIBILITY_PRESET hidden UNITY_BUILD OFF
    POSITION_INDEPENDENT_CODE ${graft_can_load} FOLDER Graft)
  target_compile_options(${target} PRIVATE ${graft_compile_options})
endfunction()

# Gives a target the flags of an Automake library, and sources of it.
function(_graft_compile target name sources)
  graft_configure(${target})
  list(FILTER sources INCLUDE REGEX "[.]c$")
  foreach(source IN LISTS sources)
    if(source MATCHES "${graft_cold_sources}")
      set_source_files_properties("${source}" PROPERTIES COMPILE_OPTIONS "${graft_size_option}")
    endif()
  endforeach()
  graft_am_expand("$(nodist_${name}_SOURCES)" generated)
  list(TRANSFORM generated PREPEND "${PROJECT_BINARY_DIR}/")
  target_sources(${target} PRIVATE ${sources} ${generated})
  target_compile_definitions(${target} PRIVATE PACKAGE_VERSION="${PROJECT_VERSION}")
  target_include_directories(${target} BEFORE PRIVATE ${graft_public_includes})

  graft_am_expand("$(${name}_CPPFLAGS) $(${name}_CFLAGS)" flags)
  foreach(flag IN LISTS flags)
    if(flag MATCHES "^-I(.+)")
      # The roots are put in last, since their paths may have spaces.
      string(REPLACE "@source@" "${PROJECT_SOURCE_DIR}" folder "${CMAKE_MATCH_1}")
      string(REPLACE "@build@" "${PROJECT_BINARY_DIR}" folder "${folder}")
      target_include_directories(${target} BEFORE PRIVATE "${folder}")
    elseif(flag MATCHES "^-D(.+)")
      target_compile_definitions(${target} PRIVATE "${CMAKE_MATCH_1}")
    elseif(NOT (CMAKE_SYSTEM_NAME STREQUAL "Darwin" AND flag MATCHES "^-march=armv8[.]2")) # any Mac has more
      target_compile_options(${target} PRIVATE "${graft_gnu_prefix}${flag}")
    endif()
  endforeach()
endfunction()

# Compiles the Automake library `library`, and those that it links in, once each. `result` gets
# their objects. `kind` is `shared` or `static`.
function(graft_objects library kind result)
  string(MAKE_C_IDENTIFIER "${library}" name)
  set(target graft_${name})
  # On Windows, what GRAFT_EXPORT marks must not be exported from a static library's host. The
  # kernels' libraries, such as libavx2.la, mark nothing, and serve both kinds.
  set(apart OFF)
  if(WIN32 AND kind STREQUAL "static" AND library MATCHES "^core/|^onnx/|_static[.]la$|/libgraft-")
    set(apart ON)
    string(APPEND target _static)
  endif()

  set(objects)
  graft_am_expand("$(${name}_SOURCES)" sources)
  if(sources)
    if(NOT TARGET ${target})
      add_library(${target} OBJECT EXCLUDE_FROM_ALL)
      _graft_compile(${target} ${name} "${sources}")
      target_link_libraries(${target} PRIVATE ${ARGN})
      if(graft_generated) # or two targets would write the same files at once
        add_dependencies(${target} ${graft_generated})
      endif()
      if(apart)
        target_compile_definitions(${target} PRIVATE GRAFT_STATIC)
      endif()
    endif()
    set(objects $<TARGET_OBJECTS:${target}>)
  endif()

  graft_am_expand("$(${name}_LIBADD)" parts)
  graft_am_expand("$(noinst_LTLIBRARIES)" internal)
  foreach(part IN LISTS parts)
    if(part IN_LIST internal)
      graft_objects(${part} ${kind} more ${ARGN})
      list(APPEND objects ${more})
    endif()
  endforeach()
  set(${result} ${objects} PARENT_SCOPE)
endfunction()

# graft_library(TARGET TYPE LIBRARY FILE_NAME [DEPENDENCY...])
function(graft_library target type library file_name)
  set(kind shared)
  if(type STREQUAL "STATIC")
    set(kind static)
  endif()
  graft_objects(${library} ${kind} objects ${ARGN})
  add_library(${target} ${type} ${graft_on_demand} ${objects})
  graft_configure(${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file_name} LINKER_LANGUAGE C)
  target_include_directories(${target} INTERFACE ${graft_public_includes})
  target_link_libraries(${target} PRIVATE ${ARGN} ${graft_system_libraries})
  target_link_options(${target} PRIVATE ${graft_link_options})
  if(WIN32 AND NOT type STREQUAL "STATIC")
    set_target_properties(${target} PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
  elseif(WIN32)
    set_target_properties(${target} PROPERTIES PREFIX lib) # graft.lib is the import library
  elseif(type STREQUAL "SHARED")
    set_target_properties(${target} PROPERTIES
      SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH "${graft_own_folder}")
  endif()
endfunction()

# A plugin file, in the folder where the shared library looks. Building that library builds it.
function(graft_plugin name)
  graft_library(graft_${name} MODULE plugins/${name}/${name}.la ${name} ${ARGN})
  set_target_properties(graft_${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${Graft_PLUGIN_DIR}")
  foreach(configuration IN LISTS CMAKE_CONFIGURATION_TYPES CMAKE_BUILD_TYPE)
    string(TOUPPER "${configuration}" configuration)
    set_property(TARGET graft_${name} PROPERTY LIBRARY_OUTPUT_DIRECTORY_${configuration})
  endforeach()
  add_dependencies(graft graft_${name})
  set(graft_plugins ${graft_plugins} graft_${name} PARENT_SCOPE)
endfunction()

# The target `graft_NAME`, for a library of one source file. It is compiled from the folder in the
# cache variable `folder_variable` if that is set, and else looked for. Unless found, there is none.
function(graft_dependency name folder_variable source header)
  set(folder "${${folder_variable}}")
  if(folder)
    if(NOT EXISTS "${folder}/${source}")
      message(FATAL_ERROR "${folder_variable} is '${folder}', which holds no ${source}")
    endif()
    add_library(graft_${name} STATIC ${graft_on_demand} "${folder}/${source}")
    graft_configure(graft_${name})
    set_target_properties(graft_${name} PROPERTIES OUTPUT_NAME ${name})
    target_include_directories(graft_${name} SYSTEM PUBLIC "${folder}")
    target_compile_definitions(graft_${name} PRIVATE NDEBUG PUBLIC ${ARGN})
    set(graft_bundled ${graft_bundled} graft_${name} PARENT_SCOPE)
    return()
  endif()
  find_path(GRAFT_${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${name})
  find_library(GRAFT_${name}_LIBRARY ${name})
  mark_as_advanced(GRAFT_${name}_INCLUDE_DIR GRAFT_${name}_LIBRARY)
  if(GRAFT_${name}_INCLUDE_DIR AND GRAFT_${name}_LIBRARY)
    add_library(graft_${name} UNKNOWN IMPORTED GLOBAL)
    set_target_properties(graft_${name} PROPERTIES
      IMPORTED_LOCATION "${GRAFT_${name}_LIBRARY}"
      INTERFACE_INCLUDE_DIRECTORIES "${GRAFT_${name}_INCLUDE_DIR}")
  endif()
endfunction()
