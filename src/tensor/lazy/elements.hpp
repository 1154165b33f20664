#pragma once

#include <plait/array.hpp>

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace plait::tensor {

class Program;

/// Holds a program that has packed the elements of some tensors, until any of those is gone. Any
/// thread may use it, with any lock held.
class Pack {
 public:
  explicit Pack(std::shared_ptr<const Program> program);

  /// Null once it has expired.
  std::shared_ptr<const Program> use();
  void expire();
  /// Higher for one that was used later; 0 once it has expired.
  [[nodiscard]] std::uint64_t last_use() const;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Program> program_;
  std::uint64_t last_use_;
};

/// The value of a computed tensor. It never changes: where a call overwrites its memory, the result
/// is another `Elements`.
class Elements : public Array {
 public:
  explicit Elements(Array array);
  Elements(const Elements&) = delete;
  Elements& operator=(const Elements&) = delete;
  ~Elements();

  /// Above 0. It never repeats, where an address might.
  [[nodiscard]] std::uint64_t id() const { return id_; }
  /// Has `pack` expire when these are destroyed; neither keeps the other alive. If these have many
  /// packs, the one that was used longest ago expires now.
  void add_pack(const std::shared_ptr<Pack>& pack) const;

 private:
  std::uint64_t id_;
  mutable std::mutex mutex_;
  mutable std::vector<std::weak_ptr<Pack>> packs_;
};

using ElementsPtr = std::shared_ptr<const Elements>;

}  // namespace plait::tensor
