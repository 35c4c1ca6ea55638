find_package(benchmark CONFIG REQUIRED)
add_executable(moecarlo_bench cases.cpp)
target_link_libraries(moecarlo_bench PRIVATE moecarlo_sweep benchmark::benchmark)
moecarlo_optimise(moecarlo_bench -O1)
