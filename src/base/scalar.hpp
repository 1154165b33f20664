#pragma once

#include <plait/array.hpp>

#include <cstdint>
#include <string>

#include "base/dtype.hpp"

namespace plait {

/// One element of any dtype.
class Scalar {
 public:
  Scalar() = default;

  /// The element whose bytes are the low `byte_size(dtype)` of `bits`.
  static Scalar from_bits(DType dtype, std::uint64_t bits);
  /// `value`, converted as `cast` converts an f64 or an i64.
  static Scalar from_double(DType dtype, double value);
  static Scalar from_integer(DType dtype, std::int64_t value);

  [[nodiscard]] DType dtype() const { return dtype_; }
  /// The element's bytes, zero-extended.
  [[nodiscard]] std::uint64_t bits() const { return bits_; }
  /// The value, converted as `cast` converts to f64 or to i64.
  [[nodiscard]] double to_double() const;
  [[nodiscard]] std::int64_t to_integer() const;

  /// The same dtype and the same bits: NaN equals NaN, and 0 is not -0.
  bool operator==(const Scalar&) const = default;

 private:
  DType dtype_ = DType::f32;
  std::uint64_t bits_ = 0;
};

/// The notable values of a dtype.
struct Traits {
  Scalar zero;
  Scalar one;
  /// The ends of the order: the infinities, for floats.
  Scalar lowest;
  Scalar highest;
  /// The gap between one and the next value; 0 for bool and the integers.
  double epsilon = 0;
};

Traits traits(DType dtype);

/// Floats round to nearest, ties to even; integers wrap; float to integer saturates, with 0 for
/// NaN; any nonzero value is true. An integer goes to f16 or bf16 by way of f64.
Scalar cast(Scalar value, DType dtype);

/// |actual - expected| <= absolute + relative * |expected| for finite floats, and equality for all
/// else. NaN is close to NaN.
bool is_close(Scalar actual, Scalar expected, double relative, double absolute);

/// The shortest text that gives the value back.
std::string to_string(Scalar value);

/// Access by row-major position, at any alignment.
Scalar element(const Array& array, std::int64_t position);
void set_element(Array& array, std::int64_t position, Scalar value);

/// An array of rank 0.
Array to_array(Scalar value);

}  // namespace plait
