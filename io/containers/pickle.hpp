#pragma once

#include <functional>

#include "io/containers/array.hpp"

namespace moecarlo {

using StorageLoader = std::function<std::shared_ptr<Buffer>(const std::string& key)>;

/// Reads the pickle of a PyTorch file as data: dicts, lists, tuples, numbers, strings and tensors. Nothing is
/// imported or run, and a pickle that names any other global is refused.
Contents parse_pickle(std::string_view bytes, const StorageLoader& load_storage);

}  // namespace moecarlo
