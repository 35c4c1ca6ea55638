#pragma once

#include <filesystem>

namespace moecarlo {

/// A regular file with the contents of `path`: itself, or for a pipe a nameless copy that lasts as long as the
/// process, since inputs are read more than once. `-` is the standard input. Refuses a folder, a device, a pipe
/// that nothing writes to, and one that brings more than `limit` bytes.
std::filesystem::path regular_file(const std::filesystem::path& path, size_t limit);

/// From now on the file's bare name stands for it, wherever it lies. That is how an array from Python, saved in a
/// temporary folder under its digest, comes to be known by the digest alone.
void read_by_bare_name(const std::filesystem::path& file);

}  // namespace moecarlo
