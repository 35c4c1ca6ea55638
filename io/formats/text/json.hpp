#pragma once

#include <nlohmann/json.hpp>
#include <span>

#include "io/formats/text/notes.hpp"
#include "sim/error.hpp"

namespace moecarlo {

using Json = nlohmann::json;

/// A whole document, with comments allowed. Errors give the line and column. Keys that an object repeats, and deep
/// nesting, are refused.
Json parse_json(std::string_view text);
[[noreturn]] void refuse_json(const Json::exception& error);

/// A member by its name in any letter case; null if it is absent or `object` is not one.
const Json& member(const Json& object, std::string_view name);

/// A whole number from `least` to `most`, which may be written as a float; otherwise an InputError about `what`.
int whole_number(const Json& value, std::string_view what, int least, int most);

std::string dump(const Json& value);
/// Text as a JSON string, with its quotes.
std::string json_string(std::string_view text);

Json notes_to_json(std::span<const Note> notes);
std::vector<Note> notes_from_json(const Json& list);

}  // namespace moecarlo
