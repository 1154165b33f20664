#include "support/samples.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <limits>

#include "base/text.hpp"

namespace plait::test {
namespace {

constexpr std::int64_t special_count = 31;
static_assert(special_count * special_count == special_pairs);
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Scalar step(Scalar value, int steps) {
  return Scalar::from_bits(value.dtype(), value.bits() + steps);
}

Scalar special_float(DType dtype, std::size_t which) {
  const Traits notable = traits(dtype);
  const std::array ends = {notable.lowest, notable.highest, step(notable.lowest, -1),
                           step(notable.highest, -1), step(notable.zero, 1)};
  // Among them are ties of rounding, and values just outside the integer dtypes.
  constexpr std::array<double, special_count - 5> others = {
      not_a_number, 0,     -0.0,   1,       -1,     2,      -2,     3,     -3,
      0.5,          -0.5,  1.5,    2.5,     -0.3,   1e-3,   88.5,   -100,  128,
      -129,         255.5, 65520., -0x1p31, 0x1p31, 0x1p32, 0x1p63, 0x1p64};
  if (which < ends.size()) return ends[which];
  return Scalar::from_double(dtype, others.at(which - ends.size()));
}

Scalar special_integer(DType dtype, std::size_t which) {
  const Traits notable = traits(dtype);
  const std::array ends = {notable.lowest, notable.highest, step(notable.lowest, 1),
                           step(notable.highest, -1)};
  // Among them are counts around each width, and values that floats must round.
  constexpr std::array<std::int64_t, special_count - 4> others = {
      0,  1,    -1,  2,   -2,   3,     -3,        7,         8,
      9,  15,   16,  17,  31,   32,    33,        63,        64,
      65, -128, 128, 257, 2049, 65520, 0x1000001, 0x1010001, 0x2000002000000001};
  if (which < ends.size()) return ends[which];
  return Scalar::from_integer(dtype, others.at(which - ends.size()));
}

Scalar special_value(DType dtype, std::int64_t which) {
  const auto place = static_cast<std::size_t>(which % special_count);
  return is_float(dtype) ? special_float(dtype, place) : special_integer(dtype, place);
}

Scalar random_bits(DType dtype, Random& random) {
  return Scalar::from_bits(dtype, dtype == DType::boolean ? random() % 2 : random());
}

Scalar random_integer(DType dtype, std::int64_t low, std::int64_t high, Random& random) {
  if (dtype == DType::boolean) return random_bits(dtype, random);
  const auto count = static_cast<std::uint64_t>(high - low + 1);
  return Scalar::from_integer(dtype, low + static_cast<std::int64_t>(random() % count));
}

Scalar random_spike(DType dtype, Random& random) {
  const std::array spikes = {traits(dtype).lowest, traits(dtype).highest,
                             Scalar::from_double(dtype, not_a_number)};
  return spikes[random() % spikes.size()];
}

Scalar random_factor(DType dtype, Random& random) {
  if (random() % 32 == 0) return Scalar::from_integer(dtype, is_float(dtype) ? 2 : 3);
  return Scalar::from_integer(dtype, random() % 2 == 0 ? 1 : -1);
}

Scalar draw(DType dtype, Fill::Kind kind, std::int64_t low, std::int64_t high,
            std::int64_t position, Random& random) {
  switch (kind) {
    case Fill::Kind::integers: break;
    case Fill::Kind::spiked:
      if (random() % 64 == 0) return random_spike(dtype, random);
      break;
    case Fill::Kind::holed:
      if (position % 9001 == 5) return Scalar::from_double(dtype, not_a_number);
      if (position % 9001 == 2500) return Scalar::from_double(dtype, HUGE_VAL);
      [[fallthrough]];
    case Fill::Kind::reals: {
      const double fraction = static_cast<double>(random() >> 11) * 0x1p-53;
      return Scalar::from_double(
          dtype, static_cast<double>(low) + fraction * static_cast<double>(high - low));
    }
    case Fill::Kind::factors: return random_factor(dtype, random);
    case Fill::Kind::exact:
      if (!is_float(dtype)) return random_bits(dtype, random);
      break;
    case Fill::Kind::special:
    case Fill::Kind::special_partner:
      if (position >= special_pairs) return random_bits(dtype, random);
      return special_value(dtype,
                           kind == Fill::Kind::special ? position : position / special_count);
  }
  return random_integer(dtype, low, high, random);
}

bool matches(Scalar actual, Scalar expected, const Tolerance& tolerance) {
  if (actual == expected) return true;
  if (!is_float(expected.dtype())) return false;
  const double a = actual.to_double();
  const double b = expected.to_double();
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) && std::isnan(b);
  if (a == 0 && b == 0) return !tolerance.signed_zeros;
  return ulps_between(actual, expected) <= tolerance.ulps || std::abs(a - b) <= tolerance.absolute;
}

}  // namespace

Array sample(DType dtype, std::vector<std::int64_t> shape, const Fill& fill, Random& random,
             const sym::Values& values) {
  Array array = Array::allocate(dtype, std::move(shape));
  const std::int64_t low = evaluate(fill.low, values);
  const std::int64_t high = evaluate(fill.high, values);
  for (std::int64_t i = 0; i < array.size(); ++i) {
    set_element(array, i, draw(dtype, fill.kind, low, high, i, random));
  }
  return array;
}

std::uint64_t ulps_between(Scalar a, Scalar b) {
  const std::uint64_t sign = std::uint64_t{1} << (8 * byte_size(a.dtype()) - 1);
  const std::uint64_t x = a.bits() & ~sign;
  const std::uint64_t y = b.bits() & ~sign;
  if (((a.bits() ^ b.bits()) & sign) != 0) return x + y;
  return x > y ? x - y : y - x;
}

std::string difference(const Array& actual, const Array& expected, const Tolerance& tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return fmt::format("expected {}, but got {}", type_text(expected), type_text(actual));
  }
  Tolerance scaled = tolerance;
  for (std::int64_t i = 0; tolerance.of_largest > 0 && i < expected.size(); ++i) {
    const double share = tolerance.of_largest * std::abs(element(expected, i).to_double());
    if (std::isfinite(share))
      scaled.absolute = std::max(scaled.absolute, tolerance.absolute + share);
  }
  constexpr int most_shown = 4;
  std::string shown;
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < expected.size(); ++i) {
    if (matches(element(actual, i), element(expected, i), scaled)) continue;
    if (++count > most_shown) continue;
    shown += fmt::format("; at {}, expected {} but got {}", i, to_string(element(expected, i)),
                         to_string(element(actual, i)));
  }
  if (count == 0) return "";
  return fmt::format("{} elements of {} differ{}", count, type_text(expected), shown);
}

}  // namespace plait::test
