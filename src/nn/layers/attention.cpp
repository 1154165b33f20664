#include <algorithm>
#include <cmath>

#include "nn/layers/parameters.hpp"

namespace plait::nn {
namespace {

using tensor::fresh_axis;
using tensor::Names;

/// The queries, the keys and the values, before their features are split among the heads.
struct Projections {
  Tensor query;
  Tensor key;
  Tensor value;
  std::int64_t heads;
};

Tensor attend_by_name(const Projections& all, Axis features, Axis time, Axis memory_time,
                      const AttentionOptions& options, Where where) {
  Names taken = tensor::united(all.query.axes(), all.key.axes());
  if (options.mask) taken = tensor::united(taken, options.mask->axes());
  const Axis head = fresh_axis("head", taken);
  const auto by_head = [&](const Tensor& x) {
    return split(x, features, {head(all.heads), features(x.extent(features) / all.heads)}, where);
  };
  const Tensor mixed = attention(by_head(all.query), by_head(all.key), by_head(all.value), time,
                                 memory_time, features, options, where);
  return merge(mixed, {head, features}, features, where);
}

/// Between [..., time, heads, width] and [..., heads, time, width].
Tensor swap_heads_and_time(const Tensor& x, Where where) {
  return permute(x, ir::joined(ir::axis_range(0, x.rank() - 3), {-2, -3, -1}), where);
}

Tensor attend_by_position(const Projections& all, AttentionOptions options, Where where) {
  const auto by_head = [&](const Tensor& x) {
    return swap_heads_and_time(split(x, -1, {all.heads, x.extent(-1) / all.heads}, where), where);
  };
  if (options.mask && options.mask->rank() > 2 && options.mask->axes().empty()) {
    options.mask = split(*options.mask, -2, {1, options.mask->extent(-2)}, where);
  }
  const Tensor mixed =
      attention(by_head(all.query), by_head(all.key), by_head(all.value), options, where);
  return merge(swap_heads_and_time(mixed, where), {-2, -1}, where);
}

void require_time(const Site& site, const Tensor& x, const AxisRef& time) {
  if (site.position(x, time) == x.rank() - 2 || time.axis) return;
  site.fail("a positional input {} must be [..., time, features]", tensor::shape_text(x));
}

}  // namespace

MultiHeadAttention::MultiHeadAttention(const Tensor& random_key, const Dim& features,
                                       std::int64_t head_count, Bias with_bias, Where where)
    : heads(head_count) {
  const Site site = {"MultiHeadAttention", where};
  const Shape shape = weight_shape(site, {features, features});
  if (heads < 1 || features.extent % heads != 0) {
    site.fail("{} heads do not divide {} features", heads, to_string(features.extent));
  }
  const auto projection = [&](int number, double bound) {
    Linear layer;
    layer.input = layer.output = axis_or(features, -1);
    layer.weight = centered_uniform(site, random_key, number, shape, bound);
    if (with_bias == Bias::yes) layer.bias = full({features}, 0.0F);
    return layer;
  };
  // PyTorch gives Xavier's bound to the first three together, as one [3 * width, width] matrix.
  const auto width = static_cast<double>(features.extent.value());
  const double xavier = std::sqrt(6 / (4 * width));
  query = projection(0, xavier);
  key = projection(1, xavier);
  value = projection(2, xavier);
  output = projection(3, 1 / std::sqrt(width));
}

Tensor MultiHeadAttention::operator()(const Tensor& x, AxisRef time,
                                      const AttentionOptions& options, Where where) const {
  return (*this)(x, time, x, time, options, where);
}

Tensor MultiHeadAttention::operator()(const Tensor& x, AxisRef time, const Tensor& memory,
                                      AxisRef memory_time, const AttentionOptions& options,
                                      Where where) const {
  const Site site = {"MultiHeadAttention", where};
  require_time(site, x, time);
  require_time(site, memory, memory_time);
  if (options.mask && !time.axis && options.mask->rank() > std::max(x.rank(), memory.rank())) {
    site.fail(
        "the mask {} has more axes than the input {}; the heads share one mask, which is "
        "[..., queries, keys]",
        tensor::shape_text(*options.mask), tensor::shape_text(x));
  }
  const Projections all = {query(x, where), key(memory, where), value(memory, where), heads};
  const std::optional<Axis>& features = query.output.axis;
  return output(features
                    ? attend_by_name(all, *features, *time.axis, *memory_time.axis, options, where)
                    : attend_by_position(all, options, where),
                where);
}

}  // namespace plait::nn
