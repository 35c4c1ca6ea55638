#include "io/formats/text/pipes.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "io/formats/text/words.hpp"
#include "sim/error.hpp"

namespace moecarlo {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using OpenFile = std::unique_ptr<std::FILE, CloseFile>;

[[noreturn]] void refuse_reading(const std::filesystem::path& path, std::string_view why) {
  refuse("cannot read {}: {}", quote(path.string()), why);
}

OpenFile copy_of_pipe(const std::filesystem::path& path, size_t limit) {
  // A plain open would wait for ever for a writer. This gives one a moment to come, and then reads to the end.
  constexpr int kWaitMs = 2000;
  const OpenFile pipe(fdopen(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC), "rb"));
  OpenFile copy(std::tmpfile());
  if (!pipe || !copy) refuse_reading(path, std::generic_category().message(errno));
  pollfd wanted{fileno(pipe.get()), POLLIN, 0};
  poll(&wanted, 1, kWaitMs);
  fcntl(wanted.fd, F_SETFL, 0);
  std::vector<char> piece(size_t{1} << 16U);
  size_t total = 0;
  for (size_t got = 0; (got = std::fread(piece.data(), 1, piece.size(), pipe.get())) > 0;) {
    if ((total += got) > limit)
      refuse_reading(path, fmt::format("it brings more than the {} MiB allowed", limit >> 20U));
    if (std::fwrite(piece.data(), 1, got, copy.get()) != got) break;
  }
  if (std::fflush(copy.get()) != 0 || std::ferror(copy.get()) != 0 || std::ferror(pipe.get()) != 0)
    refuse_reading(path, "while it was copied to a temporary file: " + std::generic_category().message(errno));
  if (total == 0) refuse_reading(path, "it is an empty pipe, or one that nothing writes to");
  return copy;
}

struct BareNames {
  std::mutex mutex;
  std::map<std::filesystem::path, std::filesystem::path> files;
};

BareNames& bare_names() {
  static BareNames names;
  return names;
}

std::filesystem::path source_of(const std::filesystem::path& path) {
  if (path == "-") return "/dev/stdin";
  const std::scoped_lock lock(bare_names().mutex);
  const auto found = bare_names().files.find(path);
  return found != bare_names().files.end() ? found->second : path;
}

}  // namespace

void read_by_bare_name(const std::filesystem::path& file) {
  const std::scoped_lock lock(bare_names().mutex);
  bare_names().files[file.filename()] = file;
}

std::filesystem::path regular_file(const std::filesystem::path& path, size_t limit) {
  std::filesystem::path source = source_of(path);
  struct stat status {};
  if (stat(source.c_str(), &status) != 0) refuse_reading(path, std::generic_category().message(errno));
  if (S_ISREG(status.st_mode)) return source;
  if (!S_ISFIFO(status.st_mode)) {
    refuse_reading(path, fmt::format("it is {}, and a file or a pipe is needed",
                                     S_ISDIR(status.st_mode) ? "a folder" : "a terminal or device"));
  }
  static std::mutex mutex;
  static std::map<std::pair<dev_t, ino_t>, OpenFile> copies;
  const std::scoped_lock lock(mutex);
  OpenFile& copy = copies[{status.st_dev, status.st_ino}];
  if (!copy) copy = copy_of_pipe(source, limit);
  return fmt::format("/proc/self/fd/{}", fileno(copy.get()));
}

}  // namespace moecarlo
