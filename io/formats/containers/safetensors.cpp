#include "io/formats/containers/containers.hpp"
#include "io/formats/text/json.hpp"
#include "io/formats/text/words.hpp"

namespace moecarlo {
namespace {

std::vector<int64_t> integers(const Json& entry, std::string_view field) {
  const Json& list = member(entry, field);
  if (!list.is_array() ||
      !std::all_of(list.begin(), list.end(), [](const Json& n) { return n.is_number_unsigned(); })) {
    refuse("its {} is {}; it must be a list of whole numbers", field, shorten(dump(list)));
  }
  return list.get<std::vector<int64_t>>();
}

}  // namespace

Contents parse_safetensors(Buffer bytes) {
  static const std::map<std::string, Dtype> types{
      {"I8", Dtype::kI8},   {"U8", Dtype::kU8},     {"I16", Dtype::kI16}, {"U16", Dtype::kU16},
      {"I32", Dtype::kI32}, {"U32", Dtype::kU32},   {"I64", Dtype::kI64}, {"U64", Dtype::kU64},
      {"F16", Dtype::kF16}, {"BF16", Dtype::kBF16}, {"F32", Dtype::kF32}, {"F64", Dtype::kF64}};
  const auto data = std::make_shared<Buffer>(std::move(bytes));
  const auto size = static_cast<int64_t>(data->size());
  const auto length = load<int64_t>(data->data());
  if (length > size - 8)
    refuse("its safetensors header claims {} bytes of the {} there; it is cut short", length, size);
  const Json header = parse_json(data->view().substr(8, length));

  Contents contents;
  for (auto entry = header.begin(); entry != header.end(); ++entry) {
    if (entry.key() == "__metadata__") {
      for (auto item = entry->begin(); entry->is_object() && item != entry->end(); ++item) {
        const auto number = item->is_string() ? parse_number(item->get<std::string>()) : std::nullopt;
        if (number) contents.numbers[item.key()] = *number;
      }
      continue;
    }
    const Json& dtype = member(*entry, "dtype");
    const auto type = types.find(dtype.is_string() ? dtype.get<std::string>() : "");
    if (type == types.end()) continue;
    contents.arrays.push_back(located("tensor " + quote(entry.key()), [&] {
      const auto range = integers(*entry, "data_offsets");
      const auto shape = integers(*entry, "shape");
      if (range.size() != 2 || range[0] < 0 || range[0] > size || range[1] < range[0] ||
          range[1] - range[0] != element_count(shape) * size_of(type->second)) {
        refuse("its data_offsets do not match its shape {}, or the file is cut short",
               shorten(dump(member(*entry, "shape"))));
      }
      return Array::dense(entry.key(), shape, type->second, data, 8 + length + range[0]);
    }));
  }
  return contents;
}

}  // namespace moecarlo
