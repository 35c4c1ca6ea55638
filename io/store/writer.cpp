#include "io/store/writer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>

#include "io/formats/hdf5/hdf5.hpp"
#include "io/formats/text/words.hpp"
#include "io/store/catalog.hpp"
#include "io/store/codec.hpp"
// After hdf5.h.
#include <hdf5_hl.h>

namespace moecarlo {
namespace {

constexpr hsize_t kColumnChunk = 4096;
constexpr hsize_t kRequestChunk = 16384;

void label(hid_t dataset, std::string_view units, std::string_view long_name) {
  h5::write_text(dataset, "units", std::string(units));
  h5::write_text(dataset, "long_name", std::string(long_name));
}

/// Writes chunks along the first axis, and lists their checksums in the header. HDF5's index of chunks has no
/// checksum, so only that list shows whether a chunk that is found is the right one.
void write_chunks(hid_t dataset, std::span<const hsize_t> shape, hsize_t chunk_rows,
                  const std::function<std::string(int64_t)>& chunk_at) {
  std::vector<uint32_t> checksums;
  for (std::vector<hsize_t> offset(shape.size()); offset[0] < shape[0]; offset[0] += chunk_rows) {
    const std::string chunk = chunk_at(std::ssize(checksums));
    h5::check(H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, offset.data(), chunk.size(), chunk.data()));
    checksums.push_back(checksum_of(chunk));
  }
  h5::write_words(dataset, "checksums", checksums);
}

/// A dataset of one axis, of int64_t or double.
template <class Value>
h5::Handle write_vector(hid_t group, const std::string& name, hsize_t size,
                        const std::function<Value(hsize_t)>& value) {
  const hid_t type = std::is_integral_v<Value> ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE;
  const bool small = size <= kColumnChunk;
  const auto bits_from = [&](hsize_t first) {
    std::vector<double> bits(std::min(kColumnChunk, size - first));
    for (hsize_t i = 0; i < bits.size(); ++i) bits[i] = std::bit_cast<double>(value(first + i));
    return bits;
  };
  const std::array shape{size};
  h5::Handle dataset = h5::create_dataset(group, name, type, shape,
                                          small ? h5::Filters::kInHeader : h5::Filters::kChecksum, kColumnChunk);
  if (!small) {
    write_chunks(dataset, shape, kColumnChunk,
                 [&](int64_t index) { return encode_chunk(bits_from(index * kColumnChunk), kColumnChunk); });
  } else if (size > 0) {
    h5::check(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, bits_from(0).data()));
  }
  return dataset;
}

void write_scale(hid_t group, const std::string& name, hsize_t size, const std::function<int64_t(hsize_t)>& value) {
  h5::Handle scale = write_vector(group, name, size, value);
  h5::check(H5DSset_scale(scale, name.c_str()));
  label(scale, "1", find_named(kAxes, name).value);
  scale.close();
}

int64_t identity(hsize_t index) { return static_cast<int64_t>(index); }

void write_keys(hid_t group, const Row& row, const Documents& documents) {
  for (const Field key : all_keys()) {
    if (!row.has(key)) continue;
    const std::string name(key->name);
    const double real = row[key];
    const int64_t whole = row.large(key);
    if (key->is_text()) {
      h5::write_text(group, name, row.text(key));
    } else if (key->type == Type::kReal) {
      h5::write_attribute(group, name, H5T_NATIVE_DOUBLE, &real);
    } else {
      h5::write_attribute(group, name, H5T_NATIVE_INT64, &whole);
    }
    const auto digest = names_file(key->type) ? documents.digests.find(row.text(key)) : documents.digests.end();
    if (digest != documents.digests.end()) h5::write_text(group, name + "_digest", digest->second);
  }
}

h5::Handle write_column(hid_t group, Field field, std::span<const PointRow> points) {
  const std::string name(field->name);
  if (field->is_text()) {
    std::vector<std::string> texts;
    for (const PointRow& point : points) texts.push_back(valid_utf8(point.row.text(field)));
    std::vector<const char*> pointers(texts.size());
    std::ranges::transform(texts, pointers.begin(), &std::string::c_str);
    const std::array<hsize_t, 1> shape{points.size()};
    h5::Handle column = h5::create_dataset(group, name, h5::text_type(), shape, h5::Filters::kNone, 0);
    if (!points.empty())
      h5::check(H5Dwrite(column, h5::text_type(), H5S_ALL, H5S_ALL, H5P_DEFAULT, pointers.data()));
    return column;
  }
  const auto is_whole = [&](const PointRow& point) { return std::abs(point.row[field]) < 0x1p63; };
  if (field->type != Type::kReal && std::ranges::all_of(points, is_whole))
    return write_vector<int64_t>(group, name, points.size(), [&](hsize_t i) { return points[i].row.large(field); });
  return write_vector<double>(group, name, points.size(), [&](hsize_t i) { return points[i].row[field]; });
}

}  // namespace

