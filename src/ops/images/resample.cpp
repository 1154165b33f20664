#include "ops/images/resample.hpp"

#include "ir/composite.hpp"
#include "ops/formula.hpp"

namespace plait::ops {
namespace {

/// Written out, so few taps fuse with whatever reads the result.
constexpr std::int64_t most_written_taps = 4;

}  // namespace

Value resample_axis(const Value& x, const Resampling& resampling) {
  const int axis = resampling.axis;
  const Value& positions = resampling.positions;
  if (!resampling.weights) return take(x, at(positions, 0, 0), axis);
  const Value& weights = *resampling.weights;
  const Value pixels = cast(x, weights.dtype());
  // A pixel with no weight may be infinite, and even of another image if the scale turns out 1.
  const auto weighted = [&](const Value& places, const Value& shares) {
    const int rank = x.rank() + shares.rank() - 1;
    const Value factor = unsqueeze(shares, axis_range(shares.rank(), rank - axis));
    return select(equal(factor, 0), like(pixels, 0), take(pixels, places, axis) * factor);
  };
  const std::optional<std::int64_t> taps = positions.shape()[0].constant();
  if (!taps || *taps > most_written_taps) {
    return reduce(BinaryOp::add, weighted(positions, weights), {axis});
  }
  const auto term = [&](int i) { return weighted(at(positions, 0, i), at(weights, 0, i)); };
  Value blend = term(0);
  for (int i = 1; i < *taps; ++i) blend = blend + term(i);
  return blend;
}

Value resample(const Value& x, const std::vector<Resampling>& resamplings) {
  if (resamplings.empty()) return x;
  Values operands = {x};
  AxisList axes;
  for (const Resampling& resampling : resamplings) {
    axes.push_back(resampling.axis);
    operands.push_back(resampling.positions);
    if (resampling.weights) operands.push_back(*resampling.weights);
  }
  const auto body = [&](const Values& given) -> Values {
    Value y = given.front();
    for (const Resampling& each : resamplings_of(given, axes)) y = resample_axis(y, each);
    return {y};
  };
  return composite(std::string(resample_kind), operands, body, axes).front();
}

std::vector<Resampling> resamplings_of(const Values& operands, const AxisList& axes) {
  const bool has_weights = operands.size() == 1 + 2 * axes.size();
  if (!has_weights && operands.size() != 1 + axes.size()) return {};
  std::vector<Resampling> resamplings;
  auto next = operands.begin() + 1;
  for (const int axis : axes) {
    Resampling& each = resamplings.emplace_back(Resampling{axis, *next++});
    if (has_weights) each.weights = *next++;
    if (each.positions.rank() != 2 || axis < 0 || axis >= operands.front().rank()) return {};
  }
  return resamplings;
}

}  // namespace plait::ops
