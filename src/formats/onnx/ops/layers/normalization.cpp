// Norms. Statistics are computed in f32 or better, whatever `stash_type` allows.

#include "ops/layers/normalization.hpp"

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/layers/batch_statistics.hpp"
#include "ops/math/reduction.hpp"

namespace plait::onnx {
namespace {

double epsilon(Call& call) { return call.real("epsilon", 1e-5); }

Value scale_and_shift_channels(Call& call, const Value& x) {
  return x * ops::per_channel(call.input(1), x, 1) + ops::per_channel(call.input(2), x, 1);
}

AxisList trailing_axes(Call& call, const Value& x) {
  return ir::axis_range(settle_axis(call.integer("axis", -1), x.rank()), x.rank());
}

/// In training mode, the statistics are those of the batch, and the stored ones move towards them.
Values batch_norm(Call& call) {
  call.ignore("spatial");  // The shape of the statistics says the same.
  const Value x = widen(call.float_input(0));
  const auto input = [&](std::size_t position) { return cast(call.input(position), x.dtype()); };
  const auto normalized = [&](const Value& center, const Value& variance) {
    const Value y = ops::batch_norm(x, {center, variance, input(1), input(2)}, 1, epsilon(call));
    return cast(y, call.input(0).dtype());
  };
  const double momentum = call.real("momentum", 0.9);
  const bool trains = call.opset() < 14 ? call.output_count() > 1 : call.flag("training_mode");
  if (!trains) return {normalized(input(3), input(4))};

  const AxisList axes = ir::other_axes(x.rank(), ir::axis_range(1, 1 + input(3).rank()));
  const Values seen = ops::batch_statistics({x, input(3), input(4), like(x, momentum)}, axes);
  const DType stored = call.input(3).dtype();
  return {normalized(seen[0], seen[1]), cast(seen[2], stored), cast(seen[3], stored),
          cast(seen[0], stored), cast(seen[1], stored)};
}

Values layer_norm(Call& call) {
  const Value& x = call.float_input(0);
  const AxisList axes = trailing_axes(call, x);
  const DType stash = to_dtype(call.integer("stash_type", 1));
  Value y = ops::standardize(x, axes, epsilon(call)) * broadcast_to(call.input(1), x.shape());
  if (const auto bias = call.optional_input(2)) y = y + broadcast_to(*bias, x.shape());

  const Value center = mean(widen(x), axes, true);
  const Value inverse = ops::inverse_root_mean_square(widen(x) - center, axes, epsilon(call));
  return {y, cast(center, stash), cast(inverse, stash)};
}

Value rms_norm(Call& call) {
  call.ignore("stash_type");
  const Value x = widen(call.float_input(0));
  const Value& scale = call.input(1);
  const Value normalized = ops::rms_norm(x, trailing_axes(call, x), epsilon(call));
  return cast(normalized, scale.dtype()) * broadcast_to(scale, x.shape());
}

Value instance_norm(Call& call) {
  const Value& x = call.float_input(0);
  require_rank(x, 3);
  return scale_and_shift_channels(call,
                                  ops::standardize(x, ir::axis_range(2, x.rank()), epsilon(call)));
}

Value group_norm(Call& call) {
  call.ignore("stash_type");
  const Value& x = call.float_input(0);
  const Value y = ops::standardize_groups(x, positive_attribute(call, "num_groups"), epsilon(call));
  // Before opset 21 there is a scale and a shift for each group.
  if (call.opset() < 21) return reshape(scale_and_shift_channels(call, y), x.shape());
  return scale_and_shift_channels(call, reshape(y, x.shape()));
}

Value lp_norm(Call& call) {
  const Value& x = call.float_input(0);
  const int axis = settle_axis(call.integer("axis", -1), x.rank());
  const std::int64_t p = call.integer("p", 2);
  if (p != 1 && p != 2) fail("p must be 1 or 2, not {}", p);
  return ops::unit_norm(x, axis, p == 1 ? ops::VectorNorm::l1 : ops::VectorNorm::l2);
}

/// Before opset 9 the op was experimental, and had flags in the place of `axes`.
AxisList mean_variance_axes(Call& call, const Value& x) {
  if (call.opset() < 9 && !call.has("axes")) {
    return ir::other_axes(x.rank(), call.flag("across_channels") ? AxisList{} : AxisList{1});
  }
  const AxisList axes = settle_axes(call.integers("axes", Integers{0, 2, 3}), x.rank());
  return axes.empty() ? ir::axis_range(0, x.rank()) : axes;
}

Value mean_variance_norm(Call& call) {
  const Value& x = call.float_input(0);
  const AxisList axes = mean_variance_axes(call, x);
  if (call.opset() < 9 && !call.flag("normalize_variance", true)) return ops::less_mean(x, axes);
  return ops::mean_variance_norm(x, axes, call.real("epsilon", 1e-9));
}

Value local_response_norm(Call& call) {
  const Value& x = call.float_input(0);
  return ops::local_response_norm(x, {.size = positive_attribute(call, "size"),
                                      .alpha = call.real("alpha", 1e-4),
                                      .beta = call.real("beta", 0.75),
                                      .bias = call.real("bias", 1)});
}

}  // namespace

OpRows normalization_ops() {
  return {
      {"BatchNormalization", batch_norm},
      {"GroupNormalization", group_norm},
      {"InstanceNormalization", instance_norm},
      {"LRN", local_response_norm},
      {"LayerNormalization", layer_norm},
      {"LpNormalization", lp_norm},
      {"MeanVarianceNormalization", mean_variance_norm},
      {"RMSNormalization", rms_norm},
  };
}

}  // namespace plait::onnx
