#include "io/formats/containers/containers.hpp"

#include "io/formats/text/files.hpp"
#include "io/formats/text/pipes.hpp"
#include "io/formats/text/words.hpp"
#include "sim/error.hpp"

namespace moecarlo {
namespace {

bool is_zip(std::string_view start) { return start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06"); }

/// The signature may follow a user block.
bool is_hdf5(std::string_view start) {
  for (size_t at = 0; at < start.size(); at = std::max<size_t>(512, 2 * at)) {
    if (start.substr(at).starts_with("\x89HDF\r\n\x1A\n")) return true;
  }
  return false;
}

Contents parse_text(Buffer bytes) {
  Buffer text = decode_text(std::move(bytes));
  const std::string_view body = trim(text.view());
  if (body.empty()) refuse("it is empty");
  if (body.starts_with("version https://git-lfs"))
    refuse("it is a Git LFS pointer; fetch the file with git lfs pull");
  if (body.starts_with('{') || body.starts_with('[') || body.starts_with("//"))
    return parse_json_arrays(std::move(text));
  if (auto array = parse_base64(body, true)) return {{std::move(*array)}, {}};
  return parse_csv_arrays(std::move(text));
}

struct Format {
  bool (*recognises)(std::string_view start);
  Contents (*parse)(Buffer bytes);
};

constexpr std::array<Format, 5> kFormats{{
    {[](std::string_view start) { return start.starts_with("\x93NUMPY"); },
     [](Buffer bytes) {
       return Contents{{parse_npy(std::move(bytes), "")}, {}};
     }},
    {is_zip, parse_zip},
    {[](std::string_view start) { return start.size() > 8 && start[8] == '{' && start[6] == 0 && start[7] == 0; },
     parse_safetensors},
    {[](std::string_view start) {
       return start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
     },
     [](Buffer) -> Contents {
       refuse("it is a bare pickle, or a .pt from before PyTorch 1.6; save it again with torch.save or numpy.save");
     }},
    {[](std::string_view) { return true; }, parse_text},
}};

}  // namespace

bool is_binary_container(std::string_view start) {
  return is_hdf5(start) || std::any_of(kFormats.begin(), kFormats.end() - 1,
                                       [&](const Format& one) { return one.recognises(start); });
}

Contents parse_container(Buffer bytes) {
  const auto* format =
      std::ranges::find_if(kFormats, [&](const Format& one) { return one.recognises(bytes.view()); });
  return format->parse(std::move(bytes));
}

Contents read_container(const fs::path& path) {
  const Buffer start = read_bytes(path, 4096, true);
  // The libraries read these two from the disk, so no second copy is held.
  const fs::path source = regular_file(path, kLargeFileBytes);
  if (is_hdf5(start.view())) {
    if (source != path || is_gzipped(source))
      refuse("{}: HDF5 is read only from a file that is not gzipped, and not from a pipe",
             printable(path.string()));
    return located(path.string(), [&] { return read_hdf5(path); });
  }
  if (is_zip(start.view())) return located(path.string(), [&] { return read_zip(source); });
  Buffer bytes = read_bytes(path, kLargeFileBytes);
  return located(path.string(), [&] { return parse_container(std::move(bytes)); });
}

}  // namespace moecarlo
