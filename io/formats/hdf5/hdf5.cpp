#include "io/formats/hdf5/hdf5.hpp"

#include <zlib.h>

#include <algorithm>
#include <utility>

#include "io/formats/text/words.hpp"

namespace moecarlo::h5 {
namespace {

Handle untimed(hid_t list_class) {
  Handle list(H5Pcreate(list_class));
  check(H5Pset_obj_track_times(list, false));
  return list;
}

Handle access_list() {
  Handle list(H5Pcreate(H5P_FILE_ACCESS));
  // Published files never change, so locks would only get in a notebook's way.
  check(H5Pset_file_locking(list, false, true));
  // The cache's sizes are of objects on the disk, which take many times as much memory; left alone it grows with
  // the file.
  H5AC_cache_config_t cache{};
  cache.version = H5AC__CURR_CACHE_CONFIG_VERSION;
  check(H5Pget_mdc_config(list, &cache));
  cache.set_initial_size = true;
  cache.initial_size = cache.min_size = cache.max_size = size_t{128} << 10U;
  check(H5Pset_mdc_config(list, &cache));
  return list;
}

void write_list(hid_t object, const char* name, hid_t type, hsize_t count, const void* values) {
  const Handle space(H5Screate_simple(1, &count, nullptr));
  check(H5Awrite(Handle(H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT)), type, values));
}

std::vector<std::string> names_of_links(hid_t group, bool hard) {
  using Search = std::pair<bool, std::vector<std::string>>;
  Search search{hard, {}};
  const auto add = [](hid_t /*group*/, const char* name, const H5L_info_t* link, void* found) {
    auto& [wanted, names] = *static_cast<Search*>(found);
    if ((link->type == H5L_TYPE_HARD) == wanted) names.emplace_back(name);
    return 0;
  };
  // In the file's own order: for a sorted one, HDF5 1.10 builds a table that it frees wrongly if the file is
  // damaged.
  check(H5Literate(group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, add, &search));
  std::ranges::sort(search.second);
  return search.second;
}

uint32_t crc_of(std::string_view text) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size());
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock() {
  static std::recursive_mutex mutex;
  std::unique_lock held(mutex);
  // The library's own clean-up at exit crashes on a file that could not be closed, as after a full disk.
  [[maybe_unused]] static const herr_t started = H5dont_atexit();
  [[maybe_unused]] thread_local const herr_t quiet = H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return held;
}

void fail() {
  std::string reason;
  const auto innermost = [](unsigned depth, const H5E_error2_t* error, void* text) {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, innermost, &reason);
  constexpr std::string_view kSystemText = "error message = '";
  if (const size_t at = reason.find(kSystemText); at != std::string::npos) {
    reason.erase(0, at + kSystemText.size());
    reason = reason.substr(0, reason.find('\''));
  }
  throw Error(reason.empty() ? "HDF5 failed" : shorten(reason));
}

Handle::~Handle() {
  if (id_ < 0) return;
  const auto held = lock();
  H5Idec_ref(id_);
}

void Handle::close() { check(H5Idec_ref(std::exchange(id_, -1))); }

Handle create_file(const std::filesystem::path& path) {
  const Handle access = access_list();
  check(H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18));
  const Handle creation = untimed(H5P_FILE_CREATE);
  // Small nodes in the chunk index, since most datasets have few chunks and a node is written whole.
  check(H5Pset_istore_k(creation, 4));
  return Handle(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, creation, access));
}

Handle open_file(const std::filesystem::path& path) {
  return Handle(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access_list()));
}

Handle create_group(hid_t parent, const std::string& name, bool many) {
  constexpr unsigned kMostInHeader = 128;
  const Handle creation = untimed(H5P_GROUP_CREATE);
  if (!many) check(H5Pset_link_phase_change(creation, kMostInHeader, kMostInHeader));
  check(H5Pset_attr_phase_change(creation, kMostInHeader, kMostInHeader));
  return Handle(H5Gcreate2(parent, name.c_str(), H5P_DEFAULT, creation, H5P_DEFAULT));
}

Handle open(hid_t parent, const std::string& name) { return Handle(H5Oopen(parent, name.c_str(), H5P_DEFAULT)); }

bool exists(hid_t group, const std::string& name) { return check(H5Lexists(group, name.c_str(), H5P_DEFAULT)) > 0; }

void link(hid_t object, hid_t group, const std::string& name) {
  check(H5Olink(object, group, name.c_str(), H5P_DEFAULT, H5P_DEFAULT));
}

std::vector<std::string> member_names(hid_t group) { return names_of_links(group, true); }

std::vector<std::string> link_names(hid_t group) { return names_of_links(group, false); }

std::vector<std::string> attribute_names(hid_t object) {
  std::vector<std::string> names;
  const auto add = [](hid_t /*object*/, const char* name, const H5A_info_t* /*info*/, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(name);
    return 0;
  };
  check(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, add, &names));
  return names;
}

