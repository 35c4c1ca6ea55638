#include "io/store/reader.hpp"

#include "io/formats/hdf5/hdf5.hpp"
#include "io/formats/text/files.hpp"
#include "io/formats/text/words.hpp"
#include "io/store/additions.hpp"
#include "io/store/codec.hpp"

namespace moecarlo {
namespace {

constexpr std::string_view kSignature = "\x89HDF";
constexpr size_t kSignatureBytes = 8;

/// Whether the dataset's chunks are as ours, which they may not be after h5repack.
bool has_our_chunks(hid_t dataset, const StoredArray& array) {
  const h5::Handle creation(H5Dget_create_plist(dataset));
  std::vector<hsize_t> chunk(array.chunk_shape.size());
  if (H5Pget_layout(creation) != H5D_CHUNKED ||
      H5Pget_chunk(creation, static_cast<int>(chunk.size()), chunk.data()) < 0)
    return false;
  std::vector<H5Z_filter_t> filters(std::max(0, H5Pget_nfilters(creation)));
  for (unsigned i = 0; i < filters.size(); ++i) {
    filters[i] = H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
  }
  const bool integer = array.info->is_integer();
  return std::ranges::equal(chunk, array.chunk_shape) &&
         H5Tequal(h5::Handle(H5Dget_type(dataset)), integer ? H5T_NATIVE_INT32 : H5T_NATIVE_DOUBLE) > 0 &&
         filters == (integer ? std::vector{H5Z_FILTER_SCALEOFFSET, H5Z_FILTER_FLETCHER32}
                             : std::vector{H5Z_FILTER_FLETCHER32});
}

template <class T>
std::string read_and_encode(hid_t dataset, hid_t type, const StoredArray& array, std::span<const hsize_t> offset) {
  std::vector<hsize_t> count = h5::shape_of(dataset);
  count[0] = std::min<hsize_t>(array.chunk_shape[0], count[0] - offset[0]);
  std::vector<T> values(array.chunk_size() / array.chunk_shape[0] * count[0]);
  const h5::Handle space(H5Dget_space(dataset));
  h5::check(H5Sselect_hyperslab(space, H5S_SELECT_SET, offset.data(), nullptr, count.data(), nullptr));
  const h5::Handle memory(H5Screate_simple(static_cast<int>(count.size()), count.data(), nullptr));
  h5::check(H5Dread(dataset, type, memory, space, H5P_DEFAULT, values.data()));
  return encode_chunk(values, array.chunk_size());
}

herr_t read_raw_chunk(hid_t dataset, const hsize_t* offset, uint32_t* skipped, std::string& bytes) {
#if H5_VERS_MAJOR >= 2
  size_t size = bytes.size();
  return H5Dread_chunk2(dataset, H5P_DEFAULT, offset, skipped, bytes.data(), &size);
#else
  return H5Dread_chunk(dataset, H5P_DEFAULT, offset, skipped, bytes.data());
#endif
}

}  // namespace

struct ResultReader::File {
  h5::Handle handle;
};

class ResultReader::Source final : public SampleSource {
 public:
  Source(hid_t file, const std::vector<Group>& groups) : file_(file), groups_(&groups) {}

  [[nodiscard]] int sampler_version() const override { return groups_->front().sampler_version; }

  [[nodiscard]] int64_t rows(const StoredArray& array) const override {
    return guarded([&] { return find(array).rows; });
  }

  [[nodiscard]] std::string chunk(const StoredArray& array, int64_t index) const override {
    return guarded([&] {
      const Dataset& dataset = find(array);
      std::vector<hsize_t> offset(array.chunk_shape.size());
      offset[0] = index * array.chunk_shape[0];
      if (std::cmp_greater_equal(offset[0], dataset.rows)) throw DamagedData("it is missing");
      if (!dataset.ours) {
        return array.info->is_integer() ? read_and_encode<int32_t>(dataset.handle, H5T_NATIVE_INT32, array, offset)
                                        : read_and_encode<double>(dataset.handle, H5T_NATIVE_DOUBLE, array, offset);
      }
      hsize_t size = 0;
      h5::check(H5Dget_chunk_storage_size(dataset.handle, offset.data(), &size));
      if (size == 0 || size > 8 * array.chunk_size() + 64) throw DamagedData("its size is wrong");
      std::string bytes(size, '\0');
      uint32_t skipped = 0;
      h5::check(read_raw_chunk(dataset.handle, offset.data(), &skipped, bytes));
      if (skipped != 0) throw DamagedData("its filters are wrong");
      if (index < std::ssize(dataset.checksums) && dataset.checksums[index] != checksum_of(bytes))
        throw DamagedData("its checksum is not the one that was written");
      return bytes;
    });
  }

 private:
  struct Dataset {
    h5::Handle handle;
    int64_t rows = 0;
    bool ours = false;
    std::vector<uint32_t> checksums;  ///< by chunk; format 1 has none
  };

  template <class Read>
  static std::invoke_result_t<Read> guarded(const Read& read) {
    const auto lock = h5::lock();
    try {
      return read();
    } catch (const h5::Error& error) {
      throw DamagedData(error.what());
    }
  }

