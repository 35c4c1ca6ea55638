#pragma once

#include "io/formats/hdf5/hdf5.hpp"

namespace moecarlo {

/// The path of a dataset, group, link or attribute in a result file that moecarlo did not write; empty if there is
/// none. Hold HDF5's lock.
std::string find_addition(hid_t file);

}  // namespace moecarlo
