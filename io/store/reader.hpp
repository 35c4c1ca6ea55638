#pragma once

#include <filesystem>
#include <unordered_map>

#include "io/store/arrays.hpp"
#include "io/store/point.hpp"
#include "io/store/served.hpp"

namespace moecarlo {

/// Whether the path names a file in HDF5, as a result is and a sweep never is.
bool is_result_file(const std::filesystem::path& path);

/// An open result file. A file that is foreign, newer or damaged is refused.
class ResultReader {
 public:
  explicit ResultReader(const std::filesystem::path& path);
  ResultReader(const ResultReader&) = delete;
  ResultReader& operator=(const ResultReader&) = delete;
  ~ResultReader();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const Provenance& provenance() const { return provenance_; }
  [[nodiscard]] bool empty() const { return provenance_.sampled && groups_.empty(); }
  /// The points' keys, without results. They can be taken once. A file without samples is refused.
  std::vector<PointRow> take_points();
  /// Of a file from serve or size: its points with their results, and each one's arrays. Those must not outlive it.
  [[nodiscard]] std::span<const PointRow> served_points() const { return points_; }
  [[nodiscard]] ServedSource served(size_t number) const;
  [[nodiscard]] bool holds(const std::string& samples_id) const { return groups_.contains(samples_id); }
  /// Makes a set of samples answer to another id too.
  void add_id(const std::string& samples_id, const std::string& other) {
    groups_.try_emplace(other, groups_.at(samples_id));
  }
  /// It must not outlive the reader, and throws DamagedData.
  [[nodiscard]] std::unique_ptr<SampleSource> open(const std::string& samples_id) const;

  /// The path of something that moecarlo did not write, such as a notebook's addition; empty if there is none.
  [[nodiscard]] std::string foreign_member() const;
  /// Throws the InputError for damage found in this file.
  [[noreturn]] void refuse_damaged(std::string_view reason) const;

 private:
  struct File;
  struct Group {
    std::string path;
    std::string price_id;
    int sampler_version = 0;
  };
  class Source;
  void read_served_points();
  void read_points(const std::string& folder, std::vector<PointRow>* points);

  std::filesystem::path path_;
  std::unique_ptr<File> file_;
  Provenance provenance_;
  std::vector<PointRow> points_;
  std::unordered_map<std::string, std::vector<Group>> groups_;  ///< by samples_id
};

}  // namespace moecarlo
