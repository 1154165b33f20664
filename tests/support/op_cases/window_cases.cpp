#include "ops/layers/activation.hpp"
#include "support/op_cases/op_cases.hpp"

namespace plait::test {
namespace {

using namespace ir;

constexpr std::int64_t ungrouped = 1;

WindowAxis same(std::int64_t kernel, std::int64_t stride = 1) {
  return {.kernel = kernel, .stride = stride, .before = kernel / 2, .after = kernel / 2};
}

/// [batch, spatial..., channels], from the trial's sizes.
Value image(TrialBuilder& t, DType dtype, int spatial_axes, const Expr& channels, Fill fill = {}) {
  Shape shape;
  for (int axis = 0; axis <= spatial_axes; ++axis) shape.push_back(t.size(axis));
  return t.input(dtype, joined(shape, {channels}), std::move(fill));
}

/// With constant weights.
Value conv(TrialBuilder& t, const Value& x, const Window& window, std::int64_t features,
           std::int64_t groups = ungrouped, Fill fill = {}) {
  Shape shape;
  for (const WindowAxis& axis : window) shape.push_back(axis.kernel);
  shape = joined(shape, {floor_div(x.shape().back(), groups), features});
  return make(Conv{window, groups}, {x, t.weights(x.dtype(), shape, std::move(fill))});
}

void dense_and_depthwise(TrialBuilder& t, DType dtype) {
  const Value x = image(t, dtype, 2, 5);
  t.result(conv(t, x, {same(3), same(3, 2)}, 19));
  t.result(conv(t, x, {same(3), same(3)}, 5, 5));
}

void common_layers(TrialBuilder& t, DType dtype) {
  t.result(conv(t, image(t, dtype, 2, 3), {same(7, 2), same(7, 2)}, 16));
  const Value x = image(t, dtype, 2, 8);
  t.result(conv(t, x, {same(3), same(3)}, 67));
  t.result(conv(t, x, {same(1), same(1)}, 17));
  t.result(conv(t, x, {same(1, 2), same(1, 2)}, 32));
  const WindowAxis patch = {.kernel = 2, .stride = 2};
  t.result(conv(t, x, {patch, patch}, 9));
}

void odd_windows(TrialBuilder& t, DType dtype) {
  const Value x = image(t, dtype, 2, 3);
  const WindowAxis dilated = {.kernel = 3, .before = 3, .after = 1, .dilation = 2};
  const WindowAxis lopsided = {.kernel = 2, .stride = 3, .after = 2};
  const WindowAxis cropped = {.kernel = 2, .before = -1, .after = 2};
  const WindowAxis mostly_padding = {.kernel = 2, .stride = 2, .before = 5, .after = -1};
  for (const Window& window : {Window{dilated, lopsided},
                               {lopsided, dilated},
                               {cropped, mostly_padding},
                               {mostly_padding, cropped},
                               {{.before = 1}, {.after = 2}}}) {
    t.result(conv(t, x, window, 5));
    t.result(conv(t, x, window, 3, 3));
    t.result(make(Pool{BinaryOp::max, window}, {x}));
  }
}

void grouped(TrialBuilder& t, DType dtype) {
  const Window window = {same(3), same(3)};
  t.result(conv(t, image(t, dtype, 2, 6), window, 34, 2));
  t.result(conv(t, image(t, dtype, 2, 6), {same(1), same(1)}, 3, 3));
  t.result(conv(t, image(t, dtype, 2, 5), window, 15, 5));
  t.result(conv(t, image(t, dtype, 2, 35), {same(3, 2), same(3, 2)}, 35, 35));
  t.result(conv(t, image(t, dtype, 2, 16), {same(5), same(5)}, 16, 16));
  t.result(conv(t, image(t, dtype, 2, 1), window, 1));
}

/// Sums that take several blocks, by their taps and by their channels.
void deep(TrialBuilder& t, DType dtype) {
  t.result(conv(t, image(t, dtype, 2, 47), {same(3), same(3)}, 18));
  t.result(conv(t, image(t, dtype, 2, 389), {same(1), same(3)}, 5));
}

/// More lines, spans and channels than one tile has.
void several_tiles(TrialBuilder& t, DType dtype) {
  const Value x = image(t, dtype, 2, 147);
  t.result(conv(t, x, {same(3), same(5)}, 147, 147));
  t.result(make(Pool{BinaryOp::max, {same(3), {.kernel = 3, .before = 9, .after = 10}}}, {x}));
  t.result(conv(t, image(t, dtype, 2, 256), {same(3, 2), same(3)}, 256, 256));
}

void few_features(TrialBuilder& t, DType dtype) {
  t.result(conv(t, image(t, dtype, 1, 32, spiked), {same(7)}, 1));
  const WindowAxis dilated = {.kernel = 3, .before = 1, .after = 3, .dilation = 2};
  t.result(conv(t, image(t, dtype, 1, 70), {dilated}, 2, ungrouped, spiked));
}

void window_epilogues(TrialBuilder& t, DType dtype) {
  const Value x = image(t, dtype, 2, 19);
  const auto block = [&](const Value& input, const Window& window, std::int64_t groups) {
    const Value sums = conv(t, input, window, 19, groups);
    const Value scaled = sums * t.weights(dtype, {19});
    return ops::relu(scaled + t.weights(dtype, {19}) + x);
  };
  const Value first = block(x, {same(3), same(3)}, ungrouped);
  t.result(block(first, {same(3), same(3)}, 19));
  t.result(block(x, {same(1), same(1)}, ungrouped));
}

/// As a model has them: channels first, with a producer that the padding must not pass through.
void channels_first(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, {t.size(0), 3, t.size(1), t.size(2)}) + scalar(dtype, 1);
  const Value sums = conv(t, permute(x, {0, 2, 3, 1}), {same(3), same(3)}, 17);
  const Value active = ops::relu(permute(sums, {0, 3, 1, 2}) + t.weights(dtype, {17, 1, 1}));
  const Pool pool = {BinaryOp::max, {same(3, 2), same(3, 2)}};
  t.result(permute(make(pool, {permute(active, {0, 2, 3, 1})}), {0, 3, 1, 2}));
  t.result(reduce(BinaryOp::add, active, {2, 3}));
}

void one_axis(TrialBuilder& t, DType dtype) {
  const Value x = image(t, dtype, 1, 6);
  const Window causal = {{.kernel = 4, .before = 6, .dilation = 2}};
  t.result(conv(t, x, {same(5, 2)}, 17));
  t.result(conv(t, x, causal, 6, 6));
  t.result(make(Pool{BinaryOp::add, causal}, {x}));
}

void three_axes(TrialBuilder& t, DType dtype) {
  const Value x = image(t, dtype, 3, 4);
  const Window window = {same(3), {.kernel = 2, .after = 1}, same(3, 2)};
  t.result(conv(t, x, window, 9));
  t.result(conv(t, x, window, 4, 4));
  t.result(make(Pool{BinaryOp::max, window}, {x}));
}

/// Sizes: batch, length, channels, features, kernel - 1, stride - 1.
void all_at_run_time(TrialBuilder& t, DType dtype) {
  const Value x = image(t, dtype, 1, t.size(2));
  const Expr kernel = t.size(4) + 1;
  const Window window = {{.kernel = kernel, .stride = t.size(5) + 1, .before = t.size(4)}};
  t.result(make(Conv{window}, {x, t.input(dtype, {kernel, t.size(2), t.size(3)})}));
  t.result(make(Pool{BinaryOp::add, window}, {x}));
}

void run_time_weights(TrialBuilder& t, DType dtype) {
  const DType other = dtype == DType::u8 ? DType::i8 : dtype;
  const Value x = image(t, dtype, 2, 6);
  const Window window = {same(3), same(3, 2)};
  t.result(make(Conv{window}, {x, t.input(other, {3, 3, 6, 19})}));
  t.result(make(Conv{window, 2}, {x, t.input(other, {3, 3, 3, 10})}));
  t.result(make(Conv{window, 6}, {x, t.input(other, {3, 3, 1, 6})}));
}

/// The padding's zeros times an infinite weight are NaN.
void window_non_finite(TrialBuilder& t, DType dtype) {
  const Window window = {same(3, 2), same(3, 2)};
  t.result(conv(t, image(t, dtype, 2, 2, spiked), window, 33, ungrouped, spiked));
  t.result(conv(t, image(t, dtype, 2, 33, spiked), window, 33, 33, spiked));
}

void window_inexact(TrialBuilder& t, DType dtype) {
  const Value x = image(t, dtype, 2, 16, reals(0, 1));
  t.result(conv(t, x, {same(3, 2), same(3)}, 24, ungrouped, reals(0, 1)), within(dtype, 32));
  t.result(conv(t, x, {same(3), same(3)}, 16, 16, reals(0, 1)), within(dtype, 8));
}

void pools(TrialBuilder& t, DType dtype) {
  const Value x = image(t, dtype, 2, 19, spiked);
  t.result(make(Pool{BinaryOp::max, {same(3, 2), same(3, 2)}}, {x}));
  if (dtype == DType::boolean) return;
  t.result(make(Pool{BinaryOp::add, {same(3), {.kernel = 2, .stride = 2}}}, {x}));
}

}  // namespace

