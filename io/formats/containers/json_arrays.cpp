#include "io/formats/containers/containers.hpp"
#include "io/formats/containers/flattener.hpp"
#include "io/formats/text/json.hpp"
#include "io/formats/text/words.hpp"

namespace moecarlo {
namespace {

class Events final : public Json::json_sax_t {
 public:
  explicit Events(Flattener& out) : out_(&out) {}

  // clang-format off
  bool null() override { out_->null(); return true; }
  bool boolean(bool value) override { out_->number(value ? 1 : 0); return true; }
  bool number_integer(number_integer_t value) override { out_->number(static_cast<double>(value)); return true; }
  bool number_unsigned(number_unsigned_t value) override { out_->number(static_cast<double>(value)); return true; }
  bool number_float(number_float_t value, const string_t& /*text*/) override { out_->number(value); return true; }
  bool string(string_t& value) override { out_->text(value); return true; }
  bool binary(binary_t& /*value*/) override { return null(); }
  bool start_object(size_t /*size*/) override { out_->open(false); return true; }
  bool key(string_t& name) override { out_->key(name); return true; }
  bool end_object() override { out_->close(); return true; }
  bool start_array(size_t /*size*/) override { out_->open(true); return true; }
  bool end_array() override { out_->close(); return true; }
  // clang-format on
  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    refuse_json(error);
  }

 private:
  Flattener* out_;
};

/// Python writes NaN and Infinity, which JSON lacks. As empty lists they spoil only the arrays that hold them.
void blank_non_finite(Buffer& text) {
  for (const std::string_view word : {"NaN", "-Infinity", "Infinity"}) {
    for (size_t at = 0; (at = text.view().find(word, at)) != std::string_view::npos; at += word.size()) {
      if (at == 0 || std::string_view("[,: \n\t").find(text.view()[at - 1]) == std::string_view::npos) continue;
      std::fill_n(text.data() + at, word.size(), ' ');
      std::copy_n("[]", 2, text.data() + at);
    }
  }
}

}  // namespace

Contents parse_json_arrays(Buffer text) {
  blank_non_finite(text);
  Flattener flattener;
  Events events(flattener);
  const auto parse = [&](std::string_view part) {
    Json::sax_parse(part, &events, Json::input_format_t::json, true, true);
  };
  const std::string_view body = trim(text.view());
  const size_t first_end = body.find('\n');
  if (first_end == std::string_view::npos || !Json::accept(body.substr(0, first_end))) {
    parse(text.view());
  } else {
    flattener.open(true);
    int64_t number = 0;
    for (std::string_view rest = text.view(); !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(rest.size(), line.size() + 1));
      ++number;
      if (!trim(line).empty()) located(fmt::format("line {}", number), [&] { parse(line); });
    }
    flattener.close();
  }
  text = Buffer();
  return std::move(flattener).finish();
}

}  // namespace moecarlo
