#pragma once

#include <hdf5.h>

#include <filesystem>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sim/error.hpp"

// A thin layer over HDF5's C interface. Hold `lock()` around every use.
namespace moecarlo::h5 {

/// A failure inside the library, with its own account of it.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

std::unique_lock<std::recursive_mutex> lock();

[[noreturn]] void fail();
template <class Status>
Status check(Status status) {
  if (status < 0) fail();
  return status;
}

/// Owns an identifier of any kind.
class Handle {
 public:
  Handle() = default;
  explicit Handle(hid_t id) : id_(check(id)) {}
  Handle(Handle&& other) noexcept { *this = std::move(other); }
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle();

  // NOLINTNEXTLINE(google-explicit-constructor): passed straight to the C interface
  operator hid_t() const { return id_; }
  /// Closes now, and throws if data could not be written.
  void close();

 private:
  hid_t id_ = -1;
};

/// In the 1.8 format, with no time stamps, so that any reader opens it and equal runs give equal files.
Handle create_file(const std::filesystem::path& path);
Handle open_file(const std::filesystem::path& path);
/// A group keeps its members and attributes in its header, which is small and quick for a point's. `many` members
/// get an index, since HDF5 goes over the whole header again for each that is added.
Handle create_group(hid_t parent, const std::string& name, bool many = false);
Handle open(hid_t parent, const std::string& name);
bool exists(hid_t group, const std::string& name);
/// Gives an open object a further name.
void link(hid_t object, hid_t group, const std::string& name);
/// Hard links only, so that a file cannot lead to another.
std::vector<std::string> member_names(hid_t group);
/// The others: soft and external links.
std::vector<std::string> link_names(hid_t group);
std::vector<std::string> attribute_names(hid_t object);

/// kInHeader is for a small dataset, which the checksum of its own header then covers.
enum class Filters : uint8_t { kNone, kInHeader, kChecksum, kPackedAndChecksum };
/// With filters, a chunk holds `chunk_rows` of the first axis and all of the others.
Handle create_dataset(hid_t parent, const std::string& name, hid_t type, std::span<const hsize_t> shape,
                      Filters filters, hsize_t chunk_rows);
std::vector<hsize_t> shape_of(hid_t dataset);
/// It stays open.
hid_t text_type();

void write_attribute(hid_t object, const std::string& name, hid_t type, const void* value);
/// Variable-length UTF-8, which Python reads as str.
void write_text(hid_t object, const std::string& name, const std::string& text);
/// Fixed-length text, which lies in the object's header and so, unlike the other kind, has a checksum. Long text
/// may be kept elsewhere, so it gets its CRC-32 in the attribute NAME_crc32.
void write_checked_text(hid_t object, const std::string& name, const std::string& text);
std::string read_checked_text(hid_t object, const std::string& name);
void write_words(hid_t object, const std::string& name, std::span<const uint32_t> words);
/// Empty if the attribute is not there.
std::vector<uint32_t> read_words(hid_t object, const std::string& name);
/// Nothing unless the attribute is there and is one number.
std::optional<double> read_number(hid_t object, const std::string& name);

/// A dimension scale. H5DSattach_scale rewrites a scale's list of users at every call, which takes quadratic time
/// when many points share it; this writes the list once.
class Scale {
 public:
  explicit Scale(Handle dataset);
  /// Attaches a scale to each of a dataset's axes.
  static void attach(hid_t dataset, std::span<Scale* const> scales);
  /// Writes the list of users, and closes it.
  void finish();

  [[nodiscard]] hid_t dataset() const { return dataset_; }
  [[nodiscard]] hobj_ref_t address() const { return address_; }
  [[nodiscard]] size_t users() const { return users_.size(); }

 private:
  struct User {
    hobj_ref_t dataset;
    int dimension;
  };
  Handle dataset_;
  hobj_ref_t address_{};
  std::vector<User> users_;
};

}  // namespace moecarlo::h5
