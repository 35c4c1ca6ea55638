#include "io/formats/text/json.hpp"

#include <set>

#include "analysis/unknown.hpp"
#include "io/formats/text/words.hpp"

namespace moecarlo {

void refuse_json(const Json::exception& error) {
  const std::string_view message = error.what();
  refuse("not valid JSON, or cut short: {}", shorten(message.substr(message.find(']') + 2)));
}

Json parse_json(std::string_view text) {
  constexpr int kMaxDepth = 32;
  std::vector<std::set<std::string>> open;
  const auto check = [&](int depth, Json::parse_event_t event, Json& value) {
    if (depth > kMaxDepth) refuse("the JSON is nested more than {} deep", kMaxDepth);
    if (event == Json::parse_event_t::object_start) open.emplace_back();
    if (event == Json::parse_event_t::object_end) open.pop_back();
    if (event == Json::parse_event_t::key && !open.back().insert(value.get<std::string>()).second) {
      refuse("the key {} appears twice in one object", quote(value.get<std::string>()));
    }
    return event != Json::parse_event_t::object_end && event != Json::parse_event_t::value;
  };
  try {
    // The first pass keeps nothing, because with a callback the library takes quadratic time over many objects.
    [[maybe_unused]] const Json checked = Json::parse(text, check, true, true);
    return Json::parse(text, nullptr, true, true);
  } catch (const Json::exception& error) {
    refuse_json(error);
  }
}

const Json& member(const Json& object, std::string_view name) {
  static const Json absent;
  if (!object.is_object()) return absent;
  for (auto entry = object.begin(); entry != object.end(); ++entry) {
    if (entry.key().size() >= name.size() && plain_name(entry.key()) == name) return entry.value();
  }
  return absent;
}

int whole_number(const Json& value, std::string_view what, int least, int most) {
  const double number = value.is_number()   ? value.get<double>()
                        : value.is_string() ? parse_number(value.get<std::string>()).value_or(kUnknown)
                                            : kUnknown;
  if (!(number >= least && number <= most && number == std::floor(number))) {
    refuse("{} is {}; it must be a whole number from {} to {}", what,
           value.is_null() ? "missing" : shorten(dump(value)), least, most);
  }
  return static_cast<int>(number);
}

std::string dump(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string json_string(std::string_view text) { return dump(Json(valid_utf8(text))); }

Json notes_to_json(std::span<const Note> notes) {
  Json list = Json::array();
  for (const Note& note : notes)
    list.push_back({{"kind", note.kind_name()}, {"code", note.code}, {"text", note.text}});
  return list;
}

std::vector<Note> notes_from_json(const Json& list) {
  std::vector<Note> notes;
  for (const Json& note : list) {
    notes.push_back({Note::kind_named(note.at("kind").get<std::string>()), note.at("code").get<std::string>(),
                     note.at("text").get<std::string>()});
  }
  return notes;
}

}  // namespace moecarlo
