#pragma once

#include "sim/dispatch/slot_layout.hpp"
#include "sim/routing/tree.hpp"

namespace moecarlo {

/// A tree in which experts with several copies stand together, within the group limit, and those with as many
/// copies nearest. Any tree gives the same distribution; this one lets classes of tokens merge soonest.
Tree tree_for_copies(const Router& router, const SlotLayout& layout);

}  // namespace moecarlo
