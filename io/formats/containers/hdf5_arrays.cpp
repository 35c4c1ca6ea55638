#include "io/formats/containers/containers.hpp"
#include "io/formats/hdf5/hdf5.hpp"
#include "io/formats/text/files.hpp"
#include "io/formats/text/words.hpp"

namespace moecarlo {
namespace {

std::optional<std::pair<Dtype, hid_t>> element_type(hid_t dataset) {
  const h5::Handle type(H5Dget_type(dataset));
  if (H5Tget_class(type) == H5T_FLOAT) return std::pair(Dtype::kF64, H5T_NATIVE_DOUBLE);
  if (H5Tget_class(type) != H5T_INTEGER) return std::nullopt;
  const bool is_signed = H5Tget_sign(type) != H5T_SGN_NONE;
  const size_t size = H5Tget_size(type);
  if (size == 1)
    return is_signed ? std::pair(Dtype::kI8, H5T_NATIVE_INT8) : std::pair(Dtype::kU8, H5T_NATIVE_UINT8);
  if (size == 2)
    return is_signed ? std::pair(Dtype::kI16, H5T_NATIVE_INT16) : std::pair(Dtype::kU16, H5T_NATIVE_UINT16);
  return size == 4 && is_signed ? std::pair(Dtype::kI32, H5T_NATIVE_INT32)
                                : std::pair(Dtype::kI64, H5T_NATIVE_INT64);
}

void read_dataset(hid_t dataset, const std::string& name, uintmax_t file_bytes, Contents& contents) {
  constexpr double kBestCompression = 2000;
  const auto type = element_type(dataset);
  if (!type || H5Sget_simple_extent_npoints(h5::Handle(H5Dget_space(dataset))) == 0) return;
  const auto dimensions = h5::shape_of(dataset);
  const std::vector<int64_t> shape(dimensions.begin(), dimensions.end());
  const auto bytes =
      static_cast<size_t>(located(quote(name), [&] { return element_count(shape); }) * size_of(type->first));
  const auto stored = static_cast<double>(std::min<uintmax_t>(H5Dget_storage_size(dataset), file_bytes));
  if (bytes > kLargeFileBytes || static_cast<double>(bytes) > kBestCompression * stored + 1e6 ||
      H5Pget_external_count(h5::Handle(H5Dget_create_plist(dataset))) != 0) {
    refuse("{} claims a shape of {} bytes, and the file holds {:.0f} of them", quote(name), bytes, stored);
  }
  const auto data = std::make_shared<Buffer>();
  h5::check(H5Dread(dataset, type->second, H5S_ALL, H5S_ALL, H5P_DEFAULT, data->extend(bytes)));
  contents.arrays.push_back(Array::dense(name, shape, type->first, data));
  if (contents.arrays.back().size() == 1) contents.numbers[name] = contents.arrays.back().at(0);
}

void read_attributes(hid_t object, const std::string& prefix, Contents& contents) {
  for (const std::string& name : h5::attribute_names(object)) {
    if (const auto number = h5::read_number(object, name)) contents.numbers[prefix + name] = *number;
  }
}

void read_group(hid_t group, const std::string& prefix, uintmax_t file_bytes, int& budget, Contents& contents) {
  read_attributes(group, prefix, contents);
  for (const std::string& name : h5::member_names(group)) {
    if (--budget < 0 || std::ranges::count(prefix, '/') > 16)
      refuse("it has too many members, or its groups form a loop");
    const h5::Handle object = h5::open(group, name);
    if (H5Iget_type(object) == H5I_GROUP) read_group(object, prefix + name + "/", file_bytes, budget, contents);
    if (H5Iget_type(object) != H5I_DATASET) continue;
    read_attributes(object, prefix + name + "/", contents);
    read_dataset(object, prefix + name, file_bytes, contents);
  }
}

}  // namespace

Contents read_hdf5(const fs::path& path) {
  const auto lock = h5::lock();
  try {
    const h5::Handle file = h5::open_file(path);
    if (H5Aexists(file, "format_version") > 0 && H5Aexists(file, "provenance") > 0) {
      refuse("it is a moecarlo result file; read it with `moecarlo analyze`");
    }
    Contents contents;
    int budget = 200'000;
    read_group(h5::open(file, "/"), "", fs::file_size(path), budget, contents);
    return contents;
  } catch (const h5::Error& error) {
    refuse("it is an HDF5 file that is damaged or cut short: {}", error.what());
  }
}

}  // namespace moecarlo
