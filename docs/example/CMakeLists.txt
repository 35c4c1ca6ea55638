cmake_minimum_required(VERSION 3.22)
project(moecarlo_example CXX)

# Uses an installed moecarlo, or with -DMOECARLO_URL=<git URL> fetches and builds one.
if(MOECARLO_URL)
  include(FetchContent)
  FetchContent_Declare(moecarlo GIT_REPOSITORY ${MOECARLO_URL} GIT_TAG main)
  FetchContent_MakeAvailable(moecarlo)
else()
  find_package(moecarlo REQUIRED)
endif()

add_executable(example example.cpp)
target_link_libraries(example PRIVATE moecarlo::moecarlo)
