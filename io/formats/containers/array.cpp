#include "io/formats/containers/array.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <Eigen/Core>
#include <algorithm>
#include <array>

#include "io/formats/text/words.hpp"
#include "sim/error.hpp"

namespace moecarlo {
namespace {

template <class Visit>
auto with_type(Dtype dtype, const Visit& visit) {
  switch (dtype) {
    // clang-format off
    case Dtype::kI8: return visit(int8_t{});
    case Dtype::kU8: return visit(uint8_t{});
    case Dtype::kI16: return visit(int16_t{});
    case Dtype::kU16: return visit(uint16_t{});
    case Dtype::kI32: return visit(int32_t{});
    case Dtype::kU32: return visit(uint32_t{});
    case Dtype::kI64: return visit(int64_t{});
    case Dtype::kU64: return visit(uint64_t{});
    case Dtype::kF16: return visit(Eigen::half{});
    case Dtype::kBF16: return visit(Eigen::bfloat16{});
    case Dtype::kF32: return visit(float{});
    default: return visit(double{});
      // clang-format on
  }
}

void read_values(const char* bytes, Dtype dtype, bool big_endian, int64_t stride, std::span<double> values) {
  with_type(dtype, [&](auto zero) {
    std::array<char, sizeof zero> raw{};
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      std::memcpy(raw.data(), bytes + i * stride * std::ssize(raw), raw.size());
      if (big_endian) std::ranges::reverse(raw);
      values[i] = static_cast<double>(std::bit_cast<decltype(zero)>(raw));
    }
  });
}

template <class T>
void store(char* bytes, int64_t index, double value) {
  const auto typed = static_cast<T>(value);
  std::memcpy(bytes + index * sizeof typed, &typed, sizeof typed);
}

void store_as(Dtype dtype, char* bytes, int64_t index, double value) {
  if (dtype == Dtype::kI8) return store<int8_t>(bytes, index, value);
  if (dtype == Dtype::kI16) return store<int16_t>(bytes, index, value);
  if (dtype == Dtype::kI32) return store<int32_t>(bytes, index, value);
  store<double>(bytes, index, value);
}

}  // namespace

int64_t size_of(Dtype dtype) {
  return with_type(dtype, [](auto zero) { return static_cast<int64_t>(sizeof zero); });
}

