#include "io/formats/containers/pickle.hpp"

#include <unordered_map>
#include <utility>

#include "io/formats/containers/pickle_values.hpp"
#include "sim/error.hpp"

namespace moecarlo {
namespace {

/// Pickle's stack machine. The opcodes are those of Python's pickletools module.
class Unpickler {
 public:
  Unpickler(std::string_view bytes, const StorageLoader& load_storage)
      : rest_(bytes), values_(bytes.size(), load_storage) {}

  Contents run() {
    for (char code = 0; (code = take(1)[0]) != '.';) {
      if (!read_scalar(code) && !read_container(code) && !read_reference(code) && !read_object(code)) {
        refuse("its pickle has the opcode 0x{:02x}, which plain data and tensors do not need",
               static_cast<uint8_t>(code));
      }
    }
    return values_.finish(pop());
  }

 private:
  using Kind = PickleValues::Kind;
  using Value = PickleValues::Value;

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

  Value top() {
    if (stack_.size() <= (marks_.empty() ? 0 : marks_.back())) PickleValues::malformed();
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
    if (marks_.empty()) PickleValues::malformed();
    auto values = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return values;
  }

  // These return true, for an opcode that was understood.
  bool push(Value value) {
    stack_.push_back(value);
    return true;
  }
  bool push_number(double number) { return push({Kind::kNumber, number}); }
  bool push_text(size_t length) { return push(values_.text(Kind::kText, take(length))); }
  bool push_list(std::vector<Value> items) { return push(values_.items(Kind::kList, std::move(items))); }
  bool push_global(const std::string& module, const std::string& member) {
    return push(values_.text(Kind::kGlobal, module + "." + member));
  }
  bool push_call(const std::vector<Value>& parts) { return push(values_.call(parts[0], parts[1])); }
  bool extend(Kind kind, const std::vector<Value>& more) {
    values_.extend(top(), kind, more);
    return true;
  }
  bool recall(size_t key) {
    if (!memo_.contains(key)) PickleValues::malformed();
    return push(memo_[key]);
  }

  static double long_from(std::string_view bytes) {
    double value = bytes.empty() ? 0 : static_cast<signed char>(bytes.back());
    for (size_t i = bytes.size(); i-- > 1;) value = value * 256 + static_cast<unsigned char>(bytes[i - 1]);
    return value;
  }

  // clang-format off
  bool read_scalar(char code) {
    switch (code) {
      case '\x80': take(1); return true;
      case '\x95': take(8); return true;
      case 'N': return push({});
      case '\x88': return push_number(1);
      case '\x89': return push_number(0);
      case 'K': return push_number(take<uint8_t>());
      case 'M': return push_number(take<uint16_t>());
      case 'J': return push_number(take<int32_t>());
      case '\x8A': return push_number(long_from(take(take<uint8_t>())));
      case '\x8B': return push_number(long_from(take(take<uint32_t>())));
      case 'G': return push_number(std::bit_cast<double>(__builtin_bswap64(take<uint64_t>())));
      case '\x8C': case 'U': case 'C': return push_text(take<uint8_t>());
      case 'X': case 'T': case 'B': return push_text(take<uint32_t>());
      case '\x8D': case '\x8E': case '\x96': return push_text(take<uint64_t>());
      default: return false;
    }
  }

  bool read_container(char code) {
    switch (code) {
      case '(': marks_.push_back(stack_.size()); return true;
      case '0': pop(); return true;
      case '1': pop_to_mark(); return true;
      case ']': case ')': case '\x8F': return push_list({});
      case '}': return push(values_.items(Kind::kDict, {}));
      case 't': case '\x91': return push_list(pop_to_mark());
      case '\x85': case '\x86': case '\x87': return push_list(pop(static_cast<uint8_t>(code) - 0x84));
      case 'a': return extend(Kind::kList, pop(1));
      case 'e': case '\x90': return extend(Kind::kList, pop_to_mark());
      case 's': return extend(Kind::kDict, pop(2));
      case 'u': return extend(Kind::kDict, pop_to_mark());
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
      case 'Q': return push(values_.storage(pop()));
      default: return false;
    }
  }

  bool read_object(char code) {
    switch (code) {
      case 'c': { const std::string module = take_line(); return push_global(module, take_line()); }
      case '\x93': { const auto pair = pop(2); return push_global(values_.text_of(pair[0], Kind::kText), values_.text_of(pair[1], Kind::kText)); }
      case 'R': case '\x81': return push_call(pop(2));
      case '\x92': return push_call(pop(3));
      case 'b': { const Value state = pop(); values_.set_state(top(), state); return true; }
      default: return false;
    }
  }
  // clang-format on

  std::string_view rest_;
  PickleValues values_;
  std::vector<Value> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<size_t, Value> memo_;
};

}  // namespace

Contents parse_pickle(std::string_view bytes, const StorageLoader& load_storage) {
  return Unpickler(bytes, load_storage).run();
}

}  // namespace moecarlo
