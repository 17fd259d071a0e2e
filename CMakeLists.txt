cmake_minimum_required(VERSION 3.21...4.1)
project(kernridge VERSION 0.1.0 LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(KERNRIDGE_VARIANTS "" CACHE STRING
    "Instruction sets to build, from baseline, avx2, avx512 and neon; empty picks for you")
option(KERNRIDGE_OPENMP "Use OpenMP where the compiler has it" ON)
option(KERNRIDGE_WERROR "Treat compiler warnings as errors" OFF)
option(KERNRIDGE_BENCHMARKS "Build the C++ benchmarks (needs Google Benchmark)" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(cmake/Dependencies.cmake)
include(cmake/Variants.cmake)

add_subdirectory(cpp/kernridge)
if(SKBUILD)
  add_subdirectory(cpp/bindings)
endif()
if(KERNRIDGE_BENCHMARKS)
  add_subdirectory(bench/cpp)
endif()
