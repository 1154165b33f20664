#include "tensor/lazy/elements.hpp"

#include <algorithm>
#include <utility>

#include "tensor/lazy/history.hpp"

namespace plait::tensor {
namespace {

/// Each function and signature that takes a weight packs it anew. This bounds the memory for that,
/// and leaves room for a prompt, a decoding step and a few more.
constexpr std::size_t most_packs = 4;

}  // namespace

Pack::Pack(std::shared_ptr<const Program> program)
    : program_(std::move(program)), last_use_(next_id()) {}

std::shared_ptr<const Program> Pack::use() {
  const std::lock_guard lock(mutex_);
  if (program_ != nullptr) last_use_ = next_id();
  return program_;
}

void Pack::expire() {
  std::shared_ptr<const Program> freed_after_the_lock;
  const std::lock_guard lock(mutex_);
  program_.swap(freed_after_the_lock);
  last_use_ = 0;
}

std::uint64_t Pack::last_use() const {
  const std::lock_guard lock(mutex_);
  return last_use_;
}

Elements::Elements(Array array) : Array(std::move(array)), id_(next_id()) {}

Elements::~Elements() {
  for (const std::weak_ptr<Pack>& entry : packs_) {
    if (const std::shared_ptr<Pack> pack = entry.lock()) pack->expire();
  }
}

void Elements::add_pack(const std::shared_ptr<Pack>& pack) const {
  std::vector<std::shared_ptr<Pack>> live;
  const std::lock_guard lock(mutex_);
  for (const std::weak_ptr<Pack>& entry : packs_) {
    std::shared_ptr<Pack> other = entry.lock();
    if (other != nullptr && other != pack && other->last_use() > 0)
      live.push_back(std::move(other));
  }
  if (live.size() >= most_packs) (*std::ranges::min_element(live, {}, &Pack::last_use))->expire();
  packs_.assign(live.begin(), live.end());
  packs_.push_back(pack);
}

}  // namespace plait::tensor
