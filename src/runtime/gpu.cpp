#include "runtime/gpu.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "base/error.hpp"
#include "base/place.hpp"
#include "platform/process.hpp"
#include "runtime/call_memory.hpp"

namespace plait::runtime {
namespace {

constexpr std::size_t least_capacity = 512;
/// The calls through which a large block stays idle. Several programs may take turns on one pool,
/// and a block that goes costs a wait for the device, and every graph.
constexpr std::int64_t idle_calls_of_a_block = 64;

/// Eight sizes to each doubling: more would be reused less often, and fewer would waste more.
std::size_t capacity_for(std::size_t bytes) {
  const std::size_t step = std::max(std::bit_floor(bytes) / 8, least_capacity);
  return std::max(bytes + -bytes % step, step);
}

}  // namespace

void require_no_fork_since_start(Device kind) {
  static std::atomic<std::int64_t> cuda_process = 0;
  static std::atomic<std::int64_t> opencl_process = 0;
  const std::int64_t own = platform::process_id();
  std::int64_t first = 0;
  if ((kind == Device::cuda ? cuda_process : opencl_process).compare_exchange_strong(first, own) ||
      first == own) {
    return;
  }
  fail(
      "{} cannot be used in a child of fork, since the parent has used it; fork before that, or "
      "start a new process",
      to_string(kind));
}

std::string Gpu::title() const {
  return fmt::format("{} ({})", to_string(Place{target_.device, target_.index}), target_.name);
}

std::shared_ptr<GpuMemory> Gpu::allocate(std::size_t bytes) {
  require_no_fork_since_start(target_.device);
  std::size_t capacity = capacity_for(bytes);
  if (const auto limit = target_.largest_allocation; limit && std::cmp_greater(capacity, *limit)) {
    if (std::cmp_greater(bytes, *limit)) {
      fail("out of memory: {} allows an array at most {} bytes, but one needs {}", title(), *limit,
           bytes);
    }
    capacity = *limit;
  }
  const std::optional<Block> idle = take_idle(capacity);
  const Block block = idle ? *idle : new_block(capacity);
  const std::scoped_lock pool(pool_);
  live_bytes_ += capacity;
  most_live_bytes_ = std::max(most_live_bytes_, live_bytes_);
  return std::make_shared<GpuMemory>(*this, block);
}

Gpu::Block Gpu::new_block(std::size_t capacity) {
  std::unique_lock pool(pool_);
  const bool hoards = idle_bytes_ > most_live_bytes_;
  pool.unlock();
  const auto queue = lock();
  if (hoards) release_idle_memory();
  std::optional<GpuAddress> address = try_allocate(capacity);
  if (!address) {
    release_idle_memory();
    address = try_allocate(capacity);
  }
  if (!address) fail("out of memory: {} cannot allocate {} bytes", title(), capacity);
  return {capacity, blocks_made_++, *address};
}

void Gpu::retire(std::unique_ptr<GpuModule> module) {
  std::unique_lock pool(pool_);
  retired_.push_back(std::move(module));
  pool.unlock();
  tidy_up();
}

void Gpu::tidy_up() {
  const std::unique_lock queue(turn_, std::try_to_lock);
  if (!queue) return;
  std::unique_lock pool(pool_);
  const auto retired = std::exchange(retired_, {});
  pool.unlock();
  if (!retired.empty()) release_idle_memory();
}

void Gpu::count_call() {
  std::unique_lock pool(pool_);
  const std::int64_t now = ++calls_;
  pool.unlock();
  if (now % idle_calls_of_a_block != 0) return;
  release_idle_memory([&](const Block& block) {
    return block.capacity > always_kept_bytes && now - block.idle_since >= idle_calls_of_a_block;
  });
}

void Gpu::release_idle_memory(const std::function<bool(const Block&)>& which) {
  const auto queue = lock();
  std::vector<GpuAddress> released;
  std::unique_lock pool(pool_);
  std::erase_if(idle_, [&](const Block& block) {
    if (which && !which(block)) return false;
    released.push_back(block.address);
    idle_bytes_ -= block.capacity;
    return true;
  });
  pool.unlock();
  for (const GpuAddress address : released) deallocate(address);
}

std::size_t Gpu::idle_bytes() {
  const std::scoped_lock pool(pool_);
  return idle_bytes_;
}

std::shared_ptr<GpuMemory> Gpu::copy_of(const Array& array) {
  const auto upload = [&] {
    const std::shared_ptr<GpuMemory> memory = allocate(array.bytes());
    write(memory->address(), array.data(), array.bytes());
    return Mirror::Copy(memory);
  };
  return std::static_pointer_cast<GpuMemory>(Mirror::copy_on(this, array, upload));
}

std::optional<Gpu::Block> Gpu::take_idle(std::size_t capacity) {
  const std::scoped_lock pool(pool_);
  const auto oldest = idle_.lower_bound({capacity, 0, 0});
  if (oldest == idle_.end() || oldest->capacity != capacity) return std::nullopt;
  idle_bytes_ -= capacity;
  return idle_.extract(oldest).value();
}

void Gpu::put_idle(Block block) {
  const std::scoped_lock pool(pool_);
  block.idle_since = calls_;
  idle_.insert(block);
  idle_bytes_ += block.capacity;
  live_bytes_ -= block.capacity;
}

void GpuMemory::download(void* to, std::size_t bytes) const {
  require_no_fork_since_start(gpu_.target().device);
  gpu_.read(to, address(), bytes);
}

}  // namespace plait::runtime
