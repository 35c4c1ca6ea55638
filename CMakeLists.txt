cmake_minimum_required(VERSION 3.22)
project(moecarlo VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Predicts GPU load imbalance in mixture-of-experts serving, and what it costs")

option(MOECARLO_TESTS "Build the tests" OFF)
option(MOECARLO_BENCH "Build the benchmarks" OFF)
option(MOECARLO_FUZZ "Link the fuzz targets with libFuzzer (needs Clang)" OFF)
option(MOECARLO_WERROR "Make warnings errors" OFF)
option(MOECARLO_UNITY "Compile each folder as one unit" ON)
set(MOECARLO_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/options.cmake)

# Dependencies run one way: sim <- analysis <- io <- sweep <- cli.
add_subdirectory(sim)
add_subdirectory(analysis)
add_subdirectory(io)
add_subdirectory(sweep)
add_subdirectory(cli)

if(MOECARLO_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(MOECARLO_BENCH)
  add_subdirectory(bench)
endif()
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()
