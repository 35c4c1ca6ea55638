#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/archive/iterators/binary_from_base64.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <charconv>
#include <cmath>
#include <numeric>

#include "io/formats/containers/containers.hpp"
#include "io/formats/text/words.hpp"
#include "sim/error.hpp"

namespace moecarlo {
namespace {

constexpr std::string_view kNpyInBase64 = "k05VTVBZ";

/// The text after `'key':` in the header's Python dict.
std::string_view value_after(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) refuse("its .npy header has no {}", quote(key));
  return trim(header.substr(colon + 1));
}

std::vector<int64_t> parse_shape(std::string_view text) {
  const size_t close = text.find(')');
  if (!text.starts_with('(') || close == std::string_view::npos)
    refuse("its .npy header has the shape {}", quote(text));
  std::vector<int64_t> shape;
  for (std::string_view part : split(text.substr(1, close - 1), ',')) {
    if ((part = trim(part)).empty()) continue;
    if (std::from_chars(part.data(), part.data() + part.size(), shape.emplace_back()).ec != std::errc()) {
      refuse("its .npy header claims the shape {}", quote(text.substr(0, close + 1)));
    }
  }
  return shape;
}

/// Takes text without its padding. Returns false if it is not base64.
bool append_base64(std::string_view text, Buffer& bytes) {
  namespace iterators = boost::archive::iterators;
  using Decoder = iterators::transform_width<iterators::binary_from_base64<const char*>, 8, 6>;
  if (text.find('=') != std::string_view::npos) return false;
  const size_t size = text.size() * 6 / 8;
  try {
    std::copy_n(Decoder(text.data()), size, bytes.extend(size));
  } catch (const iterators::dataflow_exception&) {
    return false;
  }
  return true;
}

}  // namespace

Array array_of_numpy(std::string name, std::string_view type, std::vector<int64_t> shape, bool by_columns,
                     Buffer bytes, int64_t offset) {
  static const std::map<std::string_view, Dtype> types{
      {"i1", Dtype::kI8},  {"u1", Dtype::kU8},  {"i2", Dtype::kI16}, {"u2", Dtype::kU16},
      {"i4", Dtype::kI32}, {"u4", Dtype::kU32}, {"i8", Dtype::kI64}, {"u8", Dtype::kU64},
      {"f2", Dtype::kF16}, {"f4", Dtype::kF32}, {"f8", Dtype::kF64}};
  const auto found = type.empty() ? types.end() : types.find(type.substr(1));
  if (found == types.end()) {
    Array unusable;
    unusable.problem =
        fmt::format("{} has the element type {}; integers and floats are read, and pickled objects never",
                    name.empty() ? "the array" : quote(name), quote(type));
    unusable.name = std::move(name);
    return unusable;
  }
  if (by_columns) std::ranges::reverse(shape);
  const bool big_endian = type.front() == '>';
  Array array = Array::dense(std::move(name), std::move(shape), found->second,
                             std::make_shared<Buffer>(std::move(bytes)), offset);
  if (by_columns) {
    std::ranges::reverse(array.shape);
    std::ranges::reverse(array.strides);
  }
  if (array.offset + array.size() * size_of(array.dtype) != static_cast<int64_t>(array.data->size())) {
    refuse("more data follows {}; save each array in a file of its own, or all in an .npz", array.title());
  }
  array.big_endian = big_endian;
  return array;
}

Array parse_npy(Buffer bytes, std::string name) {
  const std::string_view raw = bytes.view();
  if (raw.size() < 12 || !raw.starts_with("\x93NUMPY")) refuse("its .npy header is missing or cut short");
  if (raw[6] < 1 || raw[6] > 3) refuse("it is .npy version {}; versions 1 to 3 are read", int{raw[6]});
  const size_t start = raw[6] == 1 ? 10 : 12;
  const size_t length = raw[6] == 1 ? load<uint16_t>(&raw[8]) : load<uint32_t>(&raw[8]);
  if (start + length > raw.size()) refuse("its .npy header is cut short");
  const std::string_view header = raw.substr(start, length);
  const std::string_view descr = value_after(header, "descr");
  const std::string type(descr.empty() ? descr : descr.substr(1, descr.find(descr[0], 1) - 1));
  auto shape = parse_shape(value_after(header, "shape"));
  const bool by_columns = value_after(header, "fortran_order").starts_with("True");
  return array_of_numpy(std::move(name), type, std::move(shape), by_columns, std::move(bytes),
                        static_cast<int64_t>(start + length));
}

std::optional<Array> parse_base64(std::string_view text, bool allow_raw) {
  const bool is_npy = text.starts_with(kNpyInBase64);
  if (!is_npy && (!allow_raw || text.size() < 16)) return std::nullopt;
  // Without these, a column of plain numbers would pass for base64.
  if (!is_npy && text.find("AA") == std::string_view::npos && text.find("//") == std::string_view::npos)
    return std::nullopt;
  Buffer bytes;
  for (const std::string_view line : split(text, '\n')) {
    if (!append_base64(line.substr(0, line.find_last_not_of('=') + 1), bytes)) return std::nullopt;
  }
  if (is_npy) return parse_npy(std::move(bytes), "");
  const bool whole = bytes.size() % 4 == 0;
  const auto count = static_cast<int64_t>(bytes.size() / 4);
  Array array = Array::dense("", {count}, Dtype::kI32, std::make_shared<Buffer>(std::move(bytes)));
  array.headerless = true;
  if (!whole) array.problem = "its base64 text is cut short: it does not hold whole 32-bit integers";
  return array;
}

std::optional<Array> parse_typed_base64(std::string_view text, std::string_view dtype,
                                        std::span<const double> shape) {
  if ((dtype.empty() && shape.empty()) || text.starts_with(kNpyInBase64)) return parse_base64(text, true);
  Buffer bytes;
  if (!append_base64(text.substr(0, text.find_last_not_of('=') + 1), bytes))
    refuse("the data beside dtype {} is not base64", quote(dtype));
  static const std::map<std::string_view, Dtype> types{
      {"int8", Dtype::kI8},   {"uint8", Dtype::kU8},   {"int16", Dtype::kI16}, {"uint16", Dtype::kU16},
      {"int32", Dtype::kI32}, {"uint32", Dtype::kU32}, {"int64", Dtype::kI64}};
  // It may be written as torch.int32. Without one, it is the engines' own.
  const auto type = types.find(dtype.empty() ? "int32" : dtype.substr(dtype.rfind('.') + 1));
  if (type == types.end())
    refuse("dtype = {} is not allowed; it must be an integer type such as uint8 or int32", quote(dtype));
  const int64_t count = static_cast<int64_t>(bytes.size()) / size_of(type->second);
  const auto is_length = [](double length) {
    return length >= 0 && length <= INT32_MAX && length == std::floor(length);
  };
  const double stated = std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<>());
  if (std::cmp_not_equal(count * size_of(type->second), bytes.size()) || !std::ranges::all_of(shape, is_length) ||
      (!shape.empty() && stated != static_cast<double>(count))) {
    refuse("data of {} does not have the shape [{}] of {}; it may be cut short",
           counted(static_cast<int64_t>(bytes.size()), "byte"), fmt::join(shape, ", "), type->first);
  }
  Array array =
      Array::dense("", shape.empty() ? std::vector{count} : std::vector<int64_t>(shape.begin(), shape.end()),
                   type->second, std::make_shared<Buffer>(std::move(bytes)));
  array.headerless = shape.size() < 2;
  return array;
}

}  // namespace moecarlo
