#pragma once

#include <filesystem>
#include <span>
#include <string_view>

// Writing files so that none is ever half-written, and none is replaced by mistake.
namespace moecarlo {

/// An open POSIX file. Failures throw std::system_error, with the path.
class File {
 public:
  File(std::filesystem::path path, int flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] int descriptor() const { return descriptor_; }
  void write(std::string_view bytes);
  /// Returns false if the file ends first.
  [[nodiscard]] bool read_at(uint64_t offset, std::span<char> bytes) const;
  void sync();

 private:
  [[noreturn]] void fail(std::string_view action) const;

  std::filesystem::path path_;
  int descriptor_;
};

/// Where a file named `output` will really go, with links followed. Refuses a place that cannot be written, and any
/// of the `inputs`.
std::filesystem::path writable_target(const std::filesystem::path& output,
                                      std::span<const std::filesystem::path> inputs);

/// Makes a finished file durable and renames it over the target, whose permissions it takes. A program that has the
/// old file open keeps it.
void publish(const std::filesystem::path& finished, const std::filesystem::path& target);

/// Writes beside the target, then publishes.
void write_whole_file(const std::filesystem::path& target, std::string_view contents);

/// Why writing failed, without the name of the temporary file that it failed on.
std::string reason_of(const std::runtime_error& error);

}  // namespace moecarlo
