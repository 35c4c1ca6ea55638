#include "io/formats/containers/pickle_values.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/locale/encoding_utf.hpp>

#include "io/formats/containers/containers.hpp"
#include "io/formats/text/words.hpp"
#include "sim/error.hpp"

namespace moecarlo {
namespace {

using PickleValue = PickleValues::Value;

/// The element type that a storage's class or a tensor's dtype names. An untyped storage holds bytes.
std::optional<Dtype> torch_type(std::string_view name) {
  static const std::map<std::string_view, Dtype> types{
      {"torch.CharStorage", Dtype::kI8},   {"torch.ByteStorage", Dtype::kU8},
      {"torch.BoolStorage", Dtype::kU8},   {"torch.ShortStorage", Dtype::kI16},
      {"torch.IntStorage", Dtype::kI32},   {"torch.LongStorage", Dtype::kI64},
      {"torch.HalfStorage", Dtype::kF16},  {"torch.BFloat16Storage", Dtype::kBF16},
      {"torch.FloatStorage", Dtype::kF32}, {"torch.DoubleStorage", Dtype::kF64},
      {"torch.uint16", Dtype::kU16},       {"torch.uint32", Dtype::kU32},
      {"torch.uint64", Dtype::kU64},       {"torch.storage.UntypedStorage", Dtype::kU8}};
  const auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

int64_t size_from(PickleValue value) {
  if (value.kind != PickleValues::Kind::kNumber || !(value.number >= 0)) PickleValues::malformed();
  return static_cast<int64_t>(std::min(value.number, 0x1p62));
}

/// Protocol 2 has no bytes, so it writes them as text with a code point for each.
std::string bytes_of_text(const std::string& text) {
  const std::u16string codes = boost::locale::conv::utf_to_utf<char16_t>(text);
  return {codes.begin(), codes.end()};
}

}  // namespace

PickleValues::PickleValues(size_t pickle_bytes, const StorageLoader& load_storage)
    : budget_(16 * pickle_bytes + 4096), load_storage_(&load_storage) {}

void PickleValues::malformed() { refuse("its pickle is malformed"); }

PickleValue PickleValues::text(Kind kind, std::string_view text) {
  spend(text.size());
  texts_.emplace_back(text);
  return {kind, 0, texts_.size() - 1};
}

PickleValue PickleValues::items(Kind kind, std::vector<Value> items) {
  items_.push_back(std::move(items));
  return {kind, 0, items_.size() - 1};
}

PickleValue PickleValues::array(Kind kind, Array array) {
  arrays_.push_back(std::move(array));
  return {kind, 0, arrays_.size() - 1};
}

PickleValue PickleValues::placeholder(const std::string& name) {
  constexpr size_t kMostNamed = 8;
  if (unread_.size() < kMostNamed) unread_.insert(shorten(name));
  return {Kind::kPlaceholder};
}

const std::string& PickleValues::text_of(Value value, Kind kind) const {
  if (value.kind != kind) malformed();
  return texts_[value.detail];
}

const std::vector<PickleValue>& PickleValues::list_of(Value value, size_t least) const {
  if (value.kind != Kind::kList || items_[value.detail].size() < least) malformed();
  return items_[value.detail];
}

std::vector<int64_t> PickleValues::sizes_in(Value list) const {
  const auto& values = list_of(list, 0);
  if (values.size() > kMaxRank) malformed();
  std::vector<int64_t> sizes(values.size());
  std::ranges::transform(values, sizes.begin(), size_from);
  return sizes;
}

void PickleValues::extend(Value target, Kind kind, const std::vector<Value>& more) {
  if (target.kind == Kind::kPlaceholder) return;
  if (target.kind != kind || (kind == Kind::kDict && more.size() % 2 != 0)) malformed();
  items_[target.detail].insert(items_[target.detail].end(), more.begin(), more.end());
}

PickleValue PickleValues::storage(Value reference) {
  const auto& parts = list_of(reference, 3);
  const std::string& name = text_of(parts[1], Kind::kGlobal);
  const auto type = torch_type(name);
  if (!type) return placeholder(name);
  const auto data = (*load_storage_)(text_of(parts[2], Kind::kText));
  return array(Kind::kStorage,
               Array::dense("", {static_cast<int64_t>(data->size()) / size_of(*type)}, *type, data));
}

// The parts are the storage, the offset, the shape and the strides. A seventh gives the type of an untyped storage.
PickleValue PickleValues::tensor(const std::vector<Value>& parts, bool states_type) {
  if (parts[0].kind == Kind::kPlaceholder) return parts[0];
  if (parts[0].kind != Kind::kStorage) malformed();
  Array tensor = arrays_[parts[0].detail];
  if (states_type) {
    const auto type = torch_type(text_of(parts.back(), Kind::kGlobal));
    if (!type) return placeholder(text_of(parts.back(), Kind::kGlobal));
    tensor.dtype = *type;
  }
  const int64_t held = static_cast<int64_t>(tensor.data->size()) / size_of(tensor.dtype);
  tensor.shape = sizes_in(parts[2]);
  tensor.strides = sizes_in(parts[3]);
  if (tensor.shape.size() != tensor.strides.size()) malformed();
  auto last = static_cast<double>(size_from(parts[1]));
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    tensor.strides[axis] = std::min(tensor.strides[axis], held);
    last += static_cast<double>(tensor.shape[axis] - 1) * static_cast<double>(tensor.strides[axis]);
  }
  // An expanded tensor repeats its storage, but only so far.
  constexpr int64_t kMostRepeats = 1024;
  if (tensor.size() > 0 && (last >= static_cast<double>(held) || tensor.size() > kMostRepeats * held)) {
    refuse("a tensor claims {}, and its storage holds {} values; the file is damaged or cut short", tensor.title(),
           held);
  }
  tensor.offset = std::min(size_from(parts[1]), held) * size_of(tensor.dtype);
  return array(Kind::kArray, std::move(tensor));
}

Array PickleValues::numpy_array(Value bytes, Value type, Value shape, bool by_columns) {
  // An array of objects has a list in place of bytes, and a type that is refused before they are looked at.
  const std::string_view data = bytes.kind == Kind::kText ? texts_[bytes.detail] : std::string_view();
  spend(data.size());
  return array_of_numpy("", text_of(type, Kind::kNumpyType), sizes_in(shape), by_columns, Buffer(data), 0);
}

PickleValue PickleValues::call(Value function, Value arguments) {
  if (function.kind != Kind::kGlobal) return {Kind::kPlaceholder};
  const std::string name = texts_[function.detail];
  spend(name.size());
  const auto is_numpy = [&](std::string_view member) {
    return name.starts_with("numpy.") && name.ends_with(member);
  };
  const auto argument = [&](size_t index) { return list_of(arguments, index + 1)[index]; };

  if (name == "torch._utils._rebuild_tensor_v2") return tensor(list_of(arguments, 4), false);
  if (name == "torch._utils._rebuild_tensor_v3") {
    const auto& parts = list_of(arguments, 7);
    return tensor({parts.begin(), parts.begin() + 7}, true);
  }
  if (name.starts_with("torch._utils._rebuild_parameter")) return argument(0);
  if (name == "collections.defaultdict" || (name == "collections.OrderedDict" && list_of(arguments, 0).empty()))
    return items(Kind::kDict, {});
  if (name == "collections.Counter") return list_of(arguments, 0).empty() ? items(Kind::kDict, {}) : argument(0);
  if (name == "_codecs.encode") return text(Kind::kText, bytes_of_text(text_of(argument(0), Kind::kText)));
  if (name == "numpy.dtype") return text(Kind::kNumpyType, "<" + text_of(argument(0), Kind::kText));
  if (is_numpy("multiarray._reconstruct")) {
    Array unfilled;
    unfilled.problem = "a NumPy array in its pickle has no data";
    return array(Kind::kArray, std::move(unfilled));
  }
  if (is_numpy("numeric._frombuffer")) {
    const bool by_columns = text_of(argument(3), Kind::kText) == "F";
    return array(Kind::kArray, numpy_array(argument(0), argument(1), argument(2), by_columns));
  }
  if (is_numpy("multiarray.scalar")) {
    const Array scalar = numpy_array(argument(1), argument(0), items(Kind::kList, {}), false);
    if (scalar.problem.empty()) return {Kind::kNumber, scalar.at(0)};
  }
  return placeholder(name);
}

void PickleValues::set_state(Value target, Value state) {
  if (target.kind == Kind::kNumpyType && text_of(list_of(state, 2)[1], Kind::kText) == ">")
    texts_[target.detail].front() = '>';
  if (target.kind != Kind::kArray) return;
  // A version, the shape, the type, whether it is in Fortran's order, and the data.
  const auto& parts = list_of(state, 5);
  arrays_[target.detail] = numpy_array(parts[4], parts[2], parts[1], parts[3].number != 0);
}

void PickleValues::spend(size_t cost) {
  if (cost > budget_) refuse("its pickle refers to the same values too many times");
  budget_ -= cost;
}

/// A tuple, such as (step, layer), reads as keys within keys.
std::string PickleValues::key_text(Value key) const {
  std::vector<std::string> parts;
  for (const Value& part :
       key.kind == Kind::kList ? std::span<const Value>(items_[key.detail]) : std::span<const Value>(&key, 1)) {
    if (parts.size() == kMaxRank) break;
    parts.push_back(part.kind == Kind::kText ? texts_[part.detail].substr(0, Flattener::kLongestKey)
                                             : fmt::format("{}", part.number));
  }
  return fmt::format("{}", fmt::join(parts, "/"));
}

void PickleValues::emit(Value value, Flattener& out) {
  constexpr size_t kBytesPerUnit = 64;
  spend(value.kind == Kind::kText    ? 1 + texts_[value.detail].size() / kBytesPerUnit
        : value.kind == Kind::kArray ? kBytesPerUnit
                                     : 1);
  if (value.kind == Kind::kNumber) return out.number(value.number);
  if (value.kind == Kind::kText) return out.text(texts_[value.detail]);
  if (value.kind == Kind::kArray) return out.array(arrays_[value.detail]);
  if (value.kind != Kind::kList && value.kind != Kind::kDict) return out.null();
  const auto& items = items_[value.detail];
  out.open(value.kind == Kind::kList);
  for (size_t i = 0; i < items.size(); ++i) {
    if (value.kind == Kind::kDict) {
      // Objects as keys cannot be told apart, so their entries are left out.
      const Value key = items[i++];
      if (key.kind != Kind::kText && key.kind != Kind::kNumber && key.kind != Kind::kList) continue;
      out.key(key_text(key));
    }
    emit(items[i], out);
  }
  out.close();
}

Contents PickleValues::finish(Value top) {
  Flattener flattener;
  emit(top, flattener);
  Contents contents = std::move(flattener).finish();
  if (!unread_.empty()) {
    contents.notices.push_back(
        fmt::format("passed over objects that are not plain data, and ran nothing: {}", fmt::join(unread_, ", ")));
  }
  return contents;
}

}  // namespace moecarlo
