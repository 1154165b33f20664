#pragma once

// Arrays whose elements may lie in a GPU's memory. They move when they are first needed somewhere,
// and stay: so weights go up once, and state that only a GPU touches never comes down.

#include <plait/array.hpp>

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace plait {

/// Bytes that the CPU cannot address.
class DeviceMemory {
 public:
  DeviceMemory() = default;
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  virtual ~DeviceMemory() = default;

  /// Tells devices apart.
  [[nodiscard]] virtual const void* device() const = 0;
  virtual void download(void* to, std::size_t bytes) const = 0;
};

namespace detail {

/// The equal copies of an array's elements. Many threads may read them at once.
class Mirror {
 public:
  using Copy = std::shared_ptr<DeviceMemory>;

  /// `array`, as one that keeps the copies that devices make. Its elements may change only through
  /// the result's `data()`.
  static Array of(Array array);
  /// An array of the type of `like`, whose elements are in `memory` alone.
  static Array at(Array like, Copy memory);
  /// Leaves the elements in the host's memory alone, as users get them.
  static void make_plain(std::vector<Array>& arrays);
  [[nodiscard]] static bool has_mirror(const Array& array) { return array.mirror_ != nullptr; }

  /// Null if `device` has none.
  static Copy find_copy(const void* device, const Array& array);
  /// The copy that `device` has, or else the one that `upload` makes.
  static Copy copy_on(const void* device, const Array& array, const std::function<Copy()>& upload);
  /// These forget all copies but the one that is written to.
  static void keep_on_host(const Array& array);
  static void keep_only(const Array& array, Copy memory);

  std::shared_ptr<void> to_read(std::size_t bytes);
  std::shared_ptr<void> to_write(std::size_t bytes);

 private:
  /// Never held during a transfer, which waits for its device.
  std::mutex mutex_;
  std::shared_ptr<void> host_;
  std::map<const void*, Copy> copies_;
};

}  // namespace detail

using detail::Mirror;

}  // namespace plait
