#include <zip.h>

#include "io/formats/containers/containers.hpp"
#include "io/formats/containers/pickle.hpp"
#include "io/formats/text/files.hpp"
#include "io/formats/text/words.hpp"
#include "sim/error.hpp"

namespace moecarlo {
namespace {

class Archive {
 public:
  /// Takes the source that `make` returns.
  explicit Archive(const std::function<zip_source_t*(zip_error_t*)>& make) : archive_(nullptr, zip_discard) {
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t* source = make(&error);
    if (source != nullptr) archive_.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
    const std::string reason = archive_ ? "" : zip_error_strerror(&error);
    zip_error_fini(&error);
    if (archive_) return;
    zip_source_free(source);
    refuse("it starts as a zip file (.pt or .npz) but is damaged or cut short: {}", reason);
  }

  [[nodiscard]] std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
      if (const char* name = zip_get_name(archive_.get(), i, 0)) all.emplace_back(name);
    }
    return all;
  }

  Buffer read(const std::string& name) {
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen(archive_.get(), name.c_str(), 0),
                                                                 zip_fclose);
    if (!file) refuse("cannot read its member {}: {}", quote(name), zip_strerror(archive_.get()));
    Buffer bytes;
    for (zip_int64_t got = 1; got > 0;) {
      const size_t before = bytes.size();
      const size_t piece = std::clamp<size_t>(before, 4096, size_t{1} << 20U);
      got = zip_fread(file.get(), bytes.extend(piece), piece);
      if (got < 0) refuse("its member {} is damaged: {}", quote(name), zip_file_strerror(file.get()));
      bytes.resize(before + got);
      if ((unpacked_ += got) > kLargeFileBytes) refuse("it unpacks to more than {} GiB", kLargeFileBytes >> 30U);
    }
    bytes.shrink_to_fit();
    return bytes;
  }

 private:
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive_;
  size_t unpacked_ = 0;
};

Contents read_torch(Archive& archive, const std::string& folder, bool states_order) {
  const bool big_endian = states_order && archive.read(folder + "byteorder").view() == "big";
  std::map<std::string, std::shared_ptr<Buffer>> storages;
  Contents contents = parse_pickle(archive.read(folder + "data.pkl").view(), [&](const std::string& key) {
    auto& storage = storages[key];
    if (!storage) storage = std::make_shared<Buffer>(archive.read(folder + "data/" + key));
    return storage;
  });
  for (Array& array : contents.arrays) {
    if (big_endian && std::ranges::any_of(storages, [&](auto& one) { return one.second == array.data; }))
      array.big_endian = true;
  }
  return contents;
}

Contents read_members(Archive archive) {
  const auto names = archive.names();
  for (const std::string& name : names) {
    const std::string folder = name.substr(0, name.find('/') + 1);
    if (name == folder + "data.pkl")
      return read_torch(archive, folder, std::ranges::count(names, folder + "byteorder") > 0);
  }
  Contents contents;
  for (const std::string& name : names) {
    if (!name.ends_with(".npy")) continue;
    Array array =
        located(printable(name), [&] { return parse_npy(archive.read(name), name.substr(0, name.size() - 4)); });
    if (array.problem.empty() && array.size() == 1) contents.numbers[array.name] = array.at(0);
    contents.arrays.push_back(std::move(array));
  }
  if (contents.arrays.empty()) {
    refuse("it is a zip file with neither data.pkl (.pt) nor .npy members (.npz); save a spreadsheet as CSV");
  }
  return contents;
}

}  // namespace

Contents parse_zip(Buffer bytes) {
  return read_members(
      Archive([&](zip_error_t* error) { return zip_source_buffer_create(bytes.data(), bytes.size(), 0, error); }));
}

Contents read_zip(const fs::path& path) {
  if (is_gzipped(path)) return parse_zip(read_bytes(path, kLargeFileBytes));
  return read_members(
      Archive([&](zip_error_t* error) { return zip_source_file_create(path.c_str(), 0, 0, error); }));
}

}  // namespace moecarlo
