#pragma once

#include <span>

#include "sim/routing/tree.hpp"
#include "sim/stream.hpp"

namespace moecarlo {

/// Draws a token's picks in ascending order, each by bisection in a table of the weight of all ways to finish.
/// Nothing is rejected, so it serves any skew and the group limit.
class OrderedPicks {
 public:
  explicit OrderedPicks(const Weights& weights);
  /// Fills `picks`, as [token, pick].
  void draw(Stream& stream, std::span<int32_t> picks) const;

 private:
  /// Where the table starts for a token with `picks` still to make, which may open `groups` more groups.
  [[nodiscard]] size_t table(int picks, int groups) const {
    return static_cast<size_t>(picks * (router_.groups_kept + 1) + groups) * (2 * stride_);
  }
  void tabulate(const std::vector<double>& weight, int picks, int groups);

  Router router_;
  std::vector<int32_t> always_;  ///< experts of popularity 1
  std::vector<int32_t> cost_;    ///< by expert: what opening its group takes from the limit, 0 or 1
  std::vector<int32_t> group_end_;
  int free_groups_ = 0;
  size_t stride_ = 0;
  /// Each table has two halves, indexed by the first expert still on offer. The first is for a token that has not
  /// yet opened that expert's group. In the second, entry e + 1 is for a token that has opened expert e's.
  std::vector<double> weight_;
};

}  // namespace moecarlo
