find_package(doctest CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS main.cpp sim/*.cpp analysis/*.cpp io/*.cpp sweep/*.cpp)
add_executable(moecarlo_tests ${sources})
target_link_libraries(moecarlo_tests PRIVATE moecarlo_sweep doctest::doctest)
moecarlo_unify(moecarlo_tests)
moecarlo_optimise(moecarlo_tests -O1)
# The statistical tests draw a tenth as much under a sanitizer, which is there to find other faults.
string(COMPARE NOTEQUAL "${MOECARLO_SANITIZE}" "" quick)
target_compile_definitions(moecarlo_tests PRIVATE MOECARLO_QUICK=${quick})
foreach(suite sim analysis io sweep)
  add_test(NAME ${suite} COMMAND moecarlo_tests --source-file=*/tests/${suite}/*)
endforeach()

# Without libFuzzer the target replays the files that it is given, so it is always built.
add_executable(moecarlo_fuzz fuzz/parsers.cpp)
target_link_libraries(moecarlo_fuzz PRIVATE moecarlo_io)
moecarlo_optimise(moecarlo_fuzz -O0)
if(MOECARLO_FUZZ)
  target_link_options(moecarlo_fuzz PRIVATE -fsanitize=fuzzer)
else()
  target_sources(moecarlo_fuzz PRIVATE fuzz/replay.cpp)
endif()

# Preloaded by the tests of a full disk.
add_library(moecarlo_full_disk MODULE support/full_disk.cpp)
target_compile_features(moecarlo_full_disk PRIVATE cxx_std_20)
target_link_libraries(moecarlo_full_disk PRIVATE ${CMAKE_DL_LIBS})
