#include "io/containers/pickle.hpp"

#include <cmath>
#include <unordered_map>

#include "io/containers/flattener.hpp"
#include "io/text/words.hpp"
#include "sim/error.hpp"

namespace moecarlo {
namespace {

constexpr std::string_view kRebuildTensor = "torch._utils._rebuild_tensor_v2";
constexpr std::string_view kOrderedDict = "collections.OrderedDict";

const std::map<std::string, Dtype>& storage_types() {
  static const std::map<std::string, Dtype> types{
      {"torch.CharStorage", Dtype::kI8},   {"torch.ByteStorage", Dtype::kU8},
      {"torch.BoolStorage", Dtype::kU8},   {"torch.ShortStorage", Dtype::kI16},
      {"torch.IntStorage", Dtype::kI32},   {"torch.LongStorage", Dtype::kI64},
      {"torch.HalfStorage", Dtype::kF16},  {"torch.BFloat16Storage", Dtype::kBF16},
      {"torch.FloatStorage", Dtype::kF32}, {"torch.DoubleStorage", Dtype::kF64}};
  return types;
}

enum class Kind : uint8_t { kNone, kNumber, kText, kList, kDict, kGlobal, kStorage, kTensor };

/// Values refer to each other by their place in one list, so cycles do no harm.
struct Value {
  Kind kind = Kind::kNone;
  double number = 0;
  size_t detail = 0;  ///< into the texts, the items or the arrays
};

class Unpickler {
 public:
  Unpickler(std::string_view bytes, const StorageLoader& load_storage)
      : rest_(bytes), budget_(16 * bytes.size() + 4096), load_storage_(&load_storage) {}

  Contents run() {
    for (char code = 0; (code = take(1)[0]) != '.';) {
      if (!read_scalar(code) && !read_container(code) && !read_reference(code)) {
        refuse("its pickle has the opcode 0x{:02x}, which plain data and tensors do not need",
               static_cast<uint8_t>(code));
      }
    }
    Flattener flattener;
    emit(pop(), flattener);
    return std::move(flattener).finish();
  }

 private:
  std::string_view take(size_t count) {
    if (count > rest_.size()) refuse("its pickle is cut short");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }
  template <class T>
  T take() {
    return load<T>(take(sizeof(T)).data());
  }
  std::string take_line() {
    std::string line(take(rest_.find('\n')));
    take(1);
    return line;
  }
  [[noreturn]] static void malformed() { refuse("its pickle is malformed"); }

  Value& top() {
    if (stack_.size() <= (marks_.empty() ? 0 : marks_.back())) malformed();
    return stack_.back();
  }
  Value pop() {
    const Value value = top();
    stack_.pop_back();
    return value;
  }
  std::vector<Value> pop(size_t count) {
    std::vector<Value> values(count);
    while (count > 0) values[--count] = pop();
    return values;
  }
  std::vector<Value> pop_to_mark() {
    if (marks_.empty()) malformed();
    auto values = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return values;
  }
  bool push_number(double number) {
    stack_.push_back({Kind::kNumber, number});
    return true;
  }
  bool push_text(Kind kind, std::string_view text) {
    stack_.push_back({kind, 0, texts_.size()});
    texts_.emplace_back(text);
    return true;
  }
  bool push_items(Kind kind, std::vector<Value> items) {
    stack_.push_back({kind, 0, items_.size()});
    items_.push_back(std::move(items));
    return true;
  }
  bool extend(Kind kind, const std::vector<Value>& more) {
    if (top().kind != kind || (kind == Kind::kDict && more.size() % 2 != 0)) malformed();
    items_[top().detail].insert(items_[top().detail].end(), more.begin(), more.end());
    return true;
  }
  [[nodiscard]] const std::string& text_of(Value value, Kind kind) const {
    if (value.kind != kind) malformed();
    return texts_[value.detail];
  }
  [[nodiscard]] const std::vector<Value>& list_of(Value value, size_t least) const {
    if (value.kind != Kind::kList || items_[value.detail].size() < least) malformed();
    return items_[value.detail];
  }
  static int64_t size_from(Value value) {
    if (value.kind != Kind::kNumber || !(value.number >= 0)) malformed();
    return static_cast<int64_t>(std::min(value.number, 0x1p62));
  }

  static double long_from(std::string_view bytes) {
    double value = bytes.empty() ? 0 : static_cast<signed char>(bytes.back());
    for (size_t i = bytes.size(); i-- > 1;) value = value * 256 + static_cast<unsigned char>(bytes[i - 1]);
    return value;
  }

  // The opcodes are those of Python's pickletools module.
  // clang-format off
  bool read_scalar(char code) {
    switch (code) {
      case '\x80': take(1); return true;
      case '\x95': take(8); return true;
      case 'N': stack_.emplace_back(); return true;
      case '\x88': return push_number(1);
      case '\x89': return push_number(0);
      case 'K': return push_number(take<uint8_t>());
      case 'M': return push_number(take<uint16_t>());
      case 'J': return push_number(take<int32_t>());
      case '\x8A': return push_number(long_from(take(take<uint8_t>())));
      case 'G': return push_number(std::bit_cast<double>(__builtin_bswap64(take<uint64_t>())));
      case 'X': case 'T': case 'B': return push_text(Kind::kText, take(take<uint32_t>()));
      case '\x8C': case 'U': case 'C': return push_text(Kind::kText, take(take<uint8_t>()));
      default: return false;
    }
  }

