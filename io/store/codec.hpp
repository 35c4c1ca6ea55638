#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>

// Chunks exactly as HDF5's built-in filters leave them: scale-offset for integers, then Fletcher-32. Workers make
// and read them here, outside the library's one lock, and any HDF5 reader undoes them.
namespace moecarlo {

/// Stored data that fails a check.
class DamagedData : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A chunk of `capacity` values, of which these are the first. Integers are stored as their distance from the
/// lowest, in as few bits as the highest needs.
std::string encode_chunk(std::span<const int32_t> values, size_t capacity);
std::string encode_chunk(std::span<const double> values, size_t capacity);

/// The Fletcher-32 sum that a chunk ends with.
uint32_t checksum_of(std::string_view chunk);

/// Reads the first values of a chunk, after checking all of it.
void decode_chunk(std::string_view chunk, std::span<int32_t> values);
void decode_chunk(std::string_view chunk, std::span<double> values);

}  // namespace moecarlo
