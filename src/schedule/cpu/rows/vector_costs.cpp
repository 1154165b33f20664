#include "schedule/cpu/rows/vector_costs.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "schedule/cpu/rows/tiles.hpp"
#include "schedule/cpu/transposition.hpp"

namespace plait::schedule::cpu {
namespace {

/// An access that takes a division for each lane, in plain scalar accesses for each lane.
constexpr double irregular_cost = 4;
/// What a mask adds to a vector's cost.
constexpr double partial_vector_cost = 2;
/// A load of a small stride takes a whole load, and a share of the shuffles, for each unit of it.
constexpr double shuffled_load_cost = 1.5;
/// Staging costs a load and a store, and shuffles that take this long in the largest squares.
constexpr double least_shuffling_cost = 2;

}  // namespace

VectorCosts::VectorCosts(const KernelWriter& writer, std::vector<Stream> streams,
                         std::vector<Expr> offsets)
    : streams_(std::move(streams)),
      positions_(std::move(offsets)),
      has_conditions_(!writer.kernel.borders.empty() || can_fail(writer.kernel)),
      arithmetic_(static_cast<double>(writer.kernel.nodes.size())),
      lanes_(writer.library.target().lanes(DType::f32)) {
  for (const Stream& stream : streams_) std::erase(positions_, stream.address.offset);
}

double VectorCosts::of(const Loop& along, const Loop* across) const {
  const int lanes = lanes_for(along.extent(), lanes_);
  double total = arithmetic_;
  for (const std::optional<Expr>& stride : lane_strides(along, lanes, positions_)) {
    total += stride ? 1 : lanes * irregular_cost;
  }
  const bool do_indices_vary = std::ranges::any_of(streams_, [&](const Stream& stream) {
    return !stream.is_output && !stream.is_gathered && is_integer(stream.value.dtype()) &&
           stream.stride_along(along) != 0;
  });
  for (const Stream& stream : streams_) {
    const std::optional<Expr> stride = lane_strides(along, lanes, {stream.address.offset}).front();
    const std::int64_t step = std::abs(stride && stride->constant() ? stride->offset() : lanes_);
    if (stream.is_gathered && do_indices_vary) {
      total += lanes;
    } else if (is_dense(stride)) {
      total += 1;
    } else if (across != nullptr && is_staged(stream, along, *across)) {
      total += cost_of_staging(stream, along, *across);
    } else if (!stream.is_output && stride && stride->constant() && step <= most_interleaved) {
      total += shuffled_load_cost * static_cast<double>(step);
    } else {
      total += lanes * (stride ? 1 : irregular_cost);
    }
  }
  return per_element(total, along.extent());
}

double VectorCosts::of_both(const Loop& outer, const Loop& inner) const {
  constexpr double unsuitable = std::numeric_limits<double>::infinity();
  const std::int64_t run = inner.extent().constant().value_or(0);
  if (run < 2 || lanes_ % run != 0 || run == lanes_ || has_conditions_) return unsuitable;
  double total = arithmetic_;
  for (const Stream& stream : streams_) {
    const std::optional<Expr> within = stream.stride_along(inner);
    const std::optional<Expr> between = stream.stride_along(outer);
    if (!within || !between || !within->constant() || !between->constant()) return unsuitable;
    const std::int64_t span = std::abs(between->offset()) * (lanes_ / run - 1) +
                              std::abs(within->offset()) * (run - 1) + 1;
    const bool is_plain = span == 1 || (*within == 1 && *between == run);
    if (!is_plain && (stream.is_output || span > lanes_)) return unsuitable;
    total += is_plain ? 1 : shuffled_load_cost;
  }
  return per_element(total, outer.extent() * run);
}

double VectorCosts::per_element(double of_vector, const Expr& length) const {
  const int lanes = lanes_for(length, lanes_);
  // An extent that is only likely to be small must not decide much: it may be huge.
  const std::int64_t extent =
      length.constant().value_or(std::max<std::int64_t>(likely(length), lanes));
  const std::int64_t whole = extent / lanes;
  const double vectors =
      static_cast<double>(whole) + (extent % lanes == 0 ? 0 : partial_vector_cost);
  return of_vector * vectors / static_cast<double>(std::max<std::int64_t>(extent, 1));
}

double VectorCosts::cost_of_staging(const Stream& stream, const Loop& along,
                                    const Loop& across) const {
  const int lanes = lanes_for(along.extent(), lanes_);
  const int side = is_interleaved(across.extent(), stream.stride_along(along).value())
                       ? lanes
                       : square_side(lanes, along.extent(), across.extent());
  return 1 + least_shuffling_cost * lanes / side;
}

VectorCosts::Choice VectorCosts::best_loop(const Nest& nest, const Loop* across) const {
  Choice best = {of(nest.back(), across), nest.size() - 1};
  for (std::size_t i = nest.size() - 1; i-- > 0;) {
    if (const double other = of(nest[i], across); other < best.cost) best = {other, i};
  }
  return best;
}

void move_inward(Nest& nest, std::size_t chosen) {
  const auto place = nest.begin() + static_cast<std::ptrdiff_t>(chosen);
  std::rotate(place, place + 1, nest.end());
}

}  // namespace plait::schedule::cpu
