#pragma once

#include <plait/dtype.hpp>
#include <plait/export.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace plait {
namespace detail {
class Mirror;
}

/// A dense, row-major array in memory. Copies share their elements.
class PLAIT_API Array {
 public:
  /// An empty f32 array of shape [0].
  Array() = default;

  /// New memory, 64-byte aligned and not initialized.
  static Array allocate(DType dtype, std::vector<std::int64_t> shape);

  /// Refers to `data`, at any alignment, without copying it. The memory must outlive the array and
  /// its copies; `owner`, if given, is kept for that long. Plait never writes to a view.
  static Array view(DType dtype, std::vector<std::int64_t> shape, const void* data,
                    std::shared_ptr<const void> owner = nullptr);

  /// A copy of `values`, whose count must be the product of `shape`.
  template <class T>
  static Array from(const std::vector<T>& values, std::vector<std::int64_t> shape) {
    Array array = allocate(dtype_of<T>(), std::move(shape));
    array.require_size(values.size());
    T* out = static_cast<T*>(array.data());
    for (const T value : values) *out++ = value;
    return array;
  }

  /// A copy of the elements. `T` must be the array's own element type.
  template <class T>
  [[nodiscard]] std::vector<T> to_vector() const {
    const Array aligned = checked_copy(dtype_of<T>());
    const T* first = static_cast<const T*>(aligned.data());
    return std::vector<T>(first, first + size());
  }

  /// An array with the same elements, in new memory.
  [[nodiscard]] Array copy() const;

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const std::vector<std::int64_t>& shape() const { return shape_; }
  /// The number of elements.
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] const void* data() const { return mirror_ ? mirrored_data() : data_.get(); }
  [[nodiscard]] void* data() { return mirror_ ? mirrored_data() : data_.get(); }

 private:
  friend class detail::Mirror;

  [[nodiscard]] const void* mirrored_data() const;
  [[nodiscard]] void* mirrored_data();
  void require_size(std::size_t count) const;
  [[nodiscard]] Array checked_copy(DType wanted) const;

  DType dtype_ = DType::f32;
  std::vector<std::int64_t> shape_ = {0};
  std::int64_t size_ = 0;
  std::shared_ptr<void> data_;
  /// Has the elements instead, if a GPU may hold them. No array that Plait returns has one.
  std::shared_ptr<detail::Mirror> mirror_;
};

/// Arrays with their names, in order.
using NamedArrays = std::vector<std::pair<std::string, Array>>;

}  // namespace plait
