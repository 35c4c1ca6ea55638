#pragma once

#include "io/config/presets/measurements.hpp"

// What users measure of a server: the results of `vllm bench serve`, `sglang.bench_serving` and AIPerf, or a table.
namespace moecarlo {

/// The figures of a run, in the order of a Measurement's values.
enum RunFigure : uint8_t { kTpotMedian, kTpotMean, kTtftMedian, kTtftMean, kOutputPerGpu, kOutputInAll };

/// Whether a text holds runs, and not the times of single steps or layers.
bool holds_runs(std::string_view text);
/// A table's columns that are neither keys nor such figures go to `ignored`.
std::vector<Measurement> read_runs(std::string_view text, std::vector<std::string>& ignored);

}  // namespace moecarlo
