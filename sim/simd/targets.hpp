#pragma once

// Comes before Highway's headers. Vectors whose size is not known until run time cannot be members of a struct, and
// too few machines stop at SSSE3 to be worth its time to compile. They all have another target to use.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSSE3)
