# What the compiler and the target system ask for. None of it reaches the host's targets.
include(CheckCSourceCompiles)

if(CMAKE_C_COMPILER_ID STREQUAL "MSVC" AND GRAFT_CPU_SIMD)
  message(FATAL_ERROR
    "Graft's fast CPU backend, cpu_simd, uses GNU vectors, which MSVC lacks. Do one of these:\n"
    "  - Select clang-cl: add \"C++ Clang tools for Windows\" in the Visual Studio Installer, and "
    "configure a new build folder with -T ClangCL (with Ninja: -DCMAKE_C_COMPILER=clang-cl).\n"
    "  - Keep MSVC and use the built package: find_package(Graft), with CMAKE_PREFIX_PATH set to the "
    "folder that packaging/windows.sh makes.\n")
endif()
list(LENGTH CMAKE_OSX_ARCHITECTURES architecture_count)
if(APPLE AND architecture_count GREATER 1)
  message(FATAL_ERROR "Graft has kernels for each processor, so it is built for one at a time. "
    "Build it for each of CMAKE_OSX_ARCHITECTURES, and join the libraries with lipo.")
endif()

set(graft_gnu_prefix "") # for an option in GCC's spelling
if(MSVC)
  set(graft_gnu_prefix /clang:)
endif()

# Sets the cache variable `result` to whether `source` compiles, with the flags that follow.
function(graft_compiles result source)
  set(CMAKE_REQUIRED_QUIET ON)
  set(CMAKE_REQUIRED_FLAGS ${ARGN})
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  check_c_source_compiles("${source}" ${result})
endfunction()

# The compiler knows its target; CMAKE_SYSTEM_PROCESSOR misses -m32, -A and -arch.
graft_compiles(GRAFT_IS_X86_64 "int is = __x86_64__;")
graft_compiles(GRAFT_IS_ARM64 "int is = __aarch64__;")
graft_compiles(GRAFT_IS_I386 "int is = __i386__;")
set(am_SIMD_X86 "${GRAFT_IS_X86_64}")
set(am_SIMD_ARM "${GRAFT_IS_ARM64}")
set(am_SIMD_AVX_VNNI OFF)
if(GRAFT_IS_X86_64)
  graft_compiles(GRAFT_HAS_AVX_VNNI [[__asm__("{vex} vpdpbusd %ymm0, %ymm0, %ymm0");]] ${graft_gnu_prefix}-mavxvnni)
  set(am_SIMD_AVX_VNNI "${GRAFT_HAS_AVX_VNNI}")
endif()

foreach(system LINUX MACOS WASM WINDOWS)
  set(am_OS_${system} OFF)
endforeach()
set(graft_can_load ON)
set(graft_system_libraries "")
set(graft_link_options "")
set(options -fno-fast-math -ffp-contract=off) # the results must not depend on the host's flags
if(WIN32)
  set(am_OS_WINDOWS ON)
elseif(APPLE)
  set(am_OS_MACOS ON)
  set(graft_own_folder @loader_path)
elseif(EMSCRIPTEN)
  set(am_OS_WASM ON)
  set(graft_can_load OFF)
  list(APPEND options -msimd128)
else()
  set(am_OS_LINUX ON)
  set(graft_own_folder $ORIGIN)
  set(graft_system_libraries -lm -ldl -pthread)
  set(graft_link_options -fno-fast-math)
endif()
if(GRAFT_IS_I386)
  list(APPEND options -msse2 -mfpmath=sse)
endif()
if(MINGW AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
  # GCC takes the stack to be aligned for AVX, which on Windows it is not.
  list(APPEND options -Wa,-muse-unaligned-vector-move)
  set(graft_link_options -static-libgcc)
endif()

set(graft_size_option "")
if(GRAFT_OPTIMIZE)
  list(PREPEND options -O2)
  set(graft_size_option ${graft_gnu_prefix}-Os)
endif()
list(TRANSFORM options PREPEND "${graft_gnu_prefix}" OUTPUT_VARIABLE graft_compile_options)

if(CMAKE_C_COMPILER_ID STREQUAL "MSVC")
  # Debug builds have /RTC1, with which it refuses to optimise.
  set(graft_compile_options /fp:precise /experimental:c11atomics)
  set(graft_size_option "")
  if(GRAFT_OPTIMIZE)
    list(APPEND graft_compile_options $<$<NOT:$<CONFIG:Debug>>:/O2>)
  endif()
endif()
if(MSVC)
  list(APPEND graft_compile_options /utf-8 -D_CRT_SECURE_NO_WARNINGS)
  if(GRAFT_OPTIMIZE)
    list(APPEND graft_compile_options /Ob2) # most build types restrict inlining
  endif()
endif()
