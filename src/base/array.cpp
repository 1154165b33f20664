#include <plait/array.hpp>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/memory.hpp"
#include "base/text.hpp"

namespace plait {
namespace {

std::int64_t count_elements(DType dtype, const std::vector<std::int64_t>& shape) {
  if (std::ssize(shape) > most_axes) {
    fail("a rank of {} is too high: the limit is {}", shape.size(), most_axes);
  }
  if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 0; })) {
    fail("the shape {} has a negative extent", bracketed(shape));
  }
  const auto width = static_cast<std::int64_t>(byte_size(dtype));
  std::int64_t bytes = width;
  for (const std::int64_t extent : shape) {
    // The other extents of an empty array count too: its strides are their products.
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(extent, 1), &bytes) ||
        bytes > most_array_bytes) {
      fail("an array of shape {} is too large", bracketed(shape));
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes / width;
}

}  // namespace

Array Array::allocate(DType dtype, std::vector<std::int64_t> shape) {
  Array array = view(dtype, std::move(shape), nullptr);
  array.data_ = allocate_bytes(array.bytes());
  return array;
}

Array Array::view(DType dtype, std::vector<std::int64_t> shape, const void* data,
                  std::shared_ptr<const void> owner) {
  Array array;
  array.dtype_ = dtype;
  array.size_ = count_elements(dtype, shape);
  array.shape_ = std::move(shape);
  array.data_ = std::shared_ptr<void>(std::move(owner), const_cast<void*>(data));
  return array;
}

Array Array::copy() const {
  Array array = allocate(dtype_, shape_);
  if (size_ > 0) std::memcpy(array.data(), data(), bytes());
  return array;
}

std::size_t Array::bytes() const { return static_cast<std::size_t>(size_) * byte_size(dtype_); }

void Array::require_size(std::size_t count) const {
  if (count != static_cast<std::size_t>(size_)) {
    fail("the shape {} holds {} elements, but {} were given", bracketed(shape_), size_, count);
  }
}

Array Array::checked_copy(DType wanted) const {
  if (wanted != dtype_) fail("the array holds {}, not {}", to_string(dtype_), to_string(wanted));
  return copy();
}

}  // namespace plait
