moecarlo_layer(analysis moecarlo_sim)
target_compile_options(moecarlo_analysis PRIVATE $<$<CONFIG:Sanitize>:-O1>)  # as in sim
