#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/formats/text/buffer.hpp"

namespace moecarlo {

enum class Dtype : uint8_t { kI8, kU8, kI16, kU16, kI32, kU32, kI64, kU64, kF16, kBF16, kF32, kF64 };
int64_t size_of(Dtype dtype);

/// What fills the gaps in a ragged array, and what engines pad with.
inline constexpr double kPadding = -1;
inline constexpr size_t kMaxRank = 8;

/// Numbers in a file, with no meaning attached. Copies share the data.
struct Array {
  std::string name;  ///< its path in the file, with `/` between the parts
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  ///< in elements
  std::shared_ptr<Buffer> data;
  int64_t offset = 0;  ///< in bytes
  Dtype dtype = Dtype::kF64;
  bool big_endian = false;
  bool headerless = false;   ///< the file gave no shape, so it is flat
  bool by_record = false;    ///< its first axis runs over a list of objects
  bool unlabelled = false;   ///< it is a table with no header, so nothing says what its columns are
  int64_t first_record = 0;  ///< which of the objects the first axis starts at
  std::shared_ptr<const std::vector<bool>> absent;  ///< which records lack it and so are padded; null if none does
  std::shared_ptr<const std::vector<int64_t>> labels;  ///< the numbers in a matrix's column headings, if it has any
  std::string ragged;                                  ///< where its rows first differ in length, if they do
  std::string problem;  ///< why it cannot be used, which matters only if it is wanted

  /// Rows after rows, from `offset` to the end of `data`, which the shape must fill. Overflow is refused.
  static Array dense(std::string name, std::vector<int64_t> shape, Dtype dtype, std::shared_ptr<Buffer> data,
                     int64_t offset = 0);

  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
  [[nodiscard]] int64_t size() const;
  /// The last part of the name.
  [[nodiscard]] std::string_view leaf() const { return std::string_view(name).substr(name.rfind('/') + 1); }
  /// The name up to its leaf.
  [[nodiscard]] std::string_view folder() const { return std::string_view(name).substr(0, name.rfind('/') + 1); }
  /// Its name and shape, for a message.
  [[nodiscard]] std::string title() const;
  /// Refuses an array with a problem.
  void require_sound() const;

  /// Reads along the last axis, from the element at `position`, a sum of indices times strides.
  void read(int64_t position, std::span<double> values) const;
  /// Where a row along the last axis starts, counting rows over all the other axes.
  [[nodiscard]] int64_t position_of_row(int64_t row) const;
  [[nodiscard]] double at(int64_t index) const;
  /// One row of a matrix.
  [[nodiscard]] std::vector<double> row(int64_t index) const;
  /// The sub-array at an index of the first axis.
  [[nodiscard]] Array slice(int64_t index) const;
  /// The indices from `first` to before `end` of an axis.
  [[nodiscard]] Array part(int axis, int64_t first, int64_t end) const;
  /// A copy with only the indices of the first axis that `dropped` does not mark.
  [[nodiscard]] Array without(const std::vector<bool>& dropped) const;
  [[nodiscard]] bool lacks(int64_t record) const { return absent && (*absent)[record]; }
  [[nodiscard]] Array swapped(int axis, int other) const;
  /// With an axis of length 1 put in.
  [[nodiscard]] Array with_axis(int axis) const;
};

/// The product of a shape, or an InputError if it is negative or absurd.
int64_t element_count(std::span<const int64_t> shape);

/// A growing list of numbers, held in the narrowest type that is exact.
class Column {
 public:
  void push(double value);
  void set(int64_t index, double value);
  /// Appends `count` copies of kPadding.
  void pad(int64_t count);
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] double operator[](int64_t index) const;
  [[nodiscard]] Array finish(std::string name, std::vector<int64_t> shape) &&;

 private:
  void widen_for(double value);

  Buffer bytes_;
  Dtype dtype_ = Dtype::kI8;
  int64_t size_ = 0;
};

/// All that a file holds.
struct Contents {
  std::vector<Array> arrays;
  std::map<std::string, double> numbers = {};  ///< single values, by path
  std::vector<std::string> notices = {};       ///< what was passed over
};

}  // namespace moecarlo
