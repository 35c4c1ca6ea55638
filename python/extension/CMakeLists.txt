find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 2.10 CONFIG REQUIRED)

pybind11_add_module(moecarlo_extension NO_EXTRAS engine.cpp)
target_link_libraries(moecarlo_extension PRIVATE moecarlo_sweep)
moecarlo_optimise(moecarlo_extension -O1)
set_target_properties(moecarlo_extension PROPERTIES OUTPUT_NAME _engine)
if(NOT SKBUILD)
  # Beside the package's sources, so that it is found with PYTHONPATH=python.
  set_target_properties(moecarlo_extension PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/moecarlo)
endif()
