#pragma once

#include "analysis/statistics/summary.hpp"
#include "io/keys/row.hpp"

// Fills a row's results from its keys and its summaries.
namespace moecarlo {

Expert expert_of(const Row& row);
Roof roof_of(const Row& row);
LayerPrice layer_price_of(const Row& row);
/// One for each stage.
std::vector<ExchangePrice> exchange_prices_of(const Row& row, const Scenario& scenario);
/// Whether exchanges are priced at all.
bool has_exchange(const Row& row);

/// What needs no samples: slots, intensity, the ridge and memory.
void fill_closed_forms(Row& row, const Scenario& scenario);
/// Times at the mean load, and the analytic estimates.
void fill_mean_load(Row& row, const Scenario& scenario);
void fill_imbalance(Row& row, const Imbalance& imbalance);
void fill_times(Row& row, const Times& times);
/// The whole step and the speeds, given the time outside routed experts.
void fill_step(Row& row, double rest_ms);

/// The tokens that one request gains in a step.
double tokens_gained(const Row& row);

}  // namespace moecarlo
