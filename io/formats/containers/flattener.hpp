#pragma once

#include <deque>
#include <unordered_map>

#include "io/formats/containers/array.hpp"

namespace moecarlo {

/// Turns a stream of nested lists and objects, from JSON or a pickle, into arrays without holding the tree.
///
/// Nested lists of numbers become an array named by the keys above them. A list of objects is a table: each field
/// becomes an array whose first axis is the record, and `_parent` numbers the record of an enclosing table. Gaps
/// are padded. An array of three axes in a record, or a ready-made one in any list, stands alone as "path/N".
class Flattener {
 public:
  static constexpr size_t kLongestKey = 128;

  Flattener();

  void open(bool list);
  void close();
  void key(std::string_view name);
  void number(double value);
  void text(std::string_view value);
  void null();
  void array(Array value);

  Contents finish() &&;

 private:
  /// Everything found at one path.
  struct Node {
    std::string path;
    std::unordered_map<std::string, Node*> children;
    Node* table = nullptr;     ///< the list whose records hold this
    int64_t record_count = 0;  ///< if this is such a list
    int64_t array_count = 0;
    Column records;               ///< the record of each occurrence
    std::vector<Column> lengths;  ///< of the lists at each depth
    Column values;
    int rank = -1;
    bool mixed = false;
    std::unordered_map<std::string, double> codes;  ///< for text
  };
  /// An object of base64 `data` with its `dtype` and `shape`, as Dynamo sends picks. They may come in any order.
  struct Packed {
    std::string data;
    std::string dtype;
    std::vector<double> shape;
  };
  struct Frame {
    Node* node;
    bool list;
    int depth;  ///< of a list within its nest
    int64_t length = 0;
    Node* table = nullptr;
    Node* field = nullptr;  ///< under an object's latest key
    Packed packed = {};
  };
  class Shaper;

  Node* child(Node* parent, const std::string& name, Node* table);
  /// Counts a new value, and returns its node and its depth in lists.
  std::pair<Node*, int> arrive();
  /// Gives the innermost object's packed data as an array.
  void unpack();

  std::deque<Node> nodes_;
  std::vector<Frame> frames_;
  std::vector<Array> ready_;
};

}  // namespace moecarlo
