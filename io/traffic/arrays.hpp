#pragma once

#include "io/traffic/families.hpp"
#include "io/traffic/layout.hpp"
#include "io/traffic/recording.hpp"

// Traffic that is not a table: which of a file's arrays hold it, what they hold, and adding them to a recording.
namespace moecarlo {

/// Whether the file has an array under a name that only an engine gives one, and not as a table's field.
bool has_engine_signature(const Contents& contents);
/// By their names where those are known, and otherwise by their shapes. There is at least one.
std::vector<Family> choose_families(const Contents& contents, const TrafficHints& hints,
                                    const StatedLayout& layout);
std::string titles_of(const std::vector<Family>& families);

/// Whether an array's name says that it holds expert ids, or that it holds counts.
bool names_picks(std::string_view name);
bool names_counts(std::string_view name);
/// Whether the last axis holds a token's picks and not a count for each expert.
bool holds_picks(const Array& array, const TrafficHints& hints);
/// Takes off the last columns of picks, where they hold nothing but the largest value of their type.
void drop_padded_columns(Array& array, const TrafficHints& hints);
/// Whether the last axis holds an expert's id and its count.
bool holds_pairs(const Family& family, const TrafficHints& hints);
/// Refuses an array that is more likely a placement, or a table whose columns are not named.
void check_is_traffic(const Array& array, const TrafficHints& hints);

/// Takes off an index column and unlabelled totals, and turns [expert, layer] round, where the values prove them.
void tidy_matrices(Contents& contents, const TrafficHints& hints, Recording& recording);

void add_counts(const Contents& contents, const Family& family, const TrafficHints& hints,
                const StatedLayout& layout, Recording& recording);
void add_pairs(const Family& family, Recording& recording);
void add_picks(const Contents& contents, const Family& family, const TrafficHints& hints,
               const StatedLayout& layout, Recording& recording);
/// From an array of [token, pick] for each layer of one request.
Picks stack_layers(const Family& family, std::span<const Family::Member> members);
/// Keeps the prompt's rows or the generated ones, as the phase asks, where responses say how long their prompts
/// were.
void select_phase(const Contents& contents, std::span<Picks> responses, const TrafficHints& hints,
                  Recording& recording);

}  // namespace moecarlo
