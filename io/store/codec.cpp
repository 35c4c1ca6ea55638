#include "io/store/codec.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "io/formats/text/buffer.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "io/store/codec.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace moecarlo::HWY_NAMESPACE {

// Plain loops, which the compiler vectorises for each instruction set.

/// Fletcher's two sums over big-endian 16-bit words, modulo 65535, where a sum that is not 0 is never written as 0.
uint32_t fletcher32(std::string_view bytes) {
  constexpr size_t kStretch = 256;  // words whose weighted sum fits 32 bits
  uint64_t plain = 0;
  uint64_t weighted = 0;
  const auto reduce = [](uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 65535 + 1; };
  while (bytes.size() > 1) {
    const auto words = static_cast<uint32_t>(std::min(kStretch, bytes.size() / 2));
    uint32_t sum = 0;
    uint32_t sum_of_sums = 0;
    for (uint32_t i = 0; i < words; ++i) {
      const uint32_t word = __builtin_bswap16(load<uint16_t>(bytes.data() + size_t{2} * i));
      sum += word;
      sum_of_sums += word * (words - i);
    }
    weighted = reduce(weighted + plain * words + sum_of_sums);
    plain = reduce(plain + sum);
    bytes.remove_prefix(size_t{2} * words);
  }
  if (!bytes.empty()) {
    plain = reduce(plain + uint64_t{static_cast<uint8_t>(bytes[0])} * 256);
    weighted = reduce(weighted + plain);
  }
  return static_cast<uint32_t>(weighted << 16U | plain);
}

std::pair<int32_t, int32_t> value_range(std::span<const int32_t> values) {
  int32_t lowest = INT32_MAX;
  int32_t highest = INT32_MIN;
  for (const int32_t value : values) {
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  return {lowest, highest};
}

}  // namespace moecarlo::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moecarlo {

HWY_EXPORT(fletcher32);
HWY_EXPORT(value_range);

namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kHeaderBytes = 21;  // the bit width, the size of the lowest value, that value, and padding
constexpr size_t kGroup = 8;         // values that always fill whole bytes
constexpr size_t kSlack = 64;        // what a group may touch beyond its own bytes

void append_checksum(std::string& chunk) {
  const auto sum = std::bit_cast<std::array<char, 4>>(HWY_DYNAMIC_DISPATCH(fletcher32)(chunk));
  chunk.append(sum.data(), sum.size());
}

std::string_view checked(std::string_view chunk) {
  const std::string_view data = chunk.substr(0, chunk.size() - std::min<size_t>(4, chunk.size()));
  if (data.empty() || HWY_DYNAMIC_DISPATCH(fletcher32)(data) != load<uint32_t>(data.data() + data.size())) {
    throw DamagedData("a checksum does not match");
  }
  return data;
}

/// Bits run from the most significant end. With the width a constant, every shift is one too.
template <unsigned kBits>
void pack(const int32_t* values, size_t groups, uint32_t lowest, char* out) {
  for (size_t group = 0; group < groups; ++group, values += kGroup, out += kBits) {
    std::array<uint64_t, (kBits + 7) / 8> words{};
    HWY_UNROLL(8)
    for (unsigned i = 0; i < kGroup; ++i) {
      const uint64_t value = uint64_t{static_cast<uint32_t>(values[i]) - lowest} << (64 - kBits);
      const unsigned start = i * kBits;
      words[start / 64] |= value >> (start % 64);
      if (start % 64 + kBits > 64) words[start / 64 + 1] |= value << (64 - start % 64);
    }
    for (size_t i = 0; i < words.size(); ++i) {
      const uint64_t word = __builtin_bswap64(words[i]);
      std::memcpy(out + i * sizeof word, &word, sizeof word);
    }
  }
}

template <unsigned kBits>
void unpack(const char* in, size_t groups, uint32_t lowest, int32_t* values) {
  for (size_t group = 0; group < groups; ++group, values += kGroup, in += kBits) {
    HWY_UNROLL(8)
    for (unsigned i = 0; i < kGroup; ++i) {
      const unsigned first_byte = kBits <= 8 ? 0 : i * kBits / 8;
      const uint64_t word = __builtin_bswap64(load<uint64_t>(in + first_byte)) << (i * kBits - 8 * first_byte);
      values[i] = static_cast<int32_t>(static_cast<uint32_t>(word >> (64 - kBits)) + lowest);
    }
  }
}

