# What every target of the project is built with.
add_library(moecarlo_options INTERFACE)
target_compile_features(moecarlo_options INTERFACE cxx_std_20)
target_include_directories(moecarlo_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(moecarlo_options INTERFACE MOECARLO_VERSION="${PROJECT_VERSION}")
# Fused multiply-adds would make results depend on the instruction set, and errno keeps square roots out of vectors.
target_compile_options(moecarlo_options INTERFACE -ffp-contract=off -fno-math-errno -Wall -Wextra
                       $<$<BOOL:${MOECARLO_WERROR}>:-Werror>
                       # A project that fetches this one may set no build type, and sampling is the whole job.
                       $<$<CONFIG:>:-O3>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  target_compile_options(moecarlo_options INTERFACE -Wno-restrict)  # GCC bug 105651, on std::string's operator+
endif()
if(MOECARLO_ASSERTIONS)
  target_compile_definitions(moecarlo_options INTERFACE _GLIBCXX_ASSERTIONS)
endif()
if(MOECARLO_SANITIZE)
  target_compile_options(moecarlo_options INTERFACE -fsanitize=${MOECARLO_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(moecarlo_options INTERFACE -fsanitize=${MOECARLO_SANITIZE})
endif()

set(CMAKE_OPTIMIZE_DEPENDENCIES ON)  # so that Make compiles the layers side by side
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# Installed programs find libraries outside the system's folders, as conda's are.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# Compiles a target's sources as one unit, since most of a build's time, and of clang-tidy's, goes to the same headers.
function(moecarlo_unify target)
  get_target_property(apart ${target} SOURCES)
  # Highway includes these again for each instruction set, and doctest's main.cpp has its header with other macros.
  list(FILTER apart INCLUDE REGEX "(/simd/.*kernels|/store/codec|/tests/main)\\.cpp$")
  set_source_files_properties(${apart} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${MOECARLO_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# A release is built at -O3 only where the time goes. Elsewhere that takes up to three times as long to compile.
function(moecarlo_optimise target level)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:${level}>)
endfunction()

add_custom_target(moecarlo_check_layers VERBATIM COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P
                  ${CMAKE_CURRENT_LIST_DIR}/check_layers.cmake)

# A layer is a static library of every source file in its folder.
function(moecarlo_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/interface\\.cpp$")
  add_library(moecarlo_${name} STATIC ${sources})
  target_link_libraries(moecarlo_${name} PUBLIC moecarlo_options ${ARGN})
  add_dependencies(moecarlo_${name} moecarlo_check_layers)
  moecarlo_unify(moecarlo_${name})
endfunction()
