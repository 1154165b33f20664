#pragma once

// An array that lies in a buffer with room to spare. To all other code it is an array with a
// mirror (base/mirror.hpp): its dense elements are made only if someone reads them.

#include <plait/array.hpp>

#include <cstdint>
#include <memory>

#include "base/mirror.hpp"

namespace plait::driver {

class CacheBuffer : public DeviceMemory {
 public:
  /// The first `length` positions of `axis` are in use. With `is_cleared`, the others are zeros.
  CacheBuffer(Array buffer, int axis, std::int64_t length, bool is_cleared)
      : buffer_(std::move(buffer)), axis_(axis), length_(length), is_cleared_(is_cleared) {}

  /// The buffer that `x` lies in, if that suits; or else `x` itself, as one without spare room.
  static std::shared_ptr<CacheBuffer> of(const Array& x, int axis, bool is_cleared);
  static Array as_array(std::shared_ptr<CacheBuffer> buffer);
  /// The same elements in new memory, with the spare room of `x` if it has any.
  static Array copy(const Array& x);
  /// Without it. Unlike a read of `x`, this leaves no second copy with `x`.
  static Array dense_copy(const Array& x);

  [[nodiscard]] const Array& buffer() const { return buffer_; }
  /// Keeps the elements that are in use.
  void reserve(std::int64_t needed);

  [[nodiscard]] const void* device() const override;
  void download(void* to, std::size_t bytes) const override;

 private:
  /// Writes the elements that are in use to a buffer whose axis has `capacity`.
  void write_to(std::byte* to, std::int64_t capacity, bool clears_rest) const;

  Array buffer_;
  int axis_;
  std::int64_t length_;
  bool is_cleared_;
};

}  // namespace plait::driver