struct ResultWriter::State {
  h5::Handle file;
  Provenance provenance;
  h5::Scales scales;

  void write_scales(hid_t group, const SampleShape& shape, const StageShape& stage, int64_t steps,
                    int64_t plans) const {
    write_scale(group, "step", steps, [&](hsize_t i) { return identity(i) * shape.stride; });
    write_scale(group, "layer", stage.layer_numbers.size(), [&](hsize_t i) { return stage.layer_numbers[i]; });
    write_scale(group, "gpu", stage.gpus, identity);
    write_scale(group, "slot", stage.slots, identity);
    write_scale(group, "expert", stage.experts, identity);
    write_scale(group, "plan", plans, identity);
  }

  /// The scales are in the group at `home`.
  void copy_array(hid_t group, const std::string& home, const SampleSource& source, const StoredArray& array) {
    std::vector<hsize_t> shape(array.chunk_shape.begin(), array.chunk_shape.end());
    shape[0] = source.rows(array);
    const bool integer = array.info->is_integer();
    h5::Handle dataset = h5::create_dataset(
        group, std::string(array.info->name), integer ? H5T_NATIVE_INT32 : H5T_NATIVE_DOUBLE, shape,
        integer ? h5::Filters::kPackedAndChecksum : h5::Filters::kChecksum, array.chunk_shape[0]);
    write_chunks(dataset, shape, array.chunk_shape[0], [&](int64_t index) { return source.chunk(array, index); });
    label(dataset, array.info->units, array.info->long_name);
    std::vector<std::string> axes;
    axes.reserve(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis)
      axes.push_back(fmt::format("{}/{}", home, array.info->axes[axis]));
    scales.attach(file, dataset, axes);
    dataset.close();
  }

  void write_table(const std::string& path, const std::string& axis, std::span<const PointRow> points,
                   const std::vector<Field>& results) {
    const h5::Handle group = h5::create_group(file, path, true);
    write_scale(group, axis, points.size(), identity);
    std::vector<std::string_view> order;
    const std::vector<Field> keys = key_columns(points);
    for (const auto* fields : {&keys, &results}) {
      for (const Field field : *fields) {
        order.push_back(field->name);
        h5::Handle column = write_column(group, field, points);
        label(column, field->units, field->help);
        scales.attach(file, column, std::array{fmt::format("{}/{}", path, axis)});
        column.close();
      }
    }
    h5::write_text(group, "columns", fmt::format("{}", fmt::join(order, ",")));
    h5::write_text(group, "keys", fmt::format("{}", fmt::join(field_names(keys), ",")));
    scales.finish(file);
  }
};

ResultWriter::ResultWriter(const std::filesystem::path& path, Provenance provenance)
    : state_(std::make_unique<State>()) {
  const auto lock = h5::lock();
  state_->file = h5::create_file(path);
  state_->provenance = std::move(provenance);
  const hid_t file = state_->file;
  h5::write_text(file, "format", "moecarlo");
  h5::write_attribute(file, "format_version", H5T_NATIVE_INT, &kFormatVersion);
  h5::write_text(file, "program_version", MOECARLO_VERSION);
  h5::write_text(file, "sweep", state_->provenance.sweep);
  h5::write_checked_text(file, "provenance", provenance_to_text(state_->provenance));
  h5::create_group(file, "points", true);
}

ResultWriter::~ResultWriter() = default;

