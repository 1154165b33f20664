#include "base/mirror.hpp"

#include <utility>

#include "base/memory.hpp"

namespace plait {

Array Mirror::of(Array array) {
  if (array.mirror_ || array.size() == 0) return array;
  array.mirror_ = std::make_shared<Mirror>();
  array.mirror_->host_ = std::move(array.data_);
  return array;
}

Array Mirror::at(Array like, Copy memory) {
  like.data_ = nullptr;
  like.mirror_ = std::make_shared<Mirror>();
  keep_only(like, std::move(memory));
  return like;
}

void Mirror::make_plain(std::vector<Array>& arrays) {
  for (Array& array : arrays) {
    if (array.mirror_) array.data_ = std::exchange(array.mirror_, nullptr)->to_read(array.bytes());
  }
}

Mirror::Copy Mirror::find_copy(const void* device, const Array& array) {
  if (!array.mirror_) return nullptr;
  const std::scoped_lock lock(array.mirror_->mutex_);
  const auto found = array.mirror_->copies_.find(device);
  return found == array.mirror_->copies_.end() ? nullptr : found->second;
}

Mirror::Copy Mirror::copy_on(const void* device, const Array& array,
                             const std::function<Copy()>& upload) {
  if (!array.mirror_) return upload();
  if (Copy found = find_copy(device, array)) return found;
  Mirror& mirror = *array.mirror_;
  const Copy memory = upload();
  const std::scoped_lock lock(mirror.mutex_);
  return mirror.copies_.try_emplace(device, memory).first->second;
}

void Mirror::keep_on_host(const Array& array) {
  if (array.mirror_) array.mirror_->to_write(array.bytes());
}

void Mirror::keep_only(const Array& array, Copy memory) {
  if (!array.mirror_) return;
  const void* const device = memory->device();
  const std::scoped_lock lock(array.mirror_->mutex_);
  array.mirror_->host_ = nullptr;
  array.mirror_->copies_ = {{device, std::move(memory)}};
}

std::shared_ptr<void> Mirror::to_read(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  if (host_ || copies_.empty()) return host_;
  const Copy source = copies_.begin()->second;
  lock.unlock();
  std::shared_ptr<void> memory = allocate_bytes(bytes);
  source->download(memory.get(), bytes);
  lock.lock();
  if (!host_) host_ = std::move(memory);
  return host_;
}

std::shared_ptr<void> Mirror::to_write(std::size_t bytes) {
  std::shared_ptr<void> memory = to_read(bytes);
  const std::scoped_lock lock(mutex_);
  copies_.clear();
  return memory;
}

const void* Array::mirrored_data() const { return mirror_->to_read(bytes()).get(); }
void* Array::mirrored_data() { return mirror_->to_write(bytes()).get(); }

}  // namespace plait
