#pragma once

#include <set>

#include "io/formats/containers/flattener.hpp"
#include "io/formats/containers/pickle.hpp"

namespace moecarlo {

/// Everything that a pickle builds. Calls are never made: the few that stand for data are imitated, and any other
/// gives a placeholder that holds nothing.
class PickleValues {
 public:
  enum class Kind : uint8_t {
    kNone,
    kPlaceholder,
    kNumber,
    kText,
    kList,
    kDict,
    kGlobal,
    kNumpyType,
    kStorage,
    kArray,
  };
  /// Values refer to each other by their place in one list, so cycles do no harm.
  struct Value {
    Kind kind = Kind::kNone;
    double number = 0;
    size_t detail = 0;  ///< into the texts, the items or the arrays
  };

  /// Keeps a reference to `load_storage`.
  PickleValues(size_t pickle_bytes, const StorageLoader& load_storage);

  Value text(Kind kind, std::string_view text);
  Value items(Kind kind, std::vector<Value> items);
  /// A PyTorch storage, from its persistent id.
  Value storage(Value reference);
  Value call(Value function, Value arguments);
  /// Adds items to a list, or keys and values in turn to a dict.
  void extend(Value target, Kind kind, const std::vector<Value>& more);
  void set_state(Value target, Value state);
  [[nodiscard]] const std::string& text_of(Value value, Kind kind) const;

  Contents finish(Value top);

  [[noreturn]] static void malformed();

 private:
  [[nodiscard]] const std::vector<Value>& list_of(Value value, size_t least) const;
  [[nodiscard]] std::vector<int64_t> sizes_in(Value list) const;
  [[nodiscard]] std::string key_text(Value key) const;
  Value array(Kind kind, Array array);
  Value placeholder(const std::string& name);
  Value tensor(const std::vector<Value>& parts, bool states_type);
  Array numpy_array(Value bytes, Value type, Value shape, bool by_columns);
  void spend(size_t cost);
  void emit(Value value, Flattener& out);

  size_t budget_;
  const StorageLoader* load_storage_;
  std::vector<std::string> texts_;
  std::vector<std::vector<Value>> items_;
  std::vector<Array> arrays_;
  std::set<std::string> unread_;
};

}  // namespace moecarlo
