#pragma once

#include <vector>

#include "io/config/keys/row.hpp"

namespace moecarlo {

struct GpuValues {
  double usual;
  double least;
  double most;
  bool whole;
};

/// A value for each GPU, from a key's text such as "0-3:0,7:96". Empty if all have the usual one, as under "none".
std::vector<double> parse_gpu_list(const Row& row, Field key, int gpus, const GpuValues& values);

}  // namespace moecarlo
