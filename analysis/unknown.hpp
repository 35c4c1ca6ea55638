#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

namespace moecarlo {

/// A result that cannot be computed is NaN, and stays so through arithmetic.
inline constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

inline bool is_known(double value) { return !std::isnan(value); }
/// Brings an input that may be missing into arithmetic.
inline double or_unknown(std::optional<double> value) { return value.value_or(kUnknown); }

/// Unknown if either is. std::max and std::min would drop an unknown second argument, and so take it for free.
inline double larger(double a, double b) { return is_known(b) ? std::max(a, b) : kUnknown; }
inline double smaller(double a, double b) { return is_known(b) ? std::min(a, b) : kUnknown; }

}  // namespace moecarlo
