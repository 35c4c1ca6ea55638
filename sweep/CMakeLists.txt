moecarlo_layer(sweep moecarlo_io)
moecarlo_optimise(moecarlo_sweep -O1)

# The installed library. It is shared, so that its users need none of the dependencies' headers.
add_library(moecarlo SHARED interface.cpp)
add_library(moecarlo::moecarlo ALIAS moecarlo)
target_link_libraries(moecarlo PRIVATE moecarlo_sweep)
moecarlo_optimise(moecarlo -O1)
target_include_directories(moecarlo PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
set_target_properties(moecarlo PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
