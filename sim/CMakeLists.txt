moecarlo_layer(sim Boost::headers Eigen3::Eigen TBB::tbb hwy::hwy fmt::fmt Threads::Threads)
