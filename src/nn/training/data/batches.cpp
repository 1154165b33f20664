#include "nn/training/data/batches.hpp"

#include <algorithm>
#include <numeric>

#include "nn/training/data/arrays.hpp"

namespace plait::training {
namespace {

/// SplitMix64. The standard library's shuffle and distributions differ between its versions.
std::uint64_t next_random(std::uint64_t& state) {
  state += 0x9e3779b97f4a7c15;
  std::uint64_t bits = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

std::int64_t count_skipped(const Array& labels) {
  return std::ranges::count(numbers_of(labels, 0, labels.size()), skipped_label);
}

}  // namespace

Batches::Batches(Dataset data, const Objective& objective, const Dealing& dealing, Team team)
    : data_(std::move(data)), objective_(objective), dealing_(dealing), team_(team) {
  for (std::size_t part = 0; part < data_.size(); ++part) per_epoch_ += batches_in(part);
}

std::vector<Batch> Batches::at(std::int64_t step) {
  const std::int64_t epoch = step / steps_per_epoch();
  const std::int64_t first = step % steps_per_epoch() * dealing_.accumulate;
  std::vector<Batch> batches;
  std::int64_t counted = 0;
  for (std::int64_t i = 0; i < std::min(dealing_.accumulate, per_epoch_ - first); ++i) {
    counted += batches.emplace_back(batch_at(epoch, first + i)).counted;
  }
  for (Batch& batch : batches) {
    const double ratio = static_cast<double>(counted) / static_cast<double>(batch.labels);
    batch.weight = counted == 0 ? 0 : batch.share / ratio;
  }
  return batches;
}

std::vector<Shapes> Batches::shapes() const {
  // Schedules are chosen for the first: the full batches of the part that has the most elements.
  std::vector<std::size_t> parts(data_.size());
  std::iota(parts.begin(), parts.end(), 0);
  std::ranges::sort(parts, std::less(), [&](std::size_t part) {
    const std::vector<std::int64_t>& shape = data_.shapes(part).front();
    const std::int64_t elements =
        std::accumulate(shape.begin() + 1, shape.end(), data_.count(part), std::multiplies());
    return std::pair(-elements, part);
  });
  std::vector<Shapes> all;
  for (const std::size_t part : parts) {
    const std::int64_t count = data_.count(part);
    for (const std::int64_t size :
         {std::min(count, dealing_.batch), (count - 1) % dealing_.batch + 1}) {
      Shapes shapes = data_.shapes(part);
      for (std::vector<std::int64_t>& shape : shapes) shape.front() = team_.share_of(size).count;
      if (std::ranges::count(all, shapes) == 0) all.push_back(std::move(shapes));
    }
  }
  return all;
}

std::vector<std::int64_t> Batches::order_of(std::int64_t count, std::int64_t epoch,
                                            std::uint64_t stream) const {
  std::vector<std::int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  if (!dealing_.shuffle) return order;
  std::uint64_t state = dealing_.seed;
  state = next_random(state) + epoch + (stream << 32);
  for (std::size_t left = order.size(); left > 1; --left) {
    std::swap(order[left - 1], order[next_random(state) % left]);
  }
  return order;
}

Batch Batches::batch_at(std::int64_t epoch, std::int64_t position) {
  std::uint64_t state = dealing_.seed;
  const std::uint64_t key = next_random(state) + (epoch * per_epoch_ + position) * team_.shares +
                            team_.rank % team_.shares;
  const std::vector<std::int64_t> parts = order_of(std::ssize(data_), epoch, data_.size());
  auto part = parts.begin();
  for (; position >= batches_in(*part); ++part) position -= batches_in(*part);
  if (ordered_ != std::pair(epoch, *part)) {
    order_ = order_of(data_.count(*part), epoch, *part);
    ordered_ = {epoch, *part};
  }
  const std::span left = std::span(order_).subspan(position * dealing_.batch);
  const std::span rows = left.first(std::min(dealing_.batch, std::ssize(left)));
  const Team::Share share = team_.share_of(std::ssize(rows));

  const std::vector<Array>& examples = data_.open(*part);
  Batch batch = {.share = share.weight, .key = key};
  for (const Array& array : examples) {
    batch.arrays.push_back(take_rows(array, rows.subspan(share.first, share.count)));
  }
  batch.arrays.back() = converted(batch.arrays.back(), objective_.label_dtype);
  batch.labels = examples.back().size() / data_.count(*part) * std::ssize(rows);
  batch.counted =
      batch.labels - (objective_.skips ? count_skipped(take_rows(examples.back(), rows)) : 0);
  return batch;
}

}  // namespace plait::training
