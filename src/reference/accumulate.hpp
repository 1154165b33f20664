#pragma once

// Sums are more exact here than compiled code has to be: floats accumulate in f64 and round once.
// Integers accumulate in 64-bit words, which wrap as each narrower dtype does.

#include <plait/array.hpp>

#include <cstdint>
#include <type_traits>
#include <vector>

#include "base/arithmetic.hpp"

namespace plait::reference {

/// A running reduction of elements of one dtype.
class Accumulator {
 public:
  Accumulator(BinaryOp op, DType dtype)
      : op_(op), dtype_(dtype), total_(identity_of(op, is_float(dtype) ? DType::f64 : dtype)) {}

  void include(Scalar value) { total_ = apply(op_, total_, cast(value, total_.dtype())); }
  [[nodiscard]] Scalar result() const { return cast(total_, dtype_); }

 private:
  BinaryOp op_;
  DType dtype_;
  Scalar total_;
};

// Sums of products work on plain numbers: `double` for floats, and `std::uint64_t` for integers.

template <class Number>
std::vector<Number> unpack(const Array& array) {
  std::vector<Number> numbers(array.size());
  for (std::int64_t i = 0; i < array.size(); ++i) {
    if constexpr (std::is_floating_point_v<Number>) {
      numbers[i] = element(array, i).to_double();
    } else {
      numbers[i] = static_cast<Number>(element(array, i).to_integer());
    }
  }
  return numbers;
}

template <class Number>
void pack(const std::vector<Number>& numbers, Array& array) {
  for (std::int64_t i = 0; i < array.size(); ++i) {
    if constexpr (std::is_floating_point_v<Number>) {
      set_element(array, i, Scalar::from_double(array.dtype(), numbers[i]));
    } else {
      set_element(array, i, Scalar::from_bits(array.dtype(), numbers[i]));
    }
  }
}

/// `sums[i] += factor * row[i]` for each `i` below `count`.
template <class Number>
void add_scaled(Number* sums, Number factor, const Number* row, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sums[i] += factor * row[i];
}

}  // namespace plait::reference
