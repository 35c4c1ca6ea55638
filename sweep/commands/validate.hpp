#pragma once

#include <string>
#include <vector>

namespace moecarlo {

/// A published figure beside the same figure worked out afresh.
struct Check {
  std::string figure;
  double published = 0;
  double computed = 0;
  double tolerance = 0;

  [[nodiscard]] bool passes() const {
    return computed >= published - tolerance && computed <= published + tolerance;
  }
};

/// EP8's step time predicted from the EP64 curve, as its error in percent at each batch.
struct Prediction {
  std::string method;
  std::vector<double> requests_per_gpu;
  std::vector<double> error_percent;
};

struct Validation {
  std::vector<Check> checks;
  std::vector<Prediction> predictions;  ///< the first is among the checks; the others are reported as they come out
};

Validation validate(int threads);

}  // namespace moecarlo
