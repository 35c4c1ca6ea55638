#pragma once

#include <filesystem>
#include <optional>

#include "io/formats/containers/array.hpp"

// Readers that turn a file into named arrays. They know formats, and nothing of experts or layers.
namespace moecarlo {

/// Tells the format from the contents, never from the name.
Contents read_container(const std::filesystem::path& path);
/// Whether a file that starts so is in one of the formats that are not text.
bool is_binary_container(std::string_view start);
/// Any format but HDF5.
Contents parse_container(Buffer bytes);

/// NumPy's data from `offset` to the end. `type` is such as "<i8"; one that is not a number gives an array with a
/// problem.
Array array_of_numpy(std::string name, std::string_view type, std::vector<int64_t> shape, bool by_columns,
                     Buffer bytes, int64_t offset);
Array parse_npy(Buffer bytes, std::string name);
Contents parse_safetensors(Buffer bytes);
/// A NumPy .npz or a PyTorch .pt.
Contents parse_zip(Buffer bytes);
Contents read_zip(const std::filesystem::path& path);
Contents read_hdf5(const std::filesystem::path& path);
/// JSON or JSON Lines.
Contents parse_json_arrays(Buffer text);
/// Columns become arrays, and those with numbered headings, such as ep_0, ep_1, ..., one matrix.
Contents parse_csv_arrays(Buffer text);

/// A base64 .npy, or with `allow_raw` base64 of bare 32-bit integers. Nothing if the text is neither.
std::optional<Array> parse_base64(std::string_view text, bool allow_raw);
/// The same where the type of its integers, or its shape, may be stated beside it. Refuses data that differs.
std::optional<Array> parse_typed_base64(std::string_view text, std::string_view dtype,
                                        std::span<const double> shape);

}  // namespace moecarlo
