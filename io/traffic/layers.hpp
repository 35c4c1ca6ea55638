#pragma once

#include "io/traffic/traffic.hpp"

// Which of a recording's layers are the model's MoE layers.
namespace moecarlo {

struct RecordedLayer {
  int32_t number;
  bool live;  ///< it has routing, so it is not dense
};

struct ChosenLayers {
  std::vector<int32_t> numbers;  ///< of those that were recorded
  int unrecorded = 0;            ///< MoE layers before them, which route by hash
};

/// From layers that ascend. Sets `dense_layers`.
ChosenLayers choose_layers(std::span<const RecordedLayer> recorded, const TrafficHints& hints,
                           LoadedTraffic& loaded);

/// Puts `count` layers of uniform routing before the others.
void add_uniform_layers(Traffic& traffic, int count);

}  // namespace moecarlo
