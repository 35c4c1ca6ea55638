// Makes the disk seem full once FULL_DISK_AFTER bytes have been written to files.
#include <dlfcn.h>
#include <sys/types.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>

namespace {

bool is_full(int descriptor, size_t bytes) {
  static std::atomic<long> room = std::strtol(std::getenv("FULL_DISK_AFTER"), nullptr, 10);
  if (descriptor <= 2 || (room -= static_cast<long>(bytes)) >= 0) return false;
  errno = ENOSPC;
  return true;
}

template <class... Rest>
ssize_t forward(const char* name, int descriptor, const void* data, size_t bytes, Rest... rest) {
  if (is_full(descriptor, bytes)) return -1;
  return reinterpret_cast<ssize_t (*)(int, const void*, size_t, Rest...)>(dlsym(RTLD_NEXT, name))(descriptor, data,
                                                                                                  bytes, rest...);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
ssize_t write(int descriptor, const void* data, size_t bytes) { return forward("write", descriptor, data, bytes); }
ssize_t pwrite(int descriptor, const void* data, size_t bytes, off_t at) {
  return forward("pwrite", descriptor, data, bytes, at);
}
ssize_t pwrite64(int descriptor, const void* data, size_t bytes, off_t at) {
  return forward("pwrite64", descriptor, data, bytes, at);
}
}
#pragma GCC visibility pop
