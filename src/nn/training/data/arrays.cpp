#include "nn/training/data/arrays.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/scalar.hpp"

namespace plait::training {
namespace {

/// The elements that go through doubles at a time, which then stay in the first cache.
constexpr std::int64_t chunk = 2048;

/// At any alignment.
template <class Stored>
Stored load(const void* data, std::int64_t position) {
  Stored value;
  std::memcpy(&value, static_cast<const std::byte*>(data) + position * sizeof(value),
              sizeof(value));
  return value;
}

template <class Stored>
std::vector<double> read(const Array& array, std::int64_t first, std::int64_t count,
                         const auto& decode) {
  const void* const data = array.data();
  std::vector<double> numbers(count);
  for (std::int64_t i = 0; i < count; ++i) {
    numbers[i] = static_cast<double>(decode(load<Stored>(data, first + i)));
  }
  return numbers;
}

template <DType dtype>
float from_16_bits(std::uint16_t bits) {
  static const std::vector<float> table = [] {
    std::vector<float> all(1 << 16);
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i] = static_cast<float>(Scalar::from_bits(dtype, i).to_double());
    }
    return all;
  }();
  return table[bits];
}

/// A normal number loses the low bits of its fraction, to the nearest with ties to even.
template <DType dtype>
std::uint16_t to_16_bits(double number) {
  constexpr bool is_f16 = dtype == DType::f16;
  constexpr int dropped = is_f16 ? 13 : 16;
  const auto value = static_cast<float>(number);
  const bool is_ordinary =
      std::abs(value) >= (is_f16 ? 0x1p-14F : 0x1p-126F) && std::abs(value) < 0x1p15F;
  if (!is_ordinary) {
    return static_cast<std::uint16_t>(Scalar::from_double(dtype, number).bits());
  }
  const std::uint32_t change_of_bias = is_f16 ? (127 - 15) << 23 : 0;
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(std::abs(value)) - change_of_bias;
  const std::uint32_t rounded = bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1);
  return static_cast<std::uint16_t>((value < 0 ? 0x8000 : 0) | rounded >> dropped);
}

template <class Stored>
void write(const std::vector<double>& numbers, Array& array, std::int64_t first,
           const auto& encode) {
  std::ranges::transform(numbers, static_cast<Stored*>(array.data()) + first,
                         [&](double number) { return static_cast<Stored>(encode(number)); });
}

void store(const std::vector<double>& numbers, Array& array, std::int64_t first) {
  constexpr std::identity same;
  switch (array.dtype()) {
    case DType::i32: return write<std::int32_t>(numbers, array, first, same);
    case DType::i64: return write<std::int64_t>(numbers, array, first, same);
    case DType::f16: return write<std::uint16_t>(numbers, array, first, to_16_bits<DType::f16>);
    case DType::bf16: return write<std::uint16_t>(numbers, array, first, to_16_bits<DType::bf16>);
    case DType::f32: return write<float>(numbers, array, first, same);
    case DType::f64: return write<double>(numbers, array, first, same);
    default:
      for (const double x : numbers) {
        set_element(array, first++, Scalar::from_double(array.dtype(), x));
      }
  }
}

template <class Bits>
bool has_new_non_finite(const Array& trained, const Array& stored) {
  const auto exponent = static_cast<Bits>(traits(trained.dtype()).highest.bits());
  const void* const data = trained.data();
  for (std::int64_t i = 0; i < trained.size(); ++i) {
    const Bits bits = load<Bits>(data, i);
    if ((bits & exponent) == exponent && bits != load<Bits>(stored.data(), i)) return true;
  }
  return false;
}

}  // namespace

std::vector<double> numbers_of(const Array& array, std::int64_t first, std::int64_t count) {
  constexpr std::identity same;
  switch (array.dtype()) {
    case DType::boolean:
    case DType::u8: return read<std::uint8_t>(array, first, count, same);
    case DType::u16: return read<std::uint16_t>(array, first, count, same);
    case DType::u32: return read<std::uint32_t>(array, first, count, same);
    case DType::u64: return read<std::uint64_t>(array, first, count, same);
    case DType::i8: return read<std::int8_t>(array, first, count, same);
    case DType::i16: return read<std::int16_t>(array, first, count, same);
    case DType::i32: return read<std::int32_t>(array, first, count, same);
    case DType::i64: return read<std::int64_t>(array, first, count, same);
    case DType::f16: return read<std::uint16_t>(array, first, count, from_16_bits<DType::f16>);
    case DType::bf16: return read<std::uint16_t>(array, first, count, from_16_bits<DType::bf16>);
    case DType::f32: return read<float>(array, first, count, same);
    default: return read<double>(array, first, count, same);
  }
}

std::optional<std::int64_t> find_not_whole_within(const Array& array, double lowest,
                                                  double highest) {
  const auto fits = [&](double x) { return x >= lowest && x <= highest && x == std::floor(x); };
  for (std::int64_t first = 0; first < array.size(); first += chunk) {
    const std::vector<double> numbers =
        numbers_of(array, first, std::min(chunk, array.size() - first));
    const auto found = std::ranges::find_if_not(numbers, fits);
    if (found != numbers.end()) return first + (found - numbers.begin());
  }
  return std::nullopt;
}

Array converted(const Array& array, DType dtype) {
  if (array.dtype() == dtype) return array.copy();
  Array result = Array::allocate(dtype, array.shape());
  for (std::int64_t first = 0; first < array.size(); first += chunk) {
    store(numbers_of(array, first, std::min(chunk, array.size() - first)), result, first);
  }
  return result;
}

Array zeros(DType dtype, std::vector<std::int64_t> shape) {
  Array array = Array::allocate(dtype, std::move(shape));
  std::fill_n(static_cast<std::byte*>(array.data()), array.bytes(), std::byte{0});
  return array;
}

Array take_rows(const Array& array, std::span<const std::int64_t> rows) {
  std::vector<std::int64_t> shape = array.shape();
  const std::size_t row_bytes = array.bytes() / shape.front();
  const std::size_t stride = shape.front() == 1 ? 0 : row_bytes;
  shape.front() = std::ssize(rows);
  Array taken = Array::allocate(array.dtype(), std::move(shape));
  const auto* const from = static_cast<const std::byte*>(array.data());
  auto* to = static_cast<std::byte*>(taken.data());
  for (const std::int64_t row : rows) to = std::copy_n(from + row * stride, row_bytes, to);
  return taken;
}

bool has_diverged(const Array& trained, const Array& stored) {
  switch (byte_size(trained.dtype())) {
    case 2: return has_new_non_finite<std::uint16_t>(trained, stored);
    case 4: return has_new_non_finite<std::uint32_t>(trained, stored);
    default: return has_new_non_finite<std::uint64_t>(trained, stored);
  }
}

}  // namespace plait::training
