moecarlo_layer(sim Boost::headers Eigen3::Eigen TBB::tbb hwy::hwy fmt::fmt Threads::Threads)
if(MOECARLO_SANITIZE)
  # UBSan's checks keep the inlined vectors out of registers, and Clang then takes over ten minutes on this file.
  set_source_files_properties(simd/kernels.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=undefined)
else()
  # Checking their indexes would slow sampling by a tenth. The sanitize preset still checks them.
  set_source_files_properties(simd/kernels.cpp simd/weight_kernels.cpp PROPERTIES COMPILE_OPTIONS -U_GLIBCXX_ASSERTIONS)
endif()
# The sanitize preset optimises only the numerical layers; elsewhere that takes longer than it saves.
target_compile_options(moecarlo_sim PRIVATE $<$<CONFIG:Sanitize>:-O1>)