  const Dataset& find(const StoredArray& array) const {
    const auto [entry, fresh] = datasets_.try_emplace(array.key());
    const auto group =
        array.price_id.empty() ? groups_->begin() : std::ranges::find(*groups_, array.price_id, &Group::price_id);
    if (!fresh || group == groups_->end()) return entry->second;
    Dataset& dataset = entry->second;
    dataset.handle =
        h5::open(file_, fmt::format("{}/{}{}", group->path, array.stage > 0 ? "drafter/" : "", array.info->name));
    const auto shape = h5::shape_of(dataset.handle);
    if (shape.size() != array.chunk_shape.size() ||
        !std::equal(shape.begin() + 1, shape.end(), array.chunk_shape.begin() + 1)) {
      throw DamagedData(fmt::format("{} has the wrong shape", array.info->name));
    }
    dataset.rows = static_cast<int64_t>(shape[0]);
    dataset.ours = has_our_chunks(dataset.handle, array);
    dataset.checksums = h5::read_words(dataset.handle, "checksums");
    return dataset;
  }

  hid_t file_;
  const std::vector<Group>* groups_;
  mutable std::unordered_map<std::string, Dataset> datasets_;  ///< under HDF5's lock
};

bool is_result_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) &&
         read_bytes(path, kSignatureBytes, true).view().starts_with(kSignature);
}

ResultReader::ResultReader(const fs::path& path) : path_(path), file_(std::make_unique<File>()) {
  const auto foreign = [&] { refuse("{} is not a moecarlo result file", quote(path.string())); };
  if (!read_bytes(path, kSignatureBytes, true).view().starts_with(kSignature)) foreign();
  const auto lock = h5::lock();
  try {
    file_->handle = h5::open_file(path);
    const hid_t file = file_->handle;
    const auto version = h5::read_number(file, "format_version");
    if (!version || h5::check(H5Aexists(file, "format")) == 0) foreign();
    if (*version > kFormatVersion) {
      refuse("{} has format_version {}, from a newer moecarlo; this one reads up to version {}, so upgrade it",
             quote(path.string()), *version, kFormatVersion);
    }
    if (*version < 1 || h5::check(H5Aexists(file, "provenance")) == 0) foreign();
    provenance_ = provenance_from_text(h5::read_checked_text(file, "provenance"));
    if (!provenance_.simulated_by.empty()) read_served_points();
    if (!provenance_.sampled) return;
    read_points("", &points_);
    if (h5::exists(file, "baseline")) read_points("baseline", nullptr);
  } catch (const h5::Error& error) {
    refuse_damaged(error.what());
  } catch (const DamagedData& error) {
    refuse_damaged(error.what());
  }
}

ResultReader::~ResultReader() = default;

std::vector<PointRow> ResultReader::take_points() {
  if (!provenance_.simulated_by.empty())
    refuse("{} is from {}, and holds requests, not samples of experts", quote(path_.string()),
           printable(provenance_.simulated_by));
  if (!provenance_.sampled)
    refuse("{} is from roofline, and holds no samples, which run makes", quote(path_.string()));
  return std::move(points_);
}

void ResultReader::read_points(const std::string& folder, std::vector<PointRow>* points) {
  const auto shape = h5::shape_of(h5::open(file_->handle, folder + "/summary/point"));
  if (shape.size() != 1) throw DamagedData("its summary has the wrong shape");
  for (hsize_t number = 0; number < shape[0]; ++number) {
    const std::string path = fmt::format("{}/points/{}", folder, number);
    const std::string text = h5::read_checked_text(h5::open(file_->handle, path), "provenance");
    auto [point, price_id] = located(path_.string(), [&] { return point_from_text(text); });
    groups_[point.samples_id].push_back({path, std::move(price_id), point.sampler_version});
    if (points != nullptr) points->push_back(std::move(point));
  }
}

void ResultReader::read_served_points() {
  for (size_t number = 0; h5::exists(h5::open(file_->handle, "points"), std::to_string(number)); ++number) {
    const h5::Handle group = h5::open(file_->handle, fmt::format("points/{}", number));
    points_.push_back(
        located(path_.string(), [&] { return point_from_text(h5::read_checked_text(group, "provenance")); }).first);
    points_.back().row = rows_from_text(h5::read_checked_text(group, "results")).at(0).row;
  }
}

ServedSource ResultReader::served(size_t number) const {
  const auto reading = [this, number](std::string_view name, const auto& read) {
    const auto lock = h5::lock();
    try {
      return read(h5::open(file_->handle, fmt::format("points/{}/{}", number, name)));
    } catch (const h5::Error& error) {
      refuse_damaged(error.what());
    }
  };
  const auto count = [](hid_t dataset) {
    return static_cast<size_t>(h5::check(H5Sget_simple_extent_npoints(h5::Handle(H5Dget_space(dataset)))));
  };
  ServedSource source{reading("request", count), reading("moment", count), reading("rank", count), {}};
  source.array = [=, this, sizes = source](std::string_view name) {
    const auto& axes = find_named(kServedArrays, name).axes;
    return reading(name, [&](hid_t dataset) {
      if (count(dataset) != sizes.size_of(axes[0]) * (axes[1].empty() ? 1 : sizes.size_of(axes[1])))
        refuse_damaged(fmt::format("{} has the wrong shape", name));
      std::vector<double> values(count(dataset));
      h5::check(H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
      return values;
    });
  };
  return source;
}

std::unique_ptr<SampleSource> ResultReader::open(const std::string& samples_id) const {
  return std::make_unique<Source>(file_->handle, groups_.at(samples_id));
}

std::string ResultReader::foreign_member() const {
  const auto lock = h5::lock();
  try {
    return find_addition(file_->handle);
  } catch (const h5::Error& error) {
    refuse_damaged(error.what());
  } catch (const DamagedData& error) {
    refuse_damaged(error.what());
  }
}

void ResultReader::refuse_damaged(std::string_view reason) const {
  refuse("{} is damaged or cut short: {}", quote(path_.string()), reason);
}

}  // namespace moecarlo
