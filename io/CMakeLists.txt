moecarlo_layer(io moecarlo_analysis HDF5::HDF5 ${HDF5_HL_LIBRARIES} nlohmann_json::nlohmann_json ZLIB::ZLIB
               PkgConfig::MOECARLO_FORMATS)
target_include_directories(moecarlo_io SYSTEM PRIVATE ${MOECARLO_TOML_INCLUDE} ${MOECARLO_XXHASH_INCLUDE})
moecarlo_optimise(moecarlo_io -O2)  # at -O1 a large trace takes a third longer to read
set_source_files_properties(store/codec.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
if(MOECARLO_FUZZ)
  target_compile_options(moecarlo_io PRIVATE -fsanitize=fuzzer-no-link)
endif()

# The presets are compiled in, so that they work wherever the program is installed or moved.
set(preset_rows "")
set(kinds model hardware baseline kernels)
set(folders models hardware baselines kernels)
foreach(kind folder IN ZIP_LISTS kinds folders)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/${folder}/*.toml
       ${PROJECT_SOURCE_DIR}/configs/${folder}/*.csv)
  foreach(file IN LISTS files)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    cmake_path(GET file STEM LAST_ONLY name)
    file(READ ${file} text)
    string(APPEND preset_rows "      {\"${kind}\", \"${name}\", R\"preset(${text})preset\"},\n")
  endforeach()
endforeach()
configure_file(config/presets/embedded.cpp.in embedded_presets.cpp @ONLY)
target_sources(moecarlo_io PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_presets.cpp)
