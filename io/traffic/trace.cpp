#include <cmath>
#include <numeric>

#include "io/formats/text/words.hpp"
#include "io/traffic/layers.hpp"
#include "io/traffic/pollution.hpp"
#include "io/traffic/recording.hpp"

namespace moecarlo {
namespace {

/// Reads one token's picks in one layer, and says what they are.
class PickReader {
 public:
  PickReader(const Array& ids, int experts) : ids_(&ids), experts_(experts), values_(ids.shape[2]) {}

  /// The picks before any padding. There are none in a row of all 0, as engines leave a dense or unfilled layer, or
  /// of all 255 or 65535, which is -1 unsigned.
  std::span<const double> read(int64_t token, int64_t layer) {
    ids_->read(token * ids_->strides[0] + layer * ids_->strides[1], values_);
    const double first = values_[0];
    if (values_.size() > 1 && first == values_[1] && (first == 0 || is_largest_of_type(first)) &&
        std::ranges::count(values_, first) == std::ssize(values_)) {
      return {};
    }
    const auto is_padding = [&](double id) { return id == kPadding || (id >= experts_ && is_largest_of_type(id)); };
    return std::span(values_).first(std::remove_if(values_.begin(), values_.end(), is_padding) - values_.begin());
  }

  /// The same, refusing ids that are out of range or repeated.
  std::span<const double> read_checked(int64_t token, int64_t layer, int32_t layer_number) {
    const auto picks = read(token, layer);
    seen_.resize(experts_);
    ++row_;
    for (const double id : picks) {
      if (!(id >= 0 && id < experts_) || id != static_cast<int>(id)) {
        refuse(
            "token {}, layer {}: the expert id is {}; ids must be whole numbers from 0 to {}, and if these are not "
            "picks, say what they are with traffic_layout",
            token, layer_number, id, experts_ - 1);
      }
      if (std::exchange(seen_[static_cast<int>(id)], row_) == row_) {
        refuse(
            "token {}, layer {}: expert {} is picked twice; a token's picks must differ, and if these are not "
            "picks, say what they are with traffic_layout",
            token, layer_number, id);
      }
    }
    return picks;
  }

 private:
  const Array* ids_;
  int experts_;
  std::vector<double> values_;
  std::vector<int64_t> seen_;
  int64_t row_ = 0;
};

int32_t number_of(const Picks& picks, int64_t layer) {
  return picks.layer_numbers.empty() ? layer_number(static_cast<double>(layer)) : picks.layer_numbers[layer];
}

/// What a layer's picks are at most.
struct Extent {
  int picks = 0;
  int highest = 0;
};

/// By layer.
std::map<int32_t, Extent> survey(const std::vector<Picks>& requests, int experts) {
  std::map<int32_t, Extent> found;
  for (const Picks& picks : requests) {
    PickReader reader(picks.ids, experts > 0 ? experts : kMaxExperts);
    std::vector<Extent*> extents;
    extents.reserve(picks.ids.shape[1]);
    for (int64_t layer = 0; layer < picks.ids.shape[1]; ++layer) extents.push_back(&found[number_of(picks, layer)]);
    located(picks.ids.name.empty() ? "" : quote(picks.ids.name), [&] {
      for (int64_t token = 0; token < picks.ids.shape[0]; ++token) {
        for (int64_t layer = 0; layer < picks.ids.shape[1]; ++layer) {
          const auto ids = reader.read_checked(token, layer, number_of(picks, layer));
          Extent& extent = *extents[layer];
          extent.picks = std::max(extent.picks, static_cast<int>(ids.size()));
          for (const double id : ids) extent.highest = std::max(extent.highest, static_cast<int>(id));
        }
      }
    });
  }
  return found;
}

/// Whether the first token that has picks has one too many, for the id after the model's last.
bool starts_with_shared_expert(const std::vector<Picks>& requests, const TrafficHints& hints) {
  for (const Picks& picks : requests) {
    PickReader reader(picks.ids, hints.experts + 1);
    for (int64_t row = 0; hints.experts > 0 && row < picks.ids.shape[0] * picks.ids.shape[1]; ++row) {
      const auto ids = reader.read(row / picks.ids.shape[1], row % picks.ids.shape[1]);
      if (ids.empty()) continue;
      return std::ranges::count(ids, hints.experts) == 1 && ids.size() > 1 &&
             (hints.top_k == 0 || std::ssize(ids) == hints.top_k + 1);
    }
  }
  return false;
}

/// Copies complete tokens into the compact form.
class Packer {
 public:
  Packer(Traffic& traffic, std::vector<int32_t> layers) : traffic_(&traffic), layers_(std::move(layers)) {}

  /// A lone array in token order is packed where it lies, since writing never overtakes reading.
  void reuse(const Array& ids) {
    const bool in_order = ids.strides == std::vector<int64_t>{ids.shape[1] * ids.shape[2], ids.shape[2], 1};
    if (in_order && size_of(ids.dtype) >= traffic_->trace.id_bytes) out_ = ids.data;
  }