  bool read_container(char code) {
    switch (code) {
      case '(': marks_.push_back(stack_.size()); return true;
      case ']': case ')': return push_items(Kind::kList, {});
      case '}': return push_items(Kind::kDict, {});
      case 't': return push_items(Kind::kList, pop_to_mark());
      case '\x85': case '\x86': case '\x87': return push_items(Kind::kList, pop(static_cast<uint8_t>(code) - 0x84));
      case 'a': return extend(Kind::kList, pop(1));
      case 'e': return extend(Kind::kList, pop_to_mark());
      case 's': return extend(Kind::kDict, pop(2));
      case 'u': return extend(Kind::kDict, pop_to_mark());
      case 'b': pop(); return top().kind == Kind::kDict;  // an OrderedDict's attributes
      default: return false;
    }
  }

  bool read_reference(char code) {
    switch (code) {
      case 'q': memo_[take<uint8_t>()] = top(); return true;
      case 'r': memo_[take<uint32_t>()] = top(); return true;
      case '\x94': memo_.emplace(memo_.size(), top()); return true;
      case 'h': return recall(take<uint8_t>());
      case 'j': return recall(take<uint32_t>());
      case 'c': case 'i': { const std::string module = take_line(); return push_global(module, take_line()) && code == 'c'; }
      case '\x93': { const auto pair = pop(2); return push_global(text_of(pair[0], Kind::kText), text_of(pair[1], Kind::kText)); }
      case 'Q': return push_storage(list_of(pop(), 3));
      case 'R': { const auto pair = pop(2); return push_call(text_of(pair[0], Kind::kGlobal), pair[1]); }
      default: return false;
    }
  }
  // clang-format on

  bool recall(size_t key) {
    if (!memo_.contains(key)) malformed();
    stack_.push_back(memo_[key]);
    return true;
  }

  bool push_global(const std::string& module, const std::string& member) {
    const std::string name = module + "." + member;
    if (name != kRebuildTensor && name != kOrderedDict && !storage_types().contains(name)) {
      refuse(
          "its pickle names the global {}; only dicts, lists, numbers, strings and tensors are read, and nothing "
          "is run",
          quote(name));
    }
    return push_text(Kind::kGlobal, name);
  }

  bool push_array(Kind kind, Array array) {
    stack_.push_back({kind, 0, arrays_.size()});
    arrays_.push_back(std::move(array));
    return true;
  }

  bool push_storage(const std::vector<Value>& reference) {
    const auto type = storage_types().find(text_of(reference[1], Kind::kGlobal));
    if (type == storage_types().end()) malformed();
    const auto data = (*load_storage_)(text_of(reference[2], Kind::kText));
    const int64_t count = static_cast<int64_t>(data->size()) / size_of(type->second);
    return push_array(Kind::kStorage, Array::dense("", {count}, type->second, data));
  }

  bool push_call(const std::string& name, Value arguments) {
    if (name == kOrderedDict && list_of(arguments, 0).empty()) return push_items(Kind::kDict, {});
    const auto& parts = list_of(arguments, 4);
    if (name != kRebuildTensor || parts[0].kind != Kind::kStorage) malformed();
    Array tensor = arrays_[parts[0].detail];
    const int64_t held = tensor.size();
    const auto& shape = list_of(parts[2], 0);
    const auto& strides = list_of(parts[3], shape.size());
    if (shape.size() > kMaxRank) malformed();
    tensor.shape.resize(shape.size());
    tensor.strides.resize(shape.size());
    auto last = static_cast<double>(size_from(parts[1]));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      tensor.shape[axis] = size_from(shape[axis]);
      tensor.strides[axis] = std::min(size_from(strides[axis]), held);
      last += static_cast<double>(tensor.shape[axis] - 1) * static_cast<double>(tensor.strides[axis]);
    }
    // An expanded tensor repeats its storage, but only so far.
    if (tensor.size() > 0 && (last >= static_cast<double>(held) || tensor.size() > 1024 * held)) {
      refuse("a tensor claims {}, and its storage holds {} values; the file is damaged or cut short",
             tensor.title(), held);
    }
    tensor.offset = std::min(size_from(parts[1]), held) * size_of(tensor.dtype);
    return push_array(Kind::kTensor, std::move(tensor));
  }

  void spend(size_t cost) {
    if (cost > budget_) refuse("its pickle refers to the same values too many times");
    budget_ -= cost;
  }

  void emit(Value value, Flattener& out) {
    spend(value.kind == Kind::kText ? 1 + texts_[value.detail].size() / 64 : value.kind == Kind::kTensor ? 64 : 1);
    if (value.kind == Kind::kNumber) return out.number(value.number);
    if (value.kind == Kind::kText) return out.text(texts_[value.detail]);
    if (value.kind == Kind::kTensor) return out.array(arrays_[value.detail]);
    if (value.kind != Kind::kList && value.kind != Kind::kDict) return out.null();
    const auto& items = items_[value.detail];
    out.open(value.kind == Kind::kList);
    for (size_t i = 0; i < items.size(); ++i) {
      if (value.kind == Kind::kDict) {
        const Value key = items[i++];
        out.key(key.kind == Kind::kText ? texts_[key.detail] : fmt::format("{}", key.number));
      }
      emit(items[i], out);
    }
    out.close();
  }

  std::string_view rest_;
  size_t budget_;
  const StorageLoader* load_storage_;
  std::vector<Value> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<size_t, Value> memo_;
  std::vector<std::string> texts_;
  std::vector<std::vector<Value>> items_;
  std::vector<Array> arrays_;
};

}  // namespace

Contents parse_pickle(std::string_view bytes, const StorageLoader& load_storage) {
  return Unpickler(bytes, load_storage).run();
}

}  // namespace moecarlo
