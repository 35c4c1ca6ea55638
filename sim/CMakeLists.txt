moecarlo_layer(sim Boost::headers Eigen3::Eigen TBB::tbb hwy::hwy fmt::fmt Threads::Threads)
if(MOECARLO_SANITIZE)
  # UBSan's checks keep the inlined vectors out of registers, and Clang then takes over ten minutes on this file.
  set_source_files_properties(simd/kernels.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=undefined)
endif()
# The sanitize preset optimises only the numerical layers; elsewhere that takes longer than it saves.
target_compile_options(moecarlo_sim PRIVATE $<$<CONFIG:Sanitize>:-O1>)