int64_t element_count(std::span<const int64_t> shape) {
  double bound = 1;
  for (const int64_t length : shape) bound *= length < 0 ? 1e300 : std::max(1.0, static_cast<double>(length));
  if (bound > 0x1p40 || shape.size() > kMaxRank) {
    refuse("it claims the shape [{}], which is more than any file holds",
           shorten(fmt::format("{}", fmt::join(shape, ", "))));
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : static_cast<int64_t>(bound);
}

Array Array::dense(std::string name, std::vector<int64_t> shape, Dtype dtype, std::shared_ptr<Buffer> data,
                   int64_t offset) {
  Array array;
  array.name = std::move(name);
  array.shape = std::move(shape);
  array.dtype = dtype;
  array.data = std::move(data);
  array.offset = offset;
  const int64_t needed = element_count(array.shape) * size_of(dtype);
  const int64_t held = static_cast<int64_t>(array.data->size()) - offset;
  if (offset < 0 || needed > held) {
    refuse("{} needs {} bytes and only {} are there; the file is cut short or its header is wrong", array.title(),
           needed, std::max<int64_t>(held, 0));
  }
  array.strides.assign(array.shape.size(), 1);
  for (int axis = array.rank() - 2; axis >= 0; --axis)
    array.strides[axis] = array.strides[axis + 1] * array.shape[axis + 1];
  return array;
}

int64_t Array::size() const { return element_count(shape); }

std::string Array::title() const {
  return fmt::format("{} [{}]", name.empty() ? "the array" : quote(name), fmt::join(shape, ", "));
}

void Array::require_sound() const {
  if (!problem.empty()) refuse("{}", problem);
}

void Array::read(int64_t position, std::span<double> values) const {
  read_values(data->data() + offset + position * size_of(dtype), dtype, big_endian,
              strides.empty() ? 0 : strides.back(), values);
}

int64_t Array::position_of_row(int64_t row) const {
  int64_t position = 0;
  for (int axis = rank() - 2; axis >= 0; row /= shape[axis--]) position += row % shape[axis] * strides[axis];
  return position;
}

double Array::at(int64_t index) const {
  double value = 0;
  read(strides.empty() ? 0 : index * strides.back(), {&value, 1});
  return value;
}

std::vector<double> Array::row(int64_t index) const {
  std::vector<double> values(shape[1]);
  if (!values.empty()) read(index * strides[0], values);
  return values;
}

Array Array::slice(int64_t index) const {
  Array part = *this;
  part.offset += index * strides.front() * size_of(dtype);
  part.shape.erase(part.shape.begin());
  part.strides.erase(part.strides.begin());
  part.absent.reset();
  return part;
}

Array Array::part(int axis, int64_t first, int64_t end) const {
  Array part = *this;
  part.offset += first * strides[axis] * size_of(dtype);
  part.shape[axis] = end - first;
  if (axis == 0) part.absent.reset();
  return part;
}

Array Array::without(const std::vector<bool>& dropped) const {
  Column values;
  std::vector<bool> still_absent;
  for (int64_t index = 0; index < shape[0]; ++index) {
    if (dropped[index]) continue;
    still_absent.push_back(lacks(index));
    const Array kept = part(0, index, index + 1);
    std::vector<double> row(kept.shape.back());
    for (int64_t i = 0; !row.empty() && i < kept.size() / std::ssize(row); ++i) {
      kept.read(kept.position_of_row(i), row);
      for (const double value : row) values.push(value);
    }
  }
  std::vector<int64_t> shorter = shape;
  shorter[0] = std::ssize(still_absent);
  Array copy = std::move(values).finish(name, std::move(shorter));
  copy.by_record = by_record;
  copy.unlabelled = unlabelled;
  copy.labels = labels;
  copy.ragged = ragged;
  copy.problem = problem;
  if (std::ranges::count(still_absent, true) > 0) copy.absent = std::make_shared<std::vector<bool>>(still_absent);
  return copy;
}

Array Array::swapped(int axis, int other) const {
  Array turned = *this;
  std::swap(turned.shape[axis], turned.shape[other]);
  std::swap(turned.strides[axis], turned.strides[other]);
  turned.absent.reset();
  return turned;
}

Array Array::with_axis(int axis) const {
  Array wider = *this;
  wider.shape.insert(wider.shape.begin() + axis, 1);
  wider.strides.insert(wider.strides.begin() + axis, 0);
  if (axis == 0) wider.absent.reset();
  return wider;
}

void Column::widen_for(double value) {
  const double size = std::abs(value);
  const bool whole = size <= INT32_MAX && value == static_cast<int32_t>(value);
  const Dtype needed = !whole             ? Dtype::kF64
                       : size > INT16_MAX ? Dtype::kI32
                       : size > INT8_MAX  ? Dtype::kI16
                                          : Dtype::kI8;
  if (needed <= dtype_) return;
  bytes_.resize(size_ * size_of(needed));
  for (int64_t i = size_ - 1; i >= 0; --i) store_as(needed, bytes_.data(), i, (*this)[i]);
  dtype_ = needed;
}

void Column::push(double value) {
  widen_for(value);
  bytes_.extend(size_of(dtype_));
  store_as(dtype_, bytes_.data(), size_++, value);
}

void Column::set(int64_t index, double value) {
  widen_for(value);
  store_as(dtype_, bytes_.data(), index, value);
}

void Column::pad(int64_t count) {
  bytes_.extend(count * size_of(dtype_));
  for (int64_t i = 0; i < count; ++i) store_as(dtype_, bytes_.data(), size_++, kPadding);
}

double Column::operator[](int64_t index) const {
  double value = 0;
  read_values(bytes_.data() + index * size_of(dtype_), dtype_, false, 1, {&value, 1});
  return value;
}

Array Column::finish(std::string name, std::vector<int64_t> shape) && {
  bytes_.shrink_to_fit();
  return Array::dense(std::move(name), std::move(shape), dtype_, std::make_shared<Buffer>(std::move(bytes_)));
}

}  // namespace moecarlo
