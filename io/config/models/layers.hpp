#pragma once

#include "io/config/models/config.hpp"
#include "io/formats/text/words.hpp"

namespace moecarlo {

/// The two parts of one of a model's layers. In a hybrid stack it may have only one.
struct LayerParts {
  enum class Mixer : uint8_t { kNone, kFull, kSliding, kRecurrent, kUnknown };
  enum class Mlp : uint8_t { kNone, kDense, kMoe, kUnknown };
  Mixer mixer = Mixer::kFull;
  Mlp mlp = Mlp::kMoe;
};

/// LongCat's layers each have two attention blocks and two dense MLPs beside their experts, which no key says.
inline bool has_double_layers(const Config& config) {
  return contains(plain_name(dump(config.get({"architectures", "model_type"}))), "longcat");
}

/// Every layer of the main model; none if the config does not say how many there are.
std::vector<LayerParts> read_layers(const Config& config);

}  // namespace moecarlo
