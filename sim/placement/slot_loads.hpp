#pragma once

#include <array>

#include "sim/dispatch/shares.hpp"
#include "sim/placement/placement.hpp"

// For any t > 0, E max L_g <= log(sum over GPUs of E exp(t L_g)) / t, and the bound is close at the best t. If a
// GPU's load L is a sum over nearly independent slots, so is its effective load, log E exp(t L) / t. A search can
// therefore minimise a smooth maximum of sums, and a move changes only a few terms.
//
// Time is not such a sum, but it is the largest of a few: arithmetic and memory, say. Each of those forms has a
// term of its own for each GPU. The exchange goes by the busiest GPU, which need not be the slowest, so it is a
// second maximum with one form.
namespace moecarlo {

inline constexpr int kMostForms = 3;
using FormLoads = std::array<double, kMostForms>;

/// A slot's effective load in each form, in units of the mean GPU's.
class SlotLoads {
 public:
  struct Form {
    double per_visit = 0;
    double per_active_slot = 0;
    bool of_exchange = false;
    double tilt = 0;  ///< t
    double unit = 1;  ///< the mean GPU's load
  };

  /// Keeps a reference to `input`. The tilts are chosen for the numbers of copies in `typical`.
  SlotLoads(const PlanInput& input, const GroupTime& time, const Placement& typical);

  [[nodiscard]] std::span<const Form> forms() const { return forms_; }
  /// What a GPU's loads in a form are multiplied by.
  [[nodiscard]] double slowness(int form, int gpu) const {
    return forms_[form].of_exchange ? 1 : 1 / time_.speeds.of(gpu);
  }
  /// For each of an expert's slots, which ascend. It stays valid until the next call.
  std::span<const FormLoads> of(int expert, std::span<const int32_t> slots);

 private:
  /// log E exp(theta n) and log P(n = 0), for a slot's visits n.
  struct Cumulant {
    double tilted = 0;
    double idle = 0;
  };
  [[nodiscard]] Cumulant cumulant(double popularity, double share, double theta) const;
  [[nodiscard]] double effective(const Form& form, double popularity, double share, const Cumulant& cumulant) const;
  [[nodiscard]] double deal_risk(const Form& form, double variance) const;
  void find_forms(const SlotLayout& layout);
  void choose_tilt(std::span<Form> forms, const SlotLayout& layout) const;

  const PlanInput* input_;
  GroupTime time_;
  double tokens_;
  double request_size_;
  double correlation_;
  std::vector<double> popularity_;
  std::vector<Form> forms_;
  ShareModel shares_;
  std::vector<std::array<Cumulant, kMostForms>> whole_;  ///< by expert
  std::vector<FormLoads> only_copy_;
  std::vector<std::vector<std::vector<FormLoads>>> known_;  ///< by expert and number of copies
};

}  // namespace moecarlo
