#include "runtime/gpu.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "base/place.hpp"

namespace plait::runtime {
namespace {

constexpr std::size_t least_capacity = 512;

/// Eight sizes to each doubling: more would be reused less often, and fewer would waste more.
std::size_t capacity_for(std::size_t bytes) {
  const std::size_t step = std::max(std::bit_floor(bytes) / 8, least_capacity);
  return std::max(bytes + -bytes % step, step);
}

}  // namespace

std::string Gpu::title() const {
  return fmt::format("{} ({})", to_string(Place{target_.device, target_.index}), target_.name);
}

std::shared_ptr<GpuMemory> Gpu::allocate(std::size_t bytes) {
  const std::size_t capacity = capacity_for(bytes);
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

void Gpu::release_idle_memory() {
  const auto queue = lock();
  std::unique_lock pool(pool_);
  const auto idle = std::exchange(idle_, {});
  idle_bytes_ = 0;
  pool.unlock();
  for (const Block& block : idle) deallocate(block.address);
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

void Gpu::put_idle(const Block& block) {
  const std::scoped_lock pool(pool_);
  idle_.insert(block);
  idle_bytes_ += block.capacity;
  live_bytes_ -= block.capacity;
}

}  // namespace plait::runtime
