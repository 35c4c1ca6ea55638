#pragma once

#include <filesystem>

namespace moecarlo {

/// A regular file with the contents of `path`: itself, or for a pipe a nameless copy that lasts as long as the
/// process, since inputs are read more than once. `-` is the standard input. Refuses a folder, a device, a pipe
/// that nothing writes to, and one that brings more than `limit` bytes.
std::filesystem::path regular_file(const std::filesystem::path& path, size_t limit);

}  // namespace moecarlo
