#pragma once

#include "backend/cuda/api.hpp"

namespace plait::backend::cuda {

/// Moves large arrays between pageable memory and a GPU, through two pinned buffers. Several cores
/// copy to or from one while the GPU has the other, which is three times as fast as the driver's
/// own way on one core. The context must be current. Each gives the driver's status.
class Staging {
 public:
  /// Whether a transfer is large enough, and there is pinned memory for it.
  bool serves(std::size_t bytes);

  /// The last piece is still on its way when this returns.
  int write(Pointer to, const void* from, std::size_t bytes, Handle stream);
  int read(void* to, Pointer from, std::size_t bytes, Handle stream);

 private:
  /// For the piece that starts at `offset`.
  [[nodiscard]] std::byte* buffer_for(std::size_t offset) const;

  /// It lasts as long as the process.
  void* pinned_ = nullptr;
  int threads_ = 1;
};

}  // namespace plait::backend::cuda
