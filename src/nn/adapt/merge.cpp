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

}  // namespace

Merged merge(const Adapters& adapters, const Model& model,
             const std::function<bool(const LinearLayer&)>& can_be_kept) {
  if (adapters.empty()) return {};
  const std::vector<Weight> weights = driver::weights_of(model);
  Merged merged;
  std::map<std::string, Array> latest;
  for (const Adapter& adapter : adapters) {
    const LinearLayer& layer = adapter.layer;
    if (layer.owns_weight) {
      const Weight& weight = weights[layer.weight];
      Array sum = (latest.contains(weight.name) ? latest.at(weight.name) : weight.value).copy();
      const double loss = add_to(sum, adapter);
      const bool is_wide = widened(*layer.matrix.precision) == layer.matrix.precision;
      if (is_wide || loss <= largest_rounding_loss || !can_be_kept(layer)) {
        if (std::isinf(loss)) fail("weight \"{}\" overflows with its adapter", weight.name);
        latest[weight.name] = sum;
        continue;
      }
    }
    merged.kept.push_back(adapter);
  }
  merged.weights.assign(latest.begin(), latest.end());
  return merged;
}

}  // namespace plait::adapt
