#include "base/scalar.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>

namespace plait {
namespace {

static_assert(std::endian::native == std::endian::little, "an element is the low bytes of a word");

constexpr double infinity = std::numeric_limits<double>::infinity();

int bit_width(DType dtype) { return 8 * static_cast<int>(byte_size(dtype)); }

std::uint64_t low_bits(int count) { return ~std::uint64_t{0} >> (64 - count); }

int fraction_bits(DType dtype) {
  switch (dtype) {
    case DType::f16: return 10;
    case DType::bf16: return 7;
    case DType::f32: return 23;
    default: return 52;
  }
}

/// The layout of f16 or bf16.
struct ShortFloat {
  explicit ShortFloat(DType dtype)
      : fraction(fraction_bits(dtype)),
        least_exponent(2 - (1 << (14 - fraction))),
        infinity_bits(low_bits(15 - fraction) << fraction) {}

  [[nodiscard]] double decode(std::uint64_t bits) const {
    const double sign = (bits & sign_bit) != 0 ? -1 : 1;
    const std::uint64_t magnitude = bits & ~sign_bit;
    if (magnitude == infinity_bits) return sign * infinity;
    if (magnitude > infinity_bits) return std::copysign(std::nan(""), sign);
    const std::uint64_t binade = std::max<std::uint64_t>(magnitude >> fraction, 1) - 1;
    const auto significand = static_cast<double>(magnitude - (binade << fraction));
    return sign * std::ldexp(significand, static_cast<int>(binade) + least_exponent - fraction);
  }

  [[nodiscard]] std::uint64_t encode(double value) const {
    const std::uint64_t sign = std::signbit(value) ? sign_bit : 0;
    if (std::isnan(value)) return sign | infinity_bits | (std::uint64_t{1} << (fraction - 1));
    if (std::isinf(value)) return sign | infinity_bits;
    if (value == 0) return sign;
    const int exponent = std::max(std::ilogb(value), least_exponent);
    const double significand = std::nearbyint(std::ldexp(std::abs(value), fraction - exponent));
    // The significand's leading one, and any carry from rounding, add into the exponent's field.
    const auto binade = static_cast<std::uint64_t>(exponent - least_exponent);
    return sign |
           std::min((binade << fraction) + static_cast<std::uint64_t>(significand), infinity_bits);
  }

  static constexpr std::uint64_t sign_bit = 0x8000;
  int fraction;
  /// That of the least normal number.
  int least_exponent;
  std::uint64_t infinity_bits;
};

Scalar from_f32(float value) {
  return Scalar::from_bits(DType::f32, std::bit_cast<std::uint32_t>(value));
}

/// The bits of the integer nearest to `value` on the side of zero.
std::uint64_t saturate(DType dtype, double value) {
  if (std::isnan(value)) return 0;
  if (is_unsigned_integer(dtype)) {
    if (value >= std::ldexp(1.0, bit_width(dtype))) return low_bits(64);
    return value <= 0 ? 0 : static_cast<std::uint64_t>(value);
  }
  const int value_bits = bit_width(dtype) - 1;
  const double limit = std::ldexp(1.0, value_bits);
  if (value >= limit) return low_bits(value_bits);
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(std::max(value, -limit)));
}

std::string short_float_text(Scalar value) {
  for (int digits = 1;; ++digits) {
    std::string text = fmt::format("{:.{}g}", value.to_double(), digits);
    const double rounded = std::strtod(text.c_str(), nullptr);
    if (Scalar::from_double(value.dtype(), rounded) == value) return fmt::format("{}", rounded);
    if (digits == std::numeric_limits<double>::max_digits10) return text;
  }
}

}  // namespace

Scalar Scalar::from_bits(DType dtype, std::uint64_t bits) {
  Scalar value;
  value.dtype_ = dtype;
  value.bits_ = bits & low_bits(bit_width(dtype));
  if (dtype == DType::boolean && value.bits_ != 0) value.bits_ = 1;
  return value;
}

