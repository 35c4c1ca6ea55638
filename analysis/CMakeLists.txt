moecarlo_layer(analysis moecarlo_sim)
