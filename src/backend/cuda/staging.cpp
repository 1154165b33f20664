#include "backend/cuda/staging.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/cores.hpp"
#include "runtime/thread_pool.hpp"

namespace plait::backend::cuda {
namespace {

/// Below this, waking the cores takes longer than they save.
constexpr std::size_t least_staged_bytes = std::size_t{1} << 20;
/// Larger pieces wait for the GPU less often, and leave more of the first and the last unhidden.
constexpr std::size_t piece_bytes = std::size_t{2} << 20;
/// So many copy as fast as the bus carries.
constexpr int most_copying_threads = 8;
constexpr std::size_t bytes_of_a_task = std::size_t{128} << 10;

void copy_on_threads(void* to, const void* from, std::size_t bytes, int threads) {
  const auto tasks = static_cast<std::int64_t>((bytes + bytes_of_a_task - 1) / bytes_of_a_task);
  runtime::parallel_for(tasks, threads, [&](std::int64_t task, int) {
    const std::size_t offset = task * bytes_of_a_task;
    std::memcpy(static_cast<std::byte*>(to) + offset, static_cast<const std::byte*>(from) + offset,
                std::min(bytes_of_a_task, bytes - offset));
  });
}

}  // namespace

bool Staging::serves(std::size_t bytes) {
  if (bytes < least_staged_bytes) return false;
  if (pinned_ != nullptr) return true;
  threads_ = std::min(runtime::available_cores(), most_copying_threads);
  return driver().allocate_pinned(&pinned_, 2 * piece_bytes, 0) == 0;
}

int Staging::write(Pointer to, const void* from, std::size_t bytes, Handle stream) {
  int status = 0;
  for (std::size_t offset = 0; offset < bytes && status == 0; offset += piece_bytes) {
    const std::size_t size = std::min(piece_bytes, bytes - offset);
    copy_on_threads(buffer_for(offset), static_cast<const std::byte*>(from) + offset, size,
                    threads_);
    status = driver().synchronize(stream);  // This frees the other buffer for the next piece.
    if (status == 0)
      status = driver().write(to + static_cast<Pointer>(offset), buffer_for(offset), size, stream);
  }
  return status;
}

int Staging::read(void* to, Pointer from, std::size_t bytes, Handle stream) {
  const auto size_at = [&](std::size_t offset) { return std::min(piece_bytes, bytes - offset); };
  const auto fetch = [&](std::size_t offset) {
    return driver().read(buffer_for(offset), from + static_cast<Pointer>(offset), size_at(offset),
                         stream);
  };
  int status = fetch(0);
  for (std::size_t offset = 0; offset < bytes && status == 0; offset += piece_bytes) {
    status = driver().synchronize(stream);
    if (status == 0 && offset + piece_bytes < bytes) status = fetch(offset + piece_bytes);
    copy_on_threads(static_cast<std::byte*>(to) + offset, buffer_for(offset), size_at(offset),
                    threads_);
  }
  return status;
}

std::byte* Staging::buffer_for(std::size_t offset) const {
  return static_cast<std::byte*>(pinned_) + offset % (2 * piece_bytes);
}

}  // namespace plait::backend::cuda