/// By the bit width, less 1.
constexpr auto kPackers = []<unsigned... kIndex>(std::integer_sequence<unsigned, kIndex...>) {
  return std::array{std::pair(&pack<kIndex + 1>, &unpack<kIndex + 1>)...};
}
(std::make_integer_sequence<unsigned, 31>());

}  // namespace

std::string encode_chunk(std::span<const int32_t> values, size_t capacity) {
  const auto [lowest, highest] = HWY_DYNAMIC_DISPATCH(value_range)(values);
  const auto base = static_cast<uint32_t>(lowest);
  const auto bits = static_cast<uint32_t>(std::bit_width(static_cast<uint32_t>(highest) - base));
  const size_t size = kHeaderBytes + capacity * bits / 8 + 1;
  std::string chunk(size + kSlack, '\0');
  const int64_t wide_lowest = lowest;
  std::memcpy(chunk.data(), &bits, sizeof bits);
  chunk[4] = sizeof wide_lowest;
  std::memcpy(&chunk[5], &wide_lowest, sizeof wide_lowest);
  if (bits > 0) {
    const size_t groups = values.size() / kGroup;
    std::array<int32_t, kGroup> last{};
    last.fill(lowest);
    std::ranges::copy(values.subspan(groups * kGroup), last.begin());
    kPackers.at(bits - 1).first(values.data(), groups, base, &chunk[kHeaderBytes]);
    kPackers.at(bits - 1).first(last.data(), 1, base, &chunk[kHeaderBytes + groups * bits]);
  }
  chunk.resize(size);
  append_checksum(chunk);
  return chunk;
}

std::string encode_chunk(std::span<const double> values, size_t capacity) {
  std::string chunk;
  chunk.reserve(capacity * sizeof(double) + 4);
  chunk.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  chunk.resize(capacity * sizeof(double));
  append_checksum(chunk);
  return chunk;
}

uint32_t checksum_of(std::string_view chunk) {
  if (chunk.size() < sizeof(uint32_t)) throw DamagedData("a chunk is too short");
  return load<uint32_t>(&chunk[chunk.size() - sizeof(uint32_t)]);
}

void decode_chunk(std::string_view chunk, std::span<int32_t> values) {
  std::string_view data = checked(chunk);
  const uint32_t bits = data.size() < kHeaderBytes || data[4] != sizeof(int64_t) ? 32 : load<uint32_t>(data.data());
  if (bits > 31 || data.size() < kHeaderBytes + (values.size() * bits + 7) / 8)
    throw DamagedData("a chunk is malformed");
  const auto base = load<uint32_t>(&data[5]);
  data.remove_prefix(kHeaderBytes);
  if (bits == 0) {
    std::ranges::fill(values, static_cast<int32_t>(base));
    return;
  }
  // The last groups are read from a padded copy, because a group reads a little past its end.
  const size_t direct = std::min(values.size() / kGroup, (data.size() - std::min<size_t>(8, data.size())) / bits);
  const auto unpack_groups = kPackers[bits - 1].second;
  unpack_groups(data.data(), direct, base, values.data());
  for (size_t group = direct; group * kGroup < values.size(); ++group) {
    std::array<char, kSlack> padded{};
    std::array<int32_t, kGroup> some{};
    data.copy(padded.data(), bits, group * bits);
    unpack_groups(padded.data(), 1, base, some.data());
    std::copy_n(some.begin(), std::min(kGroup, values.size() - group * kGroup), &values[group * kGroup]);
  }
}

void decode_chunk(std::string_view chunk, std::span<double> values) {
  const std::string_view data = checked(chunk);
  if (data.size() < values.size_bytes()) throw DamagedData("a chunk is too short");
  if (!values.empty()) std::memcpy(values.data(), data.data(), values.size_bytes());
}

}  // namespace moecarlo
#endif
