#pragma once

#include <variant>

#include "analysis/cost/pricing.hpp"
#include "sim/engine/scenario.hpp"
#include "sim/named.hpp"

// The arrays that are stored for a point, and their way to and from chunks.
namespace moecarlo {

inline constexpr int kFormatVersion = 3;

struct StageShape {
  std::vector<int32_t> layer_numbers;
  int gpus = 1;
  int slots = 1;
  int experts = 1;
};

struct SampleShape {
  std::vector<StageShape> stages;
  Record record = Record::kGpus;
  bool padded = false;
  int64_t stride = 1;
  int chunk_steps = kBlockSteps;

  static SampleShape of(const Scenario& scenario);
};

struct ArrayInfo {
  template <class Value, class Holder>
  using Member = std::vector<Value> Holder::*;
  /// For max_over_mean, which no block holds: it is worked out as it is stored.
  struct Derived {};

  std::string_view name;
  std::array<std::string_view, 3> axes;  ///< the first is step, plan or layer
  std::string_view units;
  std::string_view long_name;
  /// Where a block holds it.
  std::variant<Derived, Member<int32_t, StageSamples>, Member<double, StageSamples>, Member<int32_t, StagePrices>,
               Member<double, StagePrices>>
      member;
  bool (*present)(const SampleShape&) = nullptr;

  [[nodiscard]] bool is_derived() const { return std::holds_alternative<Derived>(member); }
  [[nodiscard]] bool is_price() const { return is<int32_t, StagePrices>() || is<double, StagePrices>(); }
  [[nodiscard]] bool is_integer() const { return is<int32_t, StageSamples>() || is<int32_t, StagePrices>(); }

  template <class Value, class Holder>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<Member<Value, Holder>>(member);
  }
};

std::span<const ArrayInfo> array_infos();

/// The axes, each with the long name of its scale.
inline constexpr std::array<Named<std::string_view>, 11> kAxes{
    {{"point", "number of the point's group"},
     {"answer", "answer, from the best"},
     {"step", "step, counted from the first scored one"},
     {"layer", "the model's own layer number"},
     {"gpu", "GPU in the group"},
     {"slot", "slot in the group"},
     {"expert", "expert"},
     {"plan", "plan"},
     {"request", "request, in order of arrival"},
     {"moment", "moment of the run"},
     {"rank", "attention rank: the first ones of the pool that decodes, then those of a prefill pool"}}};

/// One stage's instance of an array. Prices come once for each `price_id`.
struct StoredArray {
  const ArrayInfo* info = nullptr;
  int stage = 0;
  std::string price_id;
  std::vector<size_t> chunk_shape;

  [[nodiscard]] size_t chunk_size() const;
  [[nodiscard]] std::string key() const;
};

/// The samples' arrays, or with a `price_id` those prices' arrays.
std::vector<StoredArray> stored_arrays(const SampleShape& shape, const std::string& price_id = "");

/// Stored samples. Any number of threads may read at once.
class SampleSource {
 public:
  SampleSource() = default;
  SampleSource(const SampleSource&) = delete;
  SampleSource& operator=(const SampleSource&) = delete;
  virtual ~SampleSource() = default;

  /// The kSamplerVersion that drew them.
  [[nodiscard]] virtual int sampler_version() const = 0;
  /// The length of the array's first axis; 0 if it is not there.
  [[nodiscard]] virtual int64_t rows(const StoredArray& array) const = 0;
  /// As encode_chunk makes it.
  [[nodiscard]] virtual std::string chunk(const StoredArray& array, int64_t index) const = 0;
};

struct Chunk {
  std::string key;
  int64_t rows = 0;
  std::string bytes;
};

/// Appends the chunks of a block's part of the arrays. `prices` is read only for arrays of prices.
void encode_block(const SampleShape& shape, std::span<const StoredArray> arrays, const Block& block,
                  std::span<const StagePrices> prices, std::vector<Chunk>& chunks);

/// Reads stored samples back as blocks, and throws DamagedData if they fail a check.
class BlockReader {
 public:
  /// Keeps references to both.
  BlockReader(const SampleSource& source, const SampleShape& shape);

  void run(const BlockSink& sink) const;
  /// Reads a block's prices from these arrays, and returns false if the source lacks them. With no `prices` to
  /// fill, it only checks them.
  bool read_prices(std::span<const StoredArray> arrays, const Block& block, std::span<StagePrices> prices) const;
  [[nodiscard]] int64_t steps() const { return steps_; }

 private:
  template <class T>
  void read(const StoredArray& array, const Block& block, std::vector<T>* values) const;

  const SampleSource* source_;
  const SampleShape* shape_;
  std::vector<StoredArray> arrays_;
  int64_t steps_ = 0;
  std::vector<std::vector<double>> plan_starts_;  ///< by stage
};

}  // namespace moecarlo
