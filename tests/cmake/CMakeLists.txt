# A stranger's C++ project: a plugin, and a program that runs its operator.
cmake_minimum_required(VERSION 3.13)
project(stranger CXX)
find_package(opdock 0.1 REQUIRED COMPONENTS graph)

add_executable(program program.cpp)
set_target_properties(program PROPERTIES CXX_STANDARD 11 CXX_EXTENSIONS OFF)
target_compile_options(program PRIVATE -pedantic -Wall -Wextra -Werror)
target_link_libraries(program opdock::graph)

add_library(times MODULE times.cpp)
set_target_properties(times PROPERTIES CXX_STANDARD 20 PREFIX "" CXX_VISIBILITY_PRESET hidden)
target_compile_options(times PRIVATE -pedantic -Wall -Werror)
target_link_libraries(times opdock::plugin)
