#pragma once

// The largest input that is taken. The README states these.
namespace moecarlo {

inline constexpr int kMaxExperts = 8192;
inline constexpr int kMaxTopK = 128;
inline constexpr int kMaxLayers = 1024;
inline constexpr int kMaxSlots = 16384;
inline constexpr int kMaxGroupTokens = 1 << 24;
inline constexpr int kMaxPoints = 200'000;

/// Of a simulated deployment.
inline constexpr int kMaxServerGpus = 16384;
inline constexpr int kMaxRequests = 20'000'000;

}  // namespace moecarlo
