#pragma once

#include <unordered_map>

#include "io/store/arrays.hpp"
#include "io/text/output.hpp"

namespace moecarlo {

/// One set of samples and its prices, in a file of its own: the checkpoint from which a run resumes, and from which
/// the result file is assembled. An HDF5 file cannot serve, because one that was not closed cannot be opened.
///
/// The file is a series of records: a key's length, the chunk's rows and its length, then the key and the chunk.
/// It gets its name only when it is complete.
class Part final : public SampleSource {
 public:
  /// Opens a finished part. Throws DamagedData.
  static std::unique_ptr<Part> open(const std::filesystem::path& path);
  static std::unique_ptr<Part> create(const std::filesystem::path& path);
  Part(const std::filesystem::path& path, bool fresh);

  void append(std::span<const Chunk> chunks);
  void finish(int sampler_version);

  [[nodiscard]] int sampler_version() const override { return sampler_version_; }
  [[nodiscard]] int64_t rows(const StoredArray& array) const override;
  [[nodiscard]] std::string chunk(const StoredArray& array, int64_t index) const override;

 private:
  struct Entry {
    int64_t rows = 0;
    std::vector<std::pair<uint64_t, uint64_t>> extents;
  };
  struct Header {
    uint32_t key_bytes;
    uint32_t rows;
    uint64_t chunk_bytes;
  };
  void note(const std::string& key, const Header& header);

  std::filesystem::path path_;
  File file_;
  int sampler_version_ = 0;
  uint64_t size_ = 0;
  std::string pending_;
  std::unordered_map<std::string, Entry> index_;
};

/// The folder OUTPUT.parts, where a run keeps its parts and builds its result. It is locked while this lives, so
/// that two runs cannot share an output.
class PartsFolder {
 public:
  explicit PartsFolder(const std::filesystem::path& output);
  PartsFolder(const PartsFolder&) = delete;
  PartsFolder& operator=(const PartsFolder&) = delete;
  /// Removes all but finished parts, and the folder if none is left.
  ~PartsFolder();

  static std::filesystem::path folder_of(const std::filesystem::path& output);
  static std::filesystem::path part_of(const std::filesystem::path& output, const std::string& samples_id) {
    return folder_of(output) / (samples_id + ".part");
  }
  [[nodiscard]] std::filesystem::path draft() const { return folder_ / "result.tmp"; }
  [[nodiscard]] std::vector<std::filesystem::path> parts() const { return files_ending(".part"); }

 private:
  [[nodiscard]] std::vector<std::filesystem::path> files_ending(std::string_view extension) const;
  void remove_unfinished() const;

  std::filesystem::path folder_;
  std::unique_ptr<File> lock_;
};

}  // namespace moecarlo