Handle create_dataset(hid_t parent, const std::string& name, hid_t type, std::span<const hsize_t> shape,
                      Filters filters, hsize_t chunk_rows) {
  const int rank = static_cast<int>(shape.size());
  const Handle creation = untimed(H5P_DATASET_CREATE);
  if (filters == Filters::kInHeader) {
    check(H5Pset_layout(creation, H5D_COMPACT));
  } else if (filters != Filters::kNone && shape[0] > 0) {
    std::vector<hsize_t> chunk(shape.begin(), shape.end());
    chunk[0] = std::min(chunk_rows, shape[0]);
    check(H5Pset_chunk(creation, rank, chunk.data()));
    if (filters == Filters::kPackedAndChecksum) {
      // With a fill value, the filter would keep a code for it.
      check(H5Pset_fill_value(creation, type, nullptr));
      check(H5Pset_scaleoffset(creation, H5Z_SO_INT, H5Z_SO_INT_MINBITS_DEFAULT));
    }
    check(H5Pset_fletcher32(creation));
  }
  const Handle space(H5Screate_simple(rank, shape.data(), nullptr));
  return Handle(H5Dcreate2(parent, name.c_str(), type, space, H5P_DEFAULT, creation, H5P_DEFAULT));
}

std::vector<hsize_t> shape_of(hid_t dataset) {
  const Handle space(H5Dget_space(dataset));
  std::vector<hsize_t> shape(check(H5Sget_simple_extent_ndims(space)));
  check(H5Sget_simple_extent_dims(space, shape.data(), nullptr));
  return shape;
}

hid_t text_type() {
  static const hid_t type = [] {
    const hid_t made = check(H5Tcopy(H5T_C_S1));
    check(H5Tset_size(made, H5T_VARIABLE));
    check(H5Tset_cset(made, H5T_CSET_UTF8));
    return made;
  }();
  return type;
}

void write_attribute(hid_t object, const std::string& name, hid_t type, const void* value) {
  static const hid_t scalar = check(H5Screate(H5S_SCALAR));
  check(H5Awrite(Handle(H5Acreate2(object, name.c_str(), type, scalar, H5P_DEFAULT, H5P_DEFAULT)), type, value));
}

void write_text(hid_t object, const std::string& name, const std::string& text) {
  const std::string valid = valid_utf8(text);
  const char* characters = valid.c_str();
  write_attribute(object, name, text_type(), static_cast<const void*>(&characters));
}

void write_checked_text(hid_t object, const std::string& name, const std::string& text) {
  const Handle type(H5Tcopy(H5T_C_S1));
  check(H5Tset_size(type, text.size() + 1));
  check(H5Tset_cset(type, H5T_CSET_UTF8));
  write_attribute(object, name, type, text.c_str());
  constexpr size_t kSurelyCovered = 4000;  // HDF5's heap of attributes has no checksum for one above 4 KiB
  if (text.size() > kSurelyCovered) write_words(object, name + "_crc32", std::array{crc_of(text)});
}

std::string read_checked_text(hid_t object, const std::string& name) {
  const Handle attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT));
  const Handle type(H5Aget_type(attribute));
  if (H5Tget_class(type) != H5T_STRING || H5Tis_variable_str(type) != 0 ||
      H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))) != 1) {
    throw Error(fmt::format("the attribute {} has the wrong type", name));
  }
  std::string text(H5Tget_size(type), '\0');
  check(H5Aread(attribute, type, text.data()));
  text = text.substr(0, text.find('\0'));
  if (const auto crc = read_words(object, name + "_crc32"); !crc.empty() && crc.front() != crc_of(text))
    throw Error(fmt::format("the checksum of {} does not match", name));
  return text;
}

void write_words(hid_t object, const std::string& name, std::span<const uint32_t> words) {
  write_list(object, name.c_str(), H5T_NATIVE_UINT32, words.size(), words.data());
}

std::vector<uint32_t> read_words(hid_t object, const std::string& name) {
  if (check(H5Aexists(object, name.c_str())) == 0) return {};
  const Handle attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT));
  std::vector<uint32_t> words(check(H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute)))));
  if (!words.empty()) check(H5Aread(attribute, H5T_NATIVE_UINT32, words.data()));
  return words;
}

std::optional<double> read_number(hid_t object, const std::string& name) {
  if (check(H5Aexists(object, name.c_str())) == 0) return std::nullopt;
  const Handle attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT));
  const H5T_class_t kind = H5Tget_class(Handle(H5Aget_type(attribute)));
  const bool single = H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))) == 1;
  if ((kind != H5T_INTEGER && kind != H5T_FLOAT) || !single) return std::nullopt;
  double value = 0;
  check(H5Aread(attribute, H5T_NATIVE_DOUBLE, &value));
  return value;
}

Scale::Scale(Handle dataset) : dataset_(std::move(dataset)) {
  check(H5Rcreate(&address_, dataset_, ".", H5R_OBJECT, -1));
}

void Scale::attach(hid_t dataset, std::span<Scale* const> scales) {
  static const hid_t list_type = check(H5Tvlen_create(H5T_STD_REF_OBJ));
  hobj_ref_t user{};
  check(H5Rcreate(&user, dataset, ".", H5R_OBJECT, -1));
  std::vector<hvl_t> lists;
  for (Scale* scale : scales) {
    scale->users_.push_back({user, static_cast<int>(lists.size())});
    lists.push_back({1, &scale->address_});
  }
  write_list(dataset, "DIMENSION_LIST", list_type, lists.size(), lists.data());
}

void Scale::finish() {
  const Handle type(H5Tcreate(H5T_COMPOUND, sizeof(User)));
  check(H5Tinsert(type, "dataset", offsetof(User, dataset), H5T_STD_REF_OBJ));
  check(H5Tinsert(type, "dimension", offsetof(User, dimension), H5T_NATIVE_INT));
  if (!users_.empty()) write_list(dataset_, "REFERENCE_LIST", type, users_.size(), users_.data());
  dataset_.close();
}

}  // namespace moecarlo::h5
