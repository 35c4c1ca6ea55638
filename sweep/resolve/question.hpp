#pragma once

#include "io/config/keys/settings.hpp"
#include "sweep/resolve/inputs.hpp"
#include "sweep/resolve/point.hpp"

// What `deploy` resolves its keys to.
namespace moecarlo {

/// A width with its spare slots, and the batches, in requests per GPU, that the keys and the memory allow it.
struct Shape {
  Row keys;  ///< all but the batch, unless that is pinned
  int ep = 1;
  int redundant_slots = 0;
  int least_batch = 1;
  int most_batch = 1;   ///< below `least_batch` if nothing fits
  Memory least_memory;  ///< at the least batch
  /// 1 if a batch may serve less than the one below it, because its halves or its tokens are rounded up.
  int jag = 0;
  bool launches = true;

  [[nodiscard]] bool fits() const { return most_batch >= least_batch; }
};

/// One pool's part of a question.
struct PoolQuestion {
  Phase phase = Phase::kDecode;
  std::vector<Shape> shapes;
  bool batch_is_pinned = false;
  double steps_per_request = 1;  ///< in prefill, the chunks of a prompt
  double output_tokens = 0;      ///< in decode
  std::optional<double> max_ttft_ms;

  /// With `most_steps`, a first look at the point.
  [[nodiscard]] Point point(const Shape& shape, int batch, Inputs& inputs,
                            std::optional<int> most_steps = {}) const;
  /// The longest step that meets the target.
  [[nodiscard]] double longest_step_ms(const Spec& spec) const;
  /// The requests that one GPU's step completes, on average.
  [[nodiscard]] double requests_per_step(const Spec& spec) const;
};

struct Question {
  Row keys;           ///< as given
  std::string label;  ///< names it among the others, or is empty
  int gpus = 0;
  bool assumes_routing = false;  ///< there is no dump
  PoolQuestion decode;
  PoolQuestion prefill;
  double longest_context = 0;
  std::optional<Row> unbalancing = {};  ///< the keys that take the balancer off, if the user chose none
};

Question resolve_question(const Row& given, Inputs& inputs);
/// One for each combination of the keys.
std::vector<Question> resolve_questions(const Sweep& sweep, Inputs& inputs);

}  // namespace moecarlo
