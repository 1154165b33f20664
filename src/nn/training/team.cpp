#include "nn/training/team.hpp"

#include <algorithm>

#include "backend/mpi/ranks.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "driver/model.hpp"
#include "ir/type.hpp"
#include "transform/places.hpp"

namespace plait::training {

namespace mpi = backend::mpi;

Team Team::of(const Model& model, const TrainOptions& options) {
  const bool is_split = transform::ranks_needed(model.state().function()) > 0;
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

void Team::require_agreement(const Identity& identity) const {
  if (size == 1) return;
  const std::string text =
      join(identity.settings, "\n", [](const auto& entry) { return entry.first + entry.second; }) +
      join(identity.weight_names, "\n", std::identity());
  const std::vector<std::uint8_t> own(text.begin(), text.end());
  const Array first =
      mpi::from_rank_zero([&] { return std::vector{Array::from(own, {std::ssize(own)})}; }).front();
  Array dissenters = Array::allocate(DType::i32, {});
  mpi::all_reduce(Array::from<std::int32_t>({first.to_vector<std::uint8_t>() == own ? 0 : 1}, {}),
                  dissenters, -1);
  if (dissenters.to_vector<std::int32_t>().front() > 0) {
    fail("the ranks differ in their model, their data or their options; each needs all the same");
  }
}

Progress Team::start_together(const std::function<Progress()>& start) const {
  if (size == 1) return start();
  const std::vector<Array> arrays = mpi::from_rank_zero([&] {
    const auto [steps, learning_rate, weight_decay, state] = start();
    return ir::joined({Array::from<std::int64_t>({steps}, {}),
                       Array::from<double>({learning_rate, weight_decay}, {2})},
                      state);
  });
  const std::vector<double> settings = arrays[1].to_vector<double>();
  return {arrays[0].to_vector<std::int64_t>().front(), settings[0], settings[1],
          ir::rest_of(arrays, 2)};
}

}  // namespace plait::training
