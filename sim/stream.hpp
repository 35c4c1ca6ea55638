#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace moecarlo {

/// Raised whenever a change makes the same keys give other samples. Stored samples keep the version that drew them.
inline constexpr int kSamplerVersion = 5;

/// The finaliser of SplitMix64 (Steele, Lea and Flood, 2014): a bijection that scatters nearby values.
constexpr uint64_t mix(uint64_t x) {
  x += 0x9E3779B97F4A7C15ULL;
  x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9ULL;
  x = (x ^ (x >> 27U)) * 0x94D049BB133111EBULL;
  return x ^ (x >> 31U);
}

enum class Purpose : uint8_t {
  kPopularity = 1,
  kRouting,
  kDispatch,
  kDrift,
  kReplay,
  kPlanning,
  kSearch,
  kDeal,
  kRequests,
  kServing
};

/// Names a random stream. Keys come from hashing, so neighbouring seeds, layers and steps share nothing.
struct StreamKey {
  uint64_t value = 0;

  static constexpr StreamKey of(uint64_t seed, Purpose purpose) {
    return StreamKey{mix(seed)}.then(static_cast<int64_t>(purpose));
  }
  [[nodiscard]] constexpr StreamKey then(int64_t part) const {
    return {mix(value ^ mix(static_cast<uint64_t>(part)))};
  }
};

/// xoshiro256++ (Blackman and Vigna, 2021), usable with Boost.Random's distributions.
class Stream {
 public:
  using result_type = uint64_t;

  explicit Stream(StreamKey key) {
    for (int i = 0; i < 4; ++i) state_[i] = key.then(i).value;
  }
  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return ~uint64_t{0}; }

  result_type operator()() {
    auto& [a, b, c, d] = state_;
    const uint64_t result = std::rotl(a + d, 23) + a;
    const uint64_t shifted = b << 17U;
    c ^= a;
    d ^= b;
    b ^= c;
    a ^= d;
    c ^= shifted;
    d = std::rotl(d, 45);
    return result;
  }
  /// Uniform on (0, 1).
  double uniform() { return (static_cast<double>((*this)() >> 12U) + 0.5) * 0x1p-52; }
  /// Uniform on [0, bound).
  int below(int bound) { return static_cast<int>(uniform() * bound); }

 private:
  std::array<uint64_t, 4> state_{};
};

}  // namespace moecarlo