void ResultWriter::add(const SampleSource& source, const SampleShape& shape, std::span<const PointEntry> points) {
  const auto lock = h5::lock();
  const hid_t file = state_->file;
  const auto samples = stored_arrays(shape);
  std::vector<std::string> homes;                // by stage: the group that holds the samples first
  std::vector<std::vector<std::string>> shared;  // and what the others link to
  for (const PointEntry& entry : points) {
    if (entry.is_baseline && !h5::exists(file, "baseline"))
      h5::create_group(h5::create_group(file, "baseline"), "points");
    std::string path = fmt::format("{}/points/{}", entry.is_baseline ? "/baseline" : "", entry.number);
    for (int stage = 0; stage < std::ssize(shape.stages); ++stage, path += "/drafter") {
      const h5::Handle group = h5::create_group(file, path);
      if (stage == 0) {
        write_keys(group, entry.point->row, state_->provenance.documents);
        h5::write_checked_text(group, "provenance", point_to_text(*entry.point, entry.price_id));
      }
      if (stage < std::ssize(homes)) {
        for (const std::string& name : shared[stage]) {
          h5::check(H5Lcreate_hard(file, (homes[stage] + "/" + name).c_str(), group, name.c_str(), H5P_DEFAULT,
                                   H5P_DEFAULT));
        }
      } else {
        const auto plans = std::ranges::find_if(
            samples, [&](auto& one) { return one.stage == stage && one.info->axes[0] == "plan"; });
        state_->write_scales(group, shape, shape.stages[stage], source.rows(samples.front()), source.rows(*plans));
        for (const StoredArray& array : samples) {
          if (array.stage == stage) state_->copy_array(group, path, source, array);
        }
        homes.push_back(path);
        shared.push_back(h5::member_names(group));
      }
      for (const StoredArray& array : stored_arrays(shape, entry.price_id)) {
        if (array.stage == stage) state_->copy_array(group, homes[stage], source, array);
      }
    }
  }
  state_->scales.finish(file);
}

void ResultWriter::add(const ServedSource& source, const PointRow& point, size_t number) {
  const auto lock = h5::lock();
  const std::string path = fmt::format("/points/{}", number);
  const h5::Handle group = h5::create_group(state_->file, path, true);
  write_keys(group, point.row, state_->provenance.documents);
  h5::write_checked_text(group, "provenance", point_to_text(point, ""));
  h5::write_checked_text(group, "results", rows_to_text({&point, 1}));
  for (const char* axis : {"request", "moment", "rank"}) write_scale(group, axis, source.size_of(axis), identity);
  for (const ServedArray& array : kServedArrays) {
    std::vector<hsize_t> shape;
    std::vector<std::string> scales;
    for (const std::string_view axis : std::span(array.axes.begin(), std::ranges::find(array.axes, ""))) {
      shape.push_back(source.size_of(axis));
      scales.push_back(fmt::format("{}/{}", path, axis));
    }
    h5::Handle dataset =
        h5::create_dataset(group, std::string(array.name), array.is_integer ? H5T_NATIVE_INT32 : H5T_NATIVE_DOUBLE,
                           shape, h5::Filters::kChecksum, std::min(shape[0], kRequestChunk));
    h5::check(H5Dwrite(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, source.array(array.name).data()));
    label(dataset, array.units, array.long_name);
    state_->scales.attach(state_->file, dataset, scales);
    dataset.close();
  }
  state_->scales.finish(state_->file);
}

void ResultWriter::close() {
  const auto lock = h5::lock();
  h5::check(H5Fflush(state_->file, H5F_SCOPE_LOCAL));
  state_->file.close();
}

void ResultWriter::finish(std::span<const PointRow> points, std::span<const PointRow> baseline_points,
                          std::span<const Note> notes) {
  const auto lock = h5::lock();
  const Provenance& provenance = state_->provenance;
  state_->write_table("/summary", "point", points, provenance.results());
  if (!provenance.answers.empty())
    state_->write_table("/answers", "answer", provenance.answers, fields_with(Trait::kOfAnswer));
  if (!baseline_points.empty()) {
    if (!h5::exists(state_->file, "baseline")) h5::create_group(state_->file, "baseline");
    state_->write_table("/baseline/summary", "point", baseline_points, provenance.results());
  }
  std::vector<std::string> lines(notes.size());
  std::ranges::transform(notes, lines.begin(), &Note::line);
  h5::write_text(state_->file, "notes", fmt::format("{}", fmt::join(lines, "\n")));
  std::ranges::transform(notes, lines.begin(), &Note::code);
  h5::write_text(state_->file, "note_codes", fmt::format("{}", fmt::join(lines, "\n")));
  h5::write_checked_text(state_->file, "catalog", catalog_text(points, baseline_points, provenance, notes));
  close();
}

}  // namespace moecarlo
