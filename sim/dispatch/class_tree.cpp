#include "sim/dispatch/class_tree.hpp"

#include <numeric>

namespace moecarlo {

Tree tree_for_copies(const Router& router, const SlotLayout& layout) {
  const int size = router.group_size();
  // Experts that cost nothing have no slot, and tell no tokens apart.
  const auto copies_of = [&](int expert) {
    return expert < layout.experts() ? static_cast<int>(layout.copies_of(expert).size()) : 1;
  };
  std::vector<int32_t> order(router.experts);
  std::iota(order.begin(), order.end(), 0);
  std::vector<int> most_in_group(router.groups);
  for (const int32_t expert : order)
    most_in_group[expert / size] = std::max(most_in_group[expert / size], copies_of(expert));
  std::ranges::sort(order, {}, [&](int32_t expert) {
    return std::tuple(-most_in_group[expert / size], expert / size, -copies_of(expert), expert);
  });
  const auto cut = [&](std::span<const int32_t> experts) {
    const int count = static_cast<int>(experts.size());
    const int fewest = copies_of(experts.back());
    // Many copies make many kinds of token. Such a group leaves alone, by few ways, and the kinds merge behind it.
    if (count > size && copies_of(experts.front()) > 2) return size;
    if (count > size || copies_of(experts.front()) == fewest) return cut_in_half(router, count);
    // Those with the fewest copies are the most, so they leave first.
    return static_cast<int>(std::ranges::find(experts, fewest, copies_of) - experts.begin());
  };
  return {router, order, cut};
}

}  // namespace moecarlo
