#pragma once

#include "io/keys/settings.hpp"
#include "sweep/run/execute.hpp"

namespace moecarlo {

/// Prices a result file's samples under new time keys; lists multiply its points. Only a baseline's own
/// configuration is ever sampled, and only if the file lacks it.
Study reprice(const std::filesystem::path& result, const Settings& time_keys, Inputs& inputs, Execution how);

}  // namespace moecarlo
