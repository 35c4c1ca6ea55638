#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "sim/engine/scenario.hpp"

namespace moecarlo {

/// How scored steps depend on each other, which decides how a standard error is found.
struct Dependence {
  int64_t batch_steps = 1;          ///< batches this long are nearly independent
  double lost_variance = 0;         ///< the share of the variance that their remaining correlation hides
  bool independent_layers = false;  ///< each layer's variance is estimated on its own, and they are added

  static Dependence of(const Scenario& scenario);
  /// Before these, a standard error is too rough to stop a run on.
  [[nodiscard]] int64_t least_steps() const {
    constexpr int kLeastBatches = 5;
    return kLeastBatches * batch_steps;
  }
};

/// A ratio of two sums over steps and layers, with its standard error by batch means, in constant memory.
class RatioEstimate {
 public:
  RatioEstimate(const Dependence& dependence, int layers);

  void add(int layer, double numerator, double denominator) {
    Series& series = series_[series_.size() == 1 ? 0 : layer];
    series.batch_top += numerator;
    series.batch_bottom += denominator;
  }
  void end_step();

  [[nodiscard]] double value() const;
  /// Unknown if the run holds too few batches. With dependent steps it is widened by Student's t, so that 1.96 of
  /// it is a 95% interval.
  [[nodiscard]] double standard_error() const;

 private:
  struct Series {
    double batch_top = 0;
    double batch_bottom = 0;
    // Welford's running moments of the finished batches.
    double mean_top = 0;
    double mean_bottom = 0;
    double top_top = 0;
    double top_bottom = 0;
    double bottom_bottom = 0;
  };
  [[nodiscard]] std::pair<double, double> totals() const;

  Dependence dependence_;
  std::vector<Series> series_;
  int64_t steps_ = 0;
};

/// Quantiles of positive values, each a value that occurred, and high by less than one part in 16,000.
class Quantiles {
 public:
  void add(double value);
  /// Unknown if there are no values.
  [[nodiscard]] double at(double share) const;

 private:
  struct Bin {
    int64_t count = 0;
    double largest = 0;
  };
  std::unordered_map<uint64_t, Bin> bins_;
  int64_t count_ = 0;
};

}  // namespace moecarlo