std::vector<OpCase> window_cases() {
  const std::vector<Sizes> images = {{2, 5, 9}, {1, 1, 1}, {1, 2, 15}, {3, 7, 2},
                                     {0, 3, 3}, {1, 0, 3}, {1, 3, 0}};
  const std::vector<Sizes> few = {{2, 3, 7}, {1, 1, 1}};
  const std::vector<DType> two = {DType::f32, DType::i8};
  return {
      {"conv", number_dtypes(), images, dense_and_depthwise},
      {"conv_layers", only_f32(), images, common_layers},
      {"conv_odd_windows", only_f32(), images, odd_windows},
      {"conv_grouped", two, images, grouped},
      {"conv_deep", {DType::f32, DType::f16}, few, deep},
      {"conv_several_tiles", only_f32(), {{2, 19, 9}, {1, 2, 26}, {1, 1, 2}}, several_tiles},
      {"conv_few_features", only_f32(), {{2, 45}, {1, 1}, {0, 3}, {2, 0}}, few_features},
      {"conv_epilogues", {DType::f32, DType::i32}, images, window_epilogues},
      {"conv_channels_first", only_f32(), images, channels_first},
      {"conv_one_axis", two, {{2, 23}, {1, 1}, {0, 3}, {2, 0}}, one_axis},
      {"conv_three_axes", two, {{2, 3, 4, 7}, {1, 1, 1, 1}, {1, 2, 0, 2}}, three_axes},
      {"conv_all_at_run_time",
       only_f32(),
       {{2, 17, 5, 19, 2, 1}, {1, 1, 1, 1, 0, 0}, {1, 9, 0, 3, 1, 0}, {1, 9, 3, 0, 3, 2}},
       all_at_run_time},
      {"conv_run_time_weights", {DType::f32, DType::u8}, images, run_time_weights},
      {"conv_non_finite", only_f32(), few, window_non_finite},
      {"conv_inexact", {DType::f32, DType::f64}, {{1, 21, 23}}, window_inexact},
      {"pool", every_dtype(), images, pools},
  };
}

}  // namespace plait::test
