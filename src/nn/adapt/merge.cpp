#include "nn/adapt/merge.hpp"

#include <cmath>
#include <map>

#include "base/error.hpp"
#include "base/scalar.hpp"
#include "driver/weights/transposes.hpp"
#include "reference/accumulate.hpp"

namespace plait::adapt {
namespace {

/// The share of an adapter's norm that merging may round away. Keeping one costs two thin products
/// and two casts in each call.
constexpr double largest_rounding_loss = 0.01;

/// Adds the adapter to its block of `weight`. Gives the share of its norm that rounding has lost.
double add_to(Array& weight, const Adapter& adapter) {
  const Matrix& matrix = adapter.layer.matrix;
  const bool flips = matrix.is_transposed;
  const Array tall = flips ? driver::transposed(adapter.a.value) : adapter.b.value;
  const Array flat = flips ? driver::transposed(adapter.b.value) : adapter.a.value;
  const std::vector<double> left = reference::unpack<double>(tall);
  const std::vector<double> right = reference::unpack<double>(flat);
  const std::int64_t columns = flat.shape()[1];

  const DType dtype = weight.dtype();
  const DType precision = matrix.precision.value();
  double squared_change = 0;
  double squared_loss = 0;
  for (std::int64_t i = 0; i < tall.shape()[0]; ++i) {
    std::vector<double> change(columns);
    for (std::int64_t k = 0; k < adapter.rank(); ++k) {
      reference::add_scaled(change.data(), left[i * adapter.rank() + k] * adapter.scale(),
                            &right[k * columns], columns);
    }
    const std::int64_t first =
        (matrix.start[flips ? 1 : 0] + i) * weight.shape()[1] + matrix.start[flips ? 0 : 1];
    if (dtype == DType::f32 && precision == dtype) {
      float* const row = static_cast<float*>(weight.data()) + first;
      for (std::int64_t j = 0; j < columns; ++j) row[j] = static_cast<float>(row[j] + change[j]);
      continue;
    }
    for (std::int64_t j = 0; j < columns; ++j) {
      const double exact = cast(element(weight, first + j), precision).to_double() + change[j];
      const Scalar rounded = Scalar::from_double(precision, exact);
      set_element(weight, first + j, cast(rounded, dtype));
      squared_change += change[j] * change[j];
      squared_loss += (rounded.to_double() - exact) * (rounded.to_double() - exact);
    }
  }
  return squared_loss == 0 ? 0 : std::sqrt(squared_loss / squared_change);
}

/// Whether the adapter is to go into `weight`, which its layer owns.
bool is_worth_merging(const Adapter& adapter, const Weight& weight, bool can_be_kept) {
  const DType precision = adapter.layer.matrix.precision.value();
  if (widened(precision) == precision) return true;
  Array trial = weight.value.copy();
  const double loss = add_to(trial, adapter);
  if (std::isinf(loss) && !can_be_kept)
    fail("weight \"{}\" overflows with its adapter", weight.name);
  return loss <= largest_rounding_loss || !can_be_kept;
}

}  // namespace

Merged merge(const Adapters& adapters, const Model& model,
             const std::function<bool(const LinearLayer&)>& can_be_kept) {
  if (adapters.empty()) return {};
  const std::vector<Weight> weights = driver::weights_of(model);
  Merged merged;
  std::map<std::size_t, Adapters> by_weight;
  for (const Adapter& adapter : adapters) {
    const LinearLayer& layer = adapter.layer;
    const bool merges =
        layer.owns_weight && is_worth_merging(adapter, weights[layer.weight], can_be_kept(layer));
    (merges ? by_weight[layer.weight] : merged.kept).push_back(adapter);
  }
  for (const auto& entry : by_weight) {
    const Weight& weight = weights[entry.first];
    merged.weights.emplace(weight.name, [stored = weight.value, own = entry.second] {
      Array sum = stored.copy();
      for (const Adapter& adapter : own) add_to(sum, adapter);
      return sum;
    });
  }
  return merged;
}

}  // namespace plait::adapt
