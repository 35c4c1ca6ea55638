#include "io/formats/text/output.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "io/formats/text/files.hpp"
#include "io/formats/text/words.hpp"
#include "sim/error.hpp"

namespace moecarlo {

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail("open");
}

File::~File() { close(descriptor_); }

void File::fail(std::string_view action) const {
  const int code = errno;
  throw std::system_error(code, std::generic_category(),
                          fmt::format("cannot {} {}", action, quote(path_.string())));
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail("write");
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

bool File::read_at(uint64_t offset, std::span<char> bytes) const {
  while (!bytes.empty()) {
    const ssize_t got = pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (got == 0) return false;
    if (got < 0 && errno != EINTR) fail("read");
    offset += std::max<ssize_t>(got, 0);
    bytes = bytes.subspan(std::max<ssize_t>(got, 0));
  }
  return true;
}

void File::sync() {
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail("write");
}

fs::path writable_target(const fs::path& output, std::span<const fs::path> inputs) {
  constexpr int kMostLinks = 40;  // as in Linux
  const auto cannot = [&](std::string_view why) { refuse("cannot write {}: {}", quote(output.string()), why); };
  std::error_code error;
  // Files are written beside their place and renamed, which a stream cannot be.
  for (const char* stream : {"/dev/stdout", "/dev/stderr"}) {
    if (output == stream || fs::equivalent(output, stream, error))
      cannot("it is where this command prints; name a file of its own, or print results with --format csv or json");
  }
  if (fs::is_other(output, error)) cannot("it is a pipe or device, and not a regular file");
  fs::path target = output;
  for (int hops = 0; hops < kMostLinks && fs::is_symlink(target, error); ++hops)
    target = target.parent_path() / fs::read_symlink(target);
  const auto status = fs::status(target, error);
  if (status.type() == fs::file_type::none) cannot(error.message());
  if (fs::is_directory(status) || !target.has_filename()) cannot("it is a folder; name a file");
  if (fs::exists(status) && access(target.c_str(), W_OK) != 0) cannot("it is read-only");
  const fs::path folder = target.has_parent_path() ? target.parent_path() : ".";
  if (!fs::is_directory(folder, error)) cannot(fmt::format("there is no folder {}", quote(folder.string())));
  if (access(folder.c_str(), W_OK | X_OK) != 0) cannot(std::generic_category().message(errno));
  for (const fs::path& input : inputs) {
    if (fs::equivalent(input, target, error)) cannot("it is an input of this command; name another output");
  }
  return target;
}

void publish(const fs::path& finished, const fs::path& target) {
  std::error_code ignored;
  if (fs::exists(target, ignored)) fs::permissions(finished, fs::status(target).permissions(), ignored);
  File(finished, O_RDONLY).sync();
  fs::rename(finished, target);
  const fs::path folder = target.has_parent_path() ? target.parent_path() : ".";
  if (access(folder.c_str(), R_OK) == 0) File(folder, O_RDONLY | O_DIRECTORY).sync();
}

std::string reason_of(const std::runtime_error& error) {
  const auto* of_system = dynamic_cast<const std::system_error*>(&error);
  return of_system != nullptr ? of_system->code().message() : error.what();
}

void write_whole_file(const fs::path& target, std::string_view contents) {
  const fs::path temporary = target.parent_path() / fmt::format(".moecarlo-{}.tmp", getpid());
  try {
    File(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW).write(contents);
    publish(temporary, target);
  } catch (const std::system_error& error) {
    std::error_code ignored;
    fs::remove(temporary, ignored);
    throw std::system_error(error.code(), "cannot write " + quote(target.string()));
  }
}

}  // namespace moecarlo
