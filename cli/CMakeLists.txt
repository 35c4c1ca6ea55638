file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(moecarlo_cli ${sources})
target_link_libraries(moecarlo_cli PRIVATE moecarlo_sweep CLI11::CLI11)
set_target_properties(moecarlo_cli PROPERTIES OUTPUT_NAME moecarlo RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