Scalar Scalar::from_double(DType dtype, double value) {
  switch (dtype) {
    case DType::boolean: return from_bits(dtype, value != 0 ? 1 : 0);
    case DType::f16:
    case DType::bf16: return from_bits(dtype, ShortFloat(dtype).encode(value));
    case DType::f32: return from_f32(static_cast<float>(value));
    case DType::f64: return from_bits(dtype, std::bit_cast<std::uint64_t>(value));
    default: return from_bits(dtype, saturate(dtype, value));
  }
}

Scalar Scalar::from_integer(DType dtype, std::int64_t value) {
  if (is_integer(dtype)) return from_bits(dtype, static_cast<std::uint64_t>(value));
  if (dtype == DType::f32) return from_f32(static_cast<float>(value));
  return from_double(dtype, static_cast<double>(value));
}

double Scalar::to_double() const {
  switch (dtype_) {
    case DType::f16:
    case DType::bf16: return ShortFloat(dtype_).decode(bits_);
    case DType::f32: return std::bit_cast<float>(static_cast<std::uint32_t>(bits_));
    case DType::f64: return std::bit_cast<double>(bits_);
    case DType::u64: return static_cast<double>(bits_);
    default: return static_cast<double>(to_integer());
  }
}

std::int64_t Scalar::to_integer() const {
  if (is_float(dtype_)) return static_cast<std::int64_t>(saturate(DType::i64, to_double()));
  const int unused = is_signed_integer(dtype_) ? 64 - bit_width(dtype_) : 0;
  return static_cast<std::int64_t>(bits_ << unused) >> unused;
}

Traits traits(DType dtype) {
  return {.zero = Scalar::from_integer(dtype, 0),
          .one = Scalar::from_integer(dtype, 1),
          .lowest = Scalar::from_double(dtype, dtype == DType::boolean ? 0 : -infinity),
          .highest = Scalar::from_double(dtype, infinity),
          .epsilon = is_float(dtype) ? std::ldexp(1.0, -fraction_bits(dtype)) : 0};
}

Scalar cast(Scalar value, DType dtype) {
  if (value.dtype() == dtype) return value;
  if (is_float(value.dtype())) return Scalar::from_double(dtype, value.to_double());
  if (value.dtype() != DType::u64 || !is_float(dtype)) {
    return Scalar::from_integer(dtype, value.to_integer());
  }
  if (dtype == DType::f32) return from_f32(static_cast<float>(value.bits()));
  return Scalar::from_double(dtype, value.to_double());
}

bool is_close(Scalar actual, Scalar expected, double relative, double absolute) {
  if (actual.dtype() != expected.dtype()) return false;
  if (!is_float(expected.dtype())) return actual == expected;
  const double a = actual.to_double();
  const double b = expected.to_double();
  if (!std::isfinite(a) || !std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
  return std::abs(a - b) <= absolute + relative * std::abs(b);
}

std::string to_string(Scalar value) {
  if (value.dtype() == DType::boolean) return value.bits() != 0 ? "true" : "false";
  if (is_unsigned_integer(value.dtype())) return std::to_string(value.bits());
  if (is_signed_integer(value.dtype())) return std::to_string(value.to_integer());
  const double number = value.to_double();
  if (std::isnan(number)) return "nan";
  if (value.dtype() == DType::f64) return fmt::format("{}", number);
  if (value.dtype() == DType::f32) return fmt::format("{}", static_cast<float>(number));
  return short_float_text(value);
}

Scalar element(const Array& array, std::int64_t position) {
  const std::size_t width = byte_size(array.dtype());
  std::uint64_t bits = 0;
  std::memcpy(&bits, static_cast<const std::byte*>(array.data()) + position * width, width);
  return Scalar::from_bits(array.dtype(), bits);
}

void set_element(Array& array, std::int64_t position, Scalar value) {
  const std::size_t width = byte_size(array.dtype());
  const std::uint64_t bits = cast(value, array.dtype()).bits();
  std::memcpy(static_cast<std::byte*>(array.data()) + position * width, &bits, width);
}

Array to_array(Scalar value) {
  Array array = Array::allocate(value.dtype(), {});
  set_element(array, 0, value);
  return array;
}

}  // namespace plait
