#pragma once

#include <functional>

#include "io/formats/containers/array.hpp"

namespace moecarlo {

using StorageLoader = std::function<std::shared_ptr<Buffer>(const std::string& key)>;

/// Reads the pickle of a PyTorch file as data: dicts, lists, tuples, numbers, strings, tensors and NumPy
/// values. Nothing is imported or run: any other object is passed over, and named in a notice.
Contents parse_pickle(std::string_view bytes, const StorageLoader& load_storage);

}  // namespace moecarlo
