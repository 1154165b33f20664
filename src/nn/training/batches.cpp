#include "nn/training/batches.hpp"

#include <algorithm>
#include <numeric>

#include "nn/training/loss.hpp"

namespace plait::training {
namespace {

/// SplitMix64. The standard library's shuffle and distributions differ between its versions.
std::uint64_t next_random(std::uint64_t& state) {
  state += 0x9e3779b97f4a7c15;
  std::uint64_t bits = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

Array take_rows(const Array& array, std::span<const std::int64_t> rows) {
  std::vector<std::int64_t> shape = array.shape();
  const std::size_t row_bytes = array.bytes() / shape.front();
  shape.front() = std::ssize(rows);
  Array taken = Array::allocate(array.dtype(), std::move(shape));
  const auto* const from = static_cast<const std::byte*>(array.data());
  auto* to = static_cast<std::byte*>(taken.data());
  for (const std::int64_t row : rows) to = std::copy_n(from + row * row_bytes, row_bytes, to);
  return taken;
}

}  // namespace

Batches::Batches(std::vector<Array> examples, bool skips, const TrainOptions& options, Team team)
    : examples_(std::move(examples)),
      skips_(skips),
      team_(team),
      count_(examples_.front().shape().front()),
      size_(options.batch),
      shuffle_(options.shuffle),
      seed_(options.seed),
      order_(count_) {}

Batch Batches::at(std::int64_t step) {
  if (const std::int64_t epoch = step / per_epoch(); epoch != epoch_) start_epoch(epoch);
  const std::span all = std::span(order_).subspan(step % per_epoch() * size_, total_at(step));
  const Team::Share share = team_.share_of(std::ssize(all));
  Batch batch = {.share = share.weight, .weight = share.weight};
  for (const Array& array : examples_) {
    batch.arrays.push_back(take_rows(array, all.subspan(share.first, share.count)));
  }
  if (skips_) {
    const double counted = counted_part(all);
    batch.weight = counted == 0 ? 0 : share.weight / counted;
  }
  std::uint64_t state = seed_;
  batch.key = next_random(state) + step * team_.shares + team_.rank % team_.shares;
  return batch;
}

std::int64_t Batches::size_at(std::int64_t step) const {
  return team_.share_of(total_at(step)).count;
}

std::int64_t Batches::total_at(std::int64_t step) const {
  return std::min(size_, count_ - step % per_epoch() * size_);
}

double Batches::counted_part(std::span<const std::int64_t> rows) const {
  const Array& labels = examples_.back();
  const std::int64_t per_example = labels.size() / count_;
  std::int64_t counted = 0;
  for (const std::int64_t row : rows) {
    counted += count_unskipped(labels, row * per_example, per_example);
  }
  return static_cast<double>(counted) / static_cast<double>(std::ssize(rows) * per_example);
}

void Batches::start_epoch(std::int64_t epoch) {
  epoch_ = epoch;
  std::iota(order_.begin(), order_.end(), 0);
  if (!shuffle_) return;
  std::uint64_t state = seed_;
  state = next_random(state) + epoch;
  for (std::size_t left = order_.size(); left > 1; --left) {
    std::swap(order_[left - 1], order_[next_random(state) % left]);
  }
}

}  // namespace plait::training
