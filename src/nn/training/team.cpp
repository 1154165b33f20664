#include "nn/training/team.hpp"

#include <algorithm>

#include "backend/mpi/ranks.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "driver/model.hpp"
#include "ir/types/type.hpp"
#include "transform/places/places.hpp"

namespace plait::training {

namespace mpi = backend::mpi;

namespace {

Array bytes_of(const std::string& text) {
  return Array::view(DType::u8, {std::ssize(text)}, text.data()).copy();
}

std::string text_of(const Array& bytes) {
  return {static_cast<const char*>(bytes.data()), bytes.bytes()};
}

}  // namespace

Team Team::of(const Model& model, const TrainOptions& options) {
  const std::optional<ir::Function>& graph = model.state().graph;
  const bool is_split = graph && transform::ranks_needed(*graph) > 0;
  if (!is_split && !options.data_parallel) return {};
  return {mpi::own_rank(), mpi::count(), is_split ? 1 : mpi::count()};
}

Team::Share Team::share_of(std::int64_t examples) const {
  const int own = rank % shares;
  const std::int64_t first = examples * own / shares;
  const std::int64_t count = examples * (own + 1) / shares - first;
  return {first, std::max<std::int64_t>(count, 1),
          static_cast<double>(count) / static_cast<double>(examples)};
}

Outline Team::share_outline(const std::function<Outline()>& read) const {
  if (size == 1) return read();
  const std::vector<Array> arrays = mpi::from_rank_zero([&] {
    const auto [has_stored_weights, class_axis, trained] = read();
    // An axis counts from the end, so 0 is free to stand for none.
    std::vector sent = {
        Array::from<int>({has_stored_weights ? 1 : 0, class_axis.value_or(0)}, {2})};
    for (const std::string& name : trained) sent.push_back(bytes_of(name));
    return sent;
  });
  const std::vector<int> numbers = arrays.front().to_vector<int>();
  Outline outline = {.has_stored_weights = numbers[0] != 0};
  if (numbers[1] != 0) outline.class_axis = numbers[1];
  for (const Array& name : ir::rest_of(arrays, 1)) outline.trained.push_back(text_of(name));
  return outline;
}

void Team::require_agreement(const Identity& identity) const {
  if (size == 1) return;
  const std::string text =
      join(identity.settings, "\n", [](const auto& entry) { return entry.first + entry.second; }) +
      join(identity.state_names, "\n", std::identity()) + identity.validation;
  const Array first = mpi::from_rank_zero([&] { return std::vector{bytes_of(text)}; }).front();
  Array dissenters = Array::allocate(DType::i32, {});
  mpi::all_reduce(Array::from<std::int32_t>({text_of(first) == text ? 0 : 1}, {}), dissenters, -1);
  if (dissenters.to_vector<std::int32_t>().front() > 0) {
    fail("the ranks differ in their model, their data or their options; each needs all the same");
  }
}

Progress Team::start_together(const std::function<Progress()>& start) const {
  if (size == 1) return start();
  const std::vector<Array> arrays = mpi::from_rank_zero([&] {
    const auto [steps, learning_rate, weight_decay, loss_scale, state, is_unfinished] = start();
    return ir::joined({Array::from<std::int64_t>({steps, is_unfinished ? 1 : 0}, {2}),
                       Array::from<double>({learning_rate, weight_decay, loss_scale}, {3})},
                      state);
  });
  const std::vector<double> settings = arrays[1].to_vector<double>();
  const std::vector<std::int64_t> counts = arrays[0].to_vector<std::int64_t>();
  return {counts[0], settings[0], settings[1], settings[2], ir::rest_of(arrays, 2), counts[1] != 0};
}

}  // namespace plait::training