  void add(const Picks& picks) {
    std::vector<int64_t> columns;
    for (int64_t layer = 0; layer < picks.ids.shape[1]; ++layer) {
      if (std::ranges::binary_search(layers_, number_of(picks, layer))) columns.push_back(layer);
    }
    PickReader reader(picks.ids, traffic_->experts);
    auto next_request = picks.request_starts.begin();
    bool continues = false;
    bool counted_request = false;
    for (int64_t token = 0; token < picks.ids.shape[0]; ++token) {
      if (next_request != picks.request_starts.end() && *next_request == token) {
        continues = counted_request = false;
        ++next_request;
      }
      token_.clear();
      for (const int64_t column : columns) {
        for (const double id : reader.read(token, column)) token_.push_back(static_cast<uint16_t>(id));
      }
      // A run of tokens must not cross one that was dropped.
      const bool complete = token_.size() == layers_.size() * traffic_->top_k;
      if (complete && !continues) traffic_->trace.request_starts.push_back(traffic_->trace.tokens);
      continues = complete;
      requests += complete && !std::exchange(counted_request, true) ? 1 : 0;
      if (complete) store();
      if (!complete) ++(token_.empty() ? padding : incomplete);
    }
  }

  void finish() {
    out_->resize(written_);
    out_->shrink_to_fit();
    traffic_->trace.ids = std::shared_ptr<const uint8_t>(out_, reinterpret_cast<const uint8_t*>(out_->data()));
    traffic_->trace.request_starts.push_back(traffic_->trace.tokens);
  }

  int64_t requests = 0;
  int64_t padding = 0;
  int64_t incomplete = 0;

 private:
  void store() {
    const size_t bytes = token_.size() * traffic_->trace.id_bytes;
    if (out_->size() < written_ + bytes) out_->resize(written_ + bytes);
    char* at = out_->data() + written_;
    if (traffic_->trace.id_bytes == 2) {
      std::memcpy(at, token_.data(), bytes);
    } else {
      std::ranges::transform(token_, at, [](uint16_t id) { return static_cast<char>(id); });
    }
    written_ += bytes;
    const uint16_t* id = token_.data();
    for (size_t first = 0; first < traffic_->counts.size(); first += traffic_->experts) {
      for (int j = 0; j < traffic_->top_k; ++j) ++traffic_->counts[first + *id++];
    }
    ++traffic_->trace.tokens;
  }

  Traffic* traffic_;
  std::vector<int32_t> layers_;
  std::shared_ptr<Buffer> out_ = std::make_shared<Buffer>();
  size_t written_ = 0;
  std::vector<uint16_t> token_;
};

}  // namespace

Traffic finish_trace(std::vector<Picks> requests, const TrafficHints& hints, LoadedTraffic& loaded,
                     int& unrecorded) {
  for (const Picks& picks : requests) {
    picks.ids.require_sound();
    if (picks.ids.shape[2] > kMaxTopK) refuse("{} has more than the {} picks allowed", picks.ids.title(), kMaxTopK);
  }
  const int shared = starts_with_shared_expert(requests, hints) ? 1 : 0;
  const std::map<int32_t, Extent> extents = survey(requests, hints.experts + shared);
  std::vector<RecordedLayer> recorded;
  recorded.reserve(extents.size());
  for (const auto& [number, extent] : extents) recorded.push_back({number, extent.highest > 0});
  const ChosenLayers chosen = choose_layers(recorded, hints, loaded);
  const std::vector<int32_t>& layers = chosen.numbers;
  unrecorded = chosen.unrecorded;
  Extent found;
  for (const int32_t layer : layers)
    found = {std::max(found.picks, extents.at(layer).picks), std::max(found.highest, extents.at(layer).highest)};
  if (hints.top_k > 0 && hints.top_k + shared != found.picks) {
    refuse(
        "its tokens have {} each, but top_k = {}; use the model that it was recorded on, or set top_k = {}{}",
        counted(found.picks, "pick"), hints.top_k, found.picks,
        hints.experts == 0 && found.picks == hints.top_k + 1 ? ", or if one is a shared expert, give experts" : "");
  }
  Traffic traffic;
  traffic.layers = static_cast<int>(layers.size());
  traffic.top_k = found.picks;
  traffic.experts = hints.experts > 0 ? hints.experts + shared : found.highest + 1;
  if (hints.experts == 0)
    loaded.notices.push_back(fmt::format("took experts = {} from the highest id", traffic.experts));
  traffic.counts.resize(layers.size() * traffic.experts);
  traffic.trace.id_bytes = traffic.experts > 256 ? 2 : 1;

  Packer packer(traffic, layers);
  if (requests.size() == 1) packer.reuse(requests[0].ids);
  for (Picks& picks : requests) packer.add(std::exchange(picks, {}));
  packer.finish();
  if (traffic.trace.tokens == 0) refuse("none of its tokens has {} picks in every MoE layer", traffic.top_k);
  if (packer.padding > traffic.trace.tokens && !hints.clean) {
    refuse(
        "{} of its {} tokens have no picks, so most of it would be dropped as padding. If each token has a key of "
        "its own, save "
        "the picks as one list [token, layer, pick]; if it is a buffer that was mostly unused, give "
        "--traffic-clean",
        packer.padding, packer.padding + packer.incomplete + traffic.trace.tokens);
  }
  if (packer.padding > 0)
    loaded.notices.push_back(fmt::format("dropped {}", counted(packer.padding, "padding token")));
  if (packer.incomplete > 0) {
    loaded.notices.push_back(
        fmt::format("dropped {}, lacking some layers or picks", counted(packer.incomplete, "incomplete token")));
  }
  loaded.requests = packer.requests;
  if (shared > 0 && !has_shared_expert(traffic, traffic.top_k - 1)) {
    refuse("some of its tokens pick expert {}, but not all, as they would a shared expert; ids run from 0 to {}",
           hints.experts, hints.experts - 1);
  }
  if (shared > 0) drop_shared_expert(traffic, loaded);
  return traffic;
}

}  // namespace moecarlo
