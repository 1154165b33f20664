#include "driver/kv_cache/cache_buffer.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace plait::driver {
namespace {

/// Its address stands for all such buffers among a mirror's devices.
constexpr char spare_room_device = 0;

std::shared_ptr<CacheBuffer> buffer_of(const Array& x) {
  return std::static_pointer_cast<CacheBuffer>(Mirror::find_copy(&spare_room_device, x));
}

std::vector<std::int64_t> shape_with(const Array& x, int axis, std::int64_t extent) {
  std::vector<std::int64_t> shape = x.shape();
  shape[axis] = extent;
  return shape;
}

}  // namespace

std::shared_ptr<CacheBuffer> CacheBuffer::of(const Array& x, int axis, bool is_cleared) {
  std::shared_ptr<CacheBuffer> found = buffer_of(x);
  if (found && found->axis_ == axis && found->is_cleared_ == is_cleared) return found;
  return std::make_shared<CacheBuffer>(found ? dense_copy(x) : x, axis, x.shape()[axis],
                                       is_cleared);
}

Array CacheBuffer::as_array(std::shared_ptr<CacheBuffer> buffer) {
  const Array& whole = buffer->buffer_;
  Array like =
      Array::view(whole.dtype(), shape_with(whole, buffer->axis_, buffer->length_), nullptr);
  return Mirror::at(std::move(like), std::move(buffer));
}

Array CacheBuffer::copy(const Array& x) {
  const std::shared_ptr<CacheBuffer> found = buffer_of(x);
  if (!found) return x.copy();
  return as_array(std::make_shared<CacheBuffer>(found->buffer_.copy(), found->axis_, found->length_,
                                                found->is_cleared_));
}

Array CacheBuffer::dense_copy(const Array& x) {
  const std::shared_ptr<CacheBuffer> found = buffer_of(x);
  if (!found) return x.copy();
  Array dense = Array::allocate(x.dtype(), x.shape());
  found->download(dense.data(), dense.bytes());
  return dense;
}

void CacheBuffer::reserve(std::int64_t needed) {
  if (needed <= buffer_.shape()[axis_]) return;
  // Doubling moves each element about once, however long the cache gets.
  const std::int64_t capacity = std::max(needed, 2 * length_);
  Array larger = Array::allocate(buffer_.dtype(), shape_with(buffer_, axis_, capacity));
  write_to(static_cast<std::byte*>(larger.data()), capacity, is_cleared_);
  buffer_ = std::move(larger);
}

const void* CacheBuffer::device() const { return &spare_room_device; }

void CacheBuffer::download(void* to, std::size_t /*bytes*/) const {
  write_to(static_cast<std::byte*>(to), length_, false);
}

void CacheBuffer::write_to(std::byte* to, std::int64_t capacity, bool clears_rest) const {
  const std::vector<std::int64_t>& shape = buffer_.shape();
  std::size_t rows = 1;
  std::size_t step = byte_size(buffer_.dtype());
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis != axis_) (axis < axis_ ? rows : step) *= shape[axis];
  }
  const auto* from = static_cast<const std::byte*>(buffer_.data());
  for (std::size_t row = 0; row < rows && step > 0; ++row, to += capacity * step) {
    if (length_ > 0) std::memcpy(to, from + row * shape[axis_] * step, length_ * step);
    if (clears_rest) std::memset(to + length_ * step, 0, (capacity - length_) * step);
  }
}

}  // namespace plait::driver
