# cmake -S examples/cmake -B out -DCMAKE_PREFIX_PATH=PREFIX
# cmake --build out && ctest --test-dir out
cmake_minimum_required(VERSION 3.16)
project(GraftFromCpp LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 11)
enable_testing()

find_package(Graft 1.0 REQUIRED)

# libgraft.so loads the plugins that are installed beside it.
add_executable(with_shared main.cpp)
target_link_libraries(with_shared PRIVATE Graft::graft)

add_executable(with_static main.cpp)
target_link_libraries(with_static PRIVATE Graft::plugins_static)
target_compile_definitions(with_static PRIVATE LINKED_PLUGINS)

foreach(program with_shared with_static)
  add_test(NAME ${program} COMMAND ${program} "${Graft_GRAPHS_DIR}/upscale.json")
endforeach()
